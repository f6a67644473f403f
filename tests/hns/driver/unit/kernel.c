// SPDX-License-Identifier: BSD-2-Clause
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "../../standin/standin.h"
#include "kernel.h"

#define STATUS_KEY UINT64_C(0x100000)
#define RESET_KEY UINT64_C(0x200000)

struct kernel kernel;

uint32_t native_word(struct rc_bytes bytes, size_t at)
{
	uint32_t value;

	require(at + sizeof(value) <= bytes.size);
	memcpy(&value, (char *)bytes.data + at, sizeof(value));
	return value;
}

void set_native_word(struct rc_bytes bytes, size_t at, uint32_t value)
{
	require(at + sizeof(value) <= bytes.size);
	memcpy((char *)bytes.data + at, &value, sizeof(value));
}

static void set_long(struct rc_bytes bytes, size_t at, uint64_t value)
{
	require(at + sizeof(value) <= bytes.size);
	memcpy((char *)bytes.data + at, &value, sizeof(value));
}

static uint8_t *address_at(struct rc_bytes bytes, size_t at)
{
	uint64_t value;

	memcpy(&value, (char *)bytes.data + at, sizeof(value));
	return (uint8_t *)(uintptr_t)value;
}

bool fails_now(void)
{
	return kernel.calls_until_failure && !--kernel.calls_until_failure;
}

int dca__rc_open_node(const char *path)
{
	(void)path;
	if (fails_now())
		return -ENOMEM;
	kernel.resources++;
	return hns_model_fd(kernel.model);
}

void dca__rc_close_node(int fd)
{
	require_eq(fd, hns_model_fd(kernel.model));
	kernel.resources--;
	hns_model_close(kernel.model);
}

int dca__rc_map(int fd, uint64_t offset, size_t size, int protection,
		void **mapping)
{
	(void)fd;
	(void)size;
	(void)protection;
	if (fails_now())
		return -ENOMEM;
	if (offset == STATUS_KEY)
		*mapping = hns_model_backend_attr(kernel.model).status;
	else if (offset == RESET_KEY)
		*mapping = kernel.reset_page;
	else if (!offset)
		*mapping = kernel.doorbell_page;
	else
		return -EINVAL;
	kernel.resources++;
	return 0;
}

void dca__rc_unmap(void *mapping, size_t size)
{
	(void)size;
	kernel.resources -= mapping != NULL;
}

static int get_context(const struct rc_command *command)
{
	const struct dca_hns_attr area = hns_model_backend_attr(kernel.model);
	struct ib_uverbs_get_context_resp *reply = command->reply.data;
	const struct rc_bytes hns = command->hns_reply;

	require_eq(native_word(command->hns_request, 0), 9);
	require_eq(native_word(command->hns_request, 4), 1);
	reply->async_fd = (uint32_t)open("/dev/null", O_RDONLY);
	set_native_word(hns, 0, 1U << 20);
	set_native_word(hns, 4, kernel.cqe_size);
	set_native_word(hns, 16, kernel.lacks_exsge ? 8 : 9);
	set_native_word(hns, 20, STANDIN_MAX_INLINE);
	set_native_word(hns, 32, area.status_qps);
	set_native_word(hns, 36, (uint32_t)area.status_size);
	set_long(hns, 40, STATUS_KEY);
	set_long(hns, 48, RESET_KEY);
	return 0;
}

static uint32_t add_queue(const struct rc_command *command, uint32_t depth)
{
	uint32_t handle = 0;

	while (kernel.queues[handle].depth)
		require(++handle < MAX_OBJECTS);
	kernel.queues[handle] = (struct kernel_queue){
		.entries = address_at(command->hns_request, 0),
		.record = address_at(command->hns_request, 8),
		.depth = depth,
	};
	kernel.resources++;
	return handle;
}

static int create_cq(const struct rc_command *command)
{
	const struct ib_uverbs_create_cq *request = command->request.data;
	struct ib_uverbs_create_cq_resp *reply = command->reply.data;

	reply->cq_handle = add_queue(command, request->cqe);
	reply->cqe = request->cqe - 1;
	set_long(command->hns_reply, 0, QUEUE_NUMBERS + reply->cq_handle);
	set_long(command->hns_reply, 8, !kernel.grants_no_records);
	return 0;
}

