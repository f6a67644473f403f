// SPDX-License-Identifier: BSD-2-Clause
/* What is done alike on the mock NIC and in a guest. */
#include <stdlib.h>

#include "device.h"

#define PATIENCE_S 60

struct device device;

void open_first_device(void)
{
	const char *patience = getenv("DCA_TEST_PATIENCE");
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_device_attr attr;
	struct ibv_context *context;

	ck_assert_msg(list && list[0], "no device: run this with scripts/vm");
	context = ibv_open_device(list[0]);
	ibv_free_device_list(list);
	ck_assert_ptr_nonnull(context);
	expect_ok(ibv_query_device(context, &attr));
	device = (struct device){
		.name = ibv_get_device_name(context->device),
		.pd = ibv_alloc_pd(context),
		.is_iwarp = context->device->transport_type ==
			    IBV_TRANSPORT_IWARP,
		.has_srq = attr.max_srq,
		.timers = { .timeout = 18, .rnr_retry = RETRY_FOR_EVER },
		.patience_ns =
			(patience ? strtoull(patience, NULL, 10) : PATIENCE_S) *
			1000 * NS_PER_MS,
	};
	ck_assert_ptr_nonnull(device.pd);
}

void close_device(void)
{
	struct ibv_context *context = device.pd->context;
	const char *fault = device_fault();

	ck_assert_msg(!fault, "%s", fault);
	expect_eq(device_pinned_bytes(), 0);
	expect_ok(ibv_dealloc_pd(device.pd));
	expect_ok(ibv_close_device(context));
}

void connect_by_hand(struct ibv_qp *qp, const struct ibv_qp *peer,
		     struct timers timers)
{
	if (qp->qp_type == IBV_QPT_RC || qp->qp_type == IBV_QPT_UC)
		connect_to(qp, peer, timers);
	else
		ready_for_datagrams(qp);
}
