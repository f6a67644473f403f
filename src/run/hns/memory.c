// SPDX-License-Identifier: BSD-2-Clause
/* Protection domains and memory regions, to which hns adds nothing. */
#include <errno.h>
#include <stdlib.h>

#include "context.h"

int dca__rc_alloc_pd(struct ibv_context *context, struct ibv_pd **out)
{
	struct ib_uverbs_alloc_pd request = { 0 };
	struct ib_uverbs_alloc_pd_resp reply = { 0 };
	uint32_t pd_number = 0;
	const struct rc_command command = {
		.number = IB_USER_VERBS_CMD_ALLOC_PD,
		.request = RC_BYTES(request),
		.reply = RC_BYTES(reply),
		.hns_reply = RC_BYTES(pd_number),
	};
	struct ibv_pd *pd = malloc(sizeof(*pd));
	int ret = pd ? rc_execute_if_owner(context, &command) : -ENOMEM;

	if (ret) {
		free(pd);
		return ret;
	}
	*pd = (struct ibv_pd){ .context = context, .handle = reply.pd_handle };
	*out = pd;
	return 0;
}

static int destroy(struct ibv_context *ibv, uint32_t number, uint32_t handle,
		   void *object)
{
	struct rc_context *context = rc_context_of(ibv);
	int ret = 0;

	if (!rc_is_inherited(context))
		ret = dca__rc_device_destroy(&context->device, number, handle,
					     RC_NO_BYTES);
	if (!ret)
		free(object);
	return ret;
}

int dca__rc_dealloc_pd(struct ibv_pd *pd)
{
	return destroy(pd->context, IB_USER_VERBS_CMD_DEALLOC_PD, pd->handle,
		       pd);
}

int dca__rc_reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
		   unsigned int access, struct ibv_mr **out)
{
	struct ib_uverbs_reg_mr request = {
		.start = (uintptr_t)addr,
		.length = length,
		.hca_va = iova,
		.pd_handle = pd->handle,
		/* These are hints, and older kernels refuse them. */
		.access_flags = access &
				~(unsigned int)IBV_ACCESS_OPTIONAL_RANGE,
	};
	struct ib_uverbs_reg_mr_resp reply = { 0 };
	const struct rc_command command = { .number = IB_USER_VERBS_CMD_REG_MR,
					    .request = RC_BYTES(request),
					    .reply = RC_BYTES(reply) };
	struct ibv_mr *mr = malloc(sizeof(*mr));
	int ret = mr ? rc_execute_if_owner(pd->context, &command) : -ENOMEM;

	if (ret) {
		free(mr);
		return ret;
	}
	*mr = (struct ibv_mr){ .context = pd->context,
			       .pd = pd,
			       .addr = addr,
			       .length = length,
			       .handle = reply.mr_handle,
			       .lkey = reply.lkey,
			       .rkey = reply.rkey };
	*out = mr;
	return 0;
}

int dca__rc_dereg_mr(struct ibv_mr *mr)
{
	return destroy(mr->context, IB_USER_VERBS_CMD_DEREG_MR, mr->handle, mr);
}