static int create_srq(const struct rc_command *command)
{
	const struct ib_uverbs_create_srq *request = command->request.data;
	struct ib_uverbs_create_srq_resp *reply = command->reply.data;

	reply->srq_handle = add_queue(command, request->max_wr);
	reply->max_wr = request->max_wr;
	reply->max_sge = request->max_sge;
	kernel.queues[reply->srq_handle].index_queue =
		address_at(command->hns_request, 16);
	set_native_word(command->hns_reply, 0,
			QUEUE_NUMBERS + reply->srq_handle);
	set_native_word(command->hns_reply, 4, !kernel.grants_no_records);
	return 0;
}

static int create_qp(const struct rc_command *command)
{
	const struct ib_uverbs_create_qp *request = command->request.data;
	struct ib_uverbs_create_qp_resp *reply = command->reply.data;
	struct standin_caps caps = { request->max_send_wr,
				     request->max_send_sge,
				     request->max_inline_data,
				     request->max_recv_wr,
				     request->max_recv_sge };
	struct standin_qp_request shape;
	struct hns_model_qp qp;
	int ret = standin_derive_shape(&caps, !kernel.lacks_exsge, &shape);

	require(!address_at(command->hns_request, 0));
	if (!ret)
		ret = hns_model_create_qp(kernel.model, &shape, &qp);
	if (ret)
		return ret;
	*reply = (struct ib_uverbs_create_qp_resp){
		.qp_handle = qp.handle,
		.qpn = qp.qp_num,
		.max_send_wr = caps.send_wqes,
		.max_recv_wr = caps.recv_wqes,
		.max_send_sge = caps.send_sges,
		.max_recv_sge = caps.recv_sges,
		.max_inline_data = caps.inline_size,
	};
	set_long(command->hns_reply, 0,
		 qp.cap_flags | (kernel.grants_no_records ? 2 : 3));
	kernel.rq_record = address_at(command->hns_request, 8);
	kernel.sq_record = address_at(command->hns_request, 24);
	kernel.resources++;
	return 0;
}

static int modify_qp(const struct rc_command *command)
{
	const struct ib_uverbs_modify_qp *request = command->request.data;
	uint32_t dcan;
	int ret = hns_model_modify_qp(kernel.model, request->qp_handle,
				      request->qp_state, &dcan);

	if (ret)
		return ret;
	kernel.flushes += request->qp_state == IBV_QPS_ERR;
	set_native_word(command->hns_reply, 8, dcan);
	return 0;
}

/* Destroy commands never fail, so that a leak is always the driver's. */
static int destroy(const struct rc_command *command)
{
	const uint32_t handle =
		native_word(command->request, command->reply.size ? 8 : 0);

	if (handle == UINT32_MAX)
		return -EINVAL;
	if (command->number == IB_USER_VERBS_CMD_DESTROY_QP)
		require_ok(hns_model_destroy_qp(kernel.model, handle));
	else if (command->reply.size)
		kernel.queues[handle].depth = 0;
	kernel.resources--;
	return 0;
}

static int dispatch(const struct rc_command *command)
{
	switch (command->number) {
	case IB_USER_VERBS_CMD_GET_CONTEXT:
		return get_context(command);
	case IB_USER_VERBS_CMD_ALLOC_PD:
	case IB_USER_VERBS_CMD_REG_MR:
		kernel.resources++;
		return 0;
	case IB_USER_VERBS_CMD_CREATE_CQ:
		return create_cq(command);
	case IB_USER_VERBS_CMD_CREATE_SRQ:
		return create_srq(command);
	case IB_USER_VERBS_CMD_CREATE_QP:
		return create_qp(command);
	default:
		require_eq(command->number,
			   IB_USER_VERBS_CMD_FLAG_EXTENDED |
				   IB_USER_VERBS_EX_CMD_MODIFY_QP);
		return modify_qp(command);
	}
}

int dca__rc_execute(int fd, const struct rc_command *command)
{
	int ret;

	(void)fd;
	if (__atomic_load_n(&kernel.is_gone, __ATOMIC_RELAXED))
		return -EIO;
	switch (command->number) {
	case IB_USER_VERBS_CMD_DEALLOC_PD:
	case IB_USER_VERBS_CMD_DEREG_MR:
	case IB_USER_VERBS_CMD_DESTROY_CQ:
	case IB_USER_VERBS_CMD_DESTROY_SRQ:
	case IB_USER_VERBS_CMD_DESTROY_QP:
		return destroy(command);
	default:
		ret = fails_now() ? -ENOMEM : dispatch(command);
		if (!ret && kernel.tamper)
			kernel.tamper(command);
		return ret;
	}
}
