// SPDX-License-Identifier: BSD-2-Clause
/* Listing, opening and closing the device. It hides every real one. */
#include <stdlib.h>

#include "address.h"
#include "progress.h"
#include "records.h"
#include "settings.h"
#include "verbs.h"

VERB struct ibv_device **ibv_get_device_list(int *num_devices)
{
	struct ibv_device **list = NULL;
	int ret;

	nic_lock();
	ret = dca__nic_need_settings();
	if (!ret)
		list = calloc(2, sizeof(struct ibv_device *));
	if (list && !dca__nic.is_removed)
		list[0] = &dca__nic.device;
	if (num_devices)
		*num_devices = list && list[0];
	return dca__nic_leave_with(ret || list ? ret : -ENOMEM, list);
}

VERB void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

VERB const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

static void set_up(struct nic_context *context)
{
	struct verbs_context *verbs = &context->verbs;

	verbs->sz = sizeof(*verbs);
	verbs->context = (struct ibv_context){
		.device = &dca__nic.device,
		.ops = { .alloc_mw = dca__nic_alloc_mw,
			 .bind_mw = dca__nic_bind_mw,
			 .dealloc_mw = dca__nic_dealloc_mw,
			 .poll_cq = dca__nic_poll_cq,
			 .req_notify_cq = dca__nic_req_notify_cq,
			 .post_srq_recv = dca__nic_post_srq_recv,
			 .post_send = dca__nic_post_send,
			 .post_recv = dca__nic_post_recv },
		.cmd_fd = -1,
		.async_fd = context->async.fd,
		.num_comp_vectors = 1,
		.abi_compat = __VERBS_ABI_IS_EXTENDED,
	};
	pthread_mutex_init(&verbs->context.mutex, NULL);
	verbs->create_cq_ex = dca__nic_create_cq_ex;
	verbs->create_qp_ex = dca__nic_create_qp_ex;
	dca__nic_add_queries(verbs);
	for (int kind = 0; kind < NIC_KINDS; kind++)
		list_init(&context->objects[kind]);
	list_add_tail(&dca__nic.contexts, &context->node);
}

VERB struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	int ret = nic_enter(DCA_NIC_OPEN_DEVICE, device);
	struct nic_context *context;

	if (ret || device != &dca__nic.device)
		return dca__nic_leave_with(ret ? ret : -ENODEV, NULL);
	context = calloc(1, sizeof(*context));
	if (!context)
		return dca__nic_leave_with(-ENOMEM, NULL);
	ret = dca__nic_events_open(&context->async);
	if (ret)
		goto err_free;
	ret = dca__nic_start_thread();
	if (ret)
		goto err_close_events;
	set_up(context);
	return dca__nic_leave_with(0, &context->verbs.context);

err_close_events:
	dca__nic_events_close(&context->async);
err_free:
	free(context);
	return dca__nic_leave_with(ret, NULL);
}

/* As the kernel does, it destroys what the program has left. */
VERB int ibv_close_device(struct ibv_context *context)
{
	static void (*const release[NIC_KINDS])(struct nic_object *) = {
		[NIC_QP] = dca__nic_qp_release,
		[NIC_MW] = dca__nic_mw_release,
		[NIC_SRQ] = dca__nic_srq_release,
		[NIC_AH] = dca__nic_ah_release,
		[NIC_MR] = dca__nic_mr_release,
		[NIC_CQ] = dca__nic_cq_release,
		[NIC_CHANNEL] = dca__nic_channel_release,
		[NIC_PD] = dca__nic_object_free,
	};
	struct nic_context *ours = to_context(context);

	nic_lock();
	for (int kind = 0; kind < NIC_KINDS; kind++) {
		list_for_each_safe(node, &ours->objects[kind])
			release[kind](
				container_of(node, struct nic_object, node));
	}
	dca__nic_events_close(&ours->async);
	list_remove(&ours->node);
	free(ours);
	if (list_empty(&dca__nic.contexts)) {
		dca__nic_records_free();
		dca__nic_stop_thread();
	}
	return nic_unlock(0);
}
