// SPDX-License-Identifier: BSD-2-Clause
/* Opening and closing a context, with its pool. */
#include <errno.h>
#include <stdlib.h>

#include <libdca/dca.h>
#include <libdca/hns.h>

#include "cq.h"
#include "qp.h"
#include "srq.h"
#include "upkeep.h"

/* Closing may abandon the backend, which the pool takes for a lost device. */
static void log_for_pool(void *arg, enum dca_log_level level,
			 const char *message)
{
	const struct rc_context *context = arg;

	if (!__atomic_load_n(&context->is_closing, __ATOMIC_RELAXED))
		context->device.log(context->device.owner, level, message);
}

static int open_pool(struct rc_context *context)
{
	const struct rc_device *device = &context->device;
	const struct dca_hns_attr hns = {
		.struct_size = sizeof(hns),
		.flags = DCA_HNS_GRANTED,
		.status = device->status,
		.status_size = device->status_size,
		.status_qps = device->status_qps,
		.log = device->log,
		.context = device->owner,
	};
	const struct dca_pool_attr attr = {
		.struct_size = sizeof(attr),
		.unit_size = context->settings.unit_size,
		.min_size = context->settings.min_size,
		.max_size = context->settings.max_size,
		.idle_ns = context->settings.idle_ns,
		/* In a page that a QP regains, its old WQEs would look new. */
		.flags = DCA_POOL_SCRUB | DCA_POOL_WORKER,
		.log = log_for_pool,
		.context = context,
	};
	int ret =
		dca_hns_backend_create_fd(device->fd, &hns, &context->backend);

	if (ret == -EOPNOTSUPP)
		return dca__rc_unknown_layout(device, "the DCA methods");
	if (ret)
		return ret;
	ret = dca_pool_create(context->backend, &attr, &context->pool);
	if (ret)
		dca_backend_destroy(context->backend);
	return ret;
}

static int probe_on_cq(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .qp_type = IBV_QPT_RC };
	const struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
					  .port_num = 1 };
	struct ibv_qp *qp;
	int ret = dca__rc_create_qp(pd, &init, &qp);

	if (ret)
		return ret;
	ret = dca__rc_modify_qp(qp, &attr,
				IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					IBV_QP_ACCESS_FLAGS);
	dca__rc_destroy_qp(qp);
	return ret;
}

/*
 * Every command checks its reply. Running them once now finds an unknown layout
 * while the program can still be given the stock driver instead.
 */
static int probe(struct rc_context *context)
{
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	int ret = dca__rc_alloc_pd(&context->verbs.context, &pd);

	if (ret)
		return ret;
	ret = dca__rc_create_cq(pd->context, 1, NULL, NULL, 0, &cq);
	if (!ret) {
		ret = probe_on_cq(pd, cq);
		dca__rc_destroy_cq(cq);
	}
	dca__rc_dealloc_pd(pd);
	context->counts = (struct rc_summary){ 0 };
	return ret == -EINVAL ? dca__rc_unknown_layout(&context->device,
						       "a request is refused") :
				ret;
}

static void init_verbs(struct rc_context *context, struct ibv_device *device)
{
	context->verbs.sz = sizeof(context->verbs);
	context->verbs.context = (struct ibv_context){
		.device = device,
		.ops = { .poll_cq = dca__rc_poll_cq,
			 .req_notify_cq = dca__rc_arm_cq,
			 .post_srq_recv = dca__rc_post_srq_recv,
			 .post_send = dca__rc_post_send,
			 .post_recv = dca__rc_post_recv },
		.cmd_fd = context->device.fd,
		.async_fd = context->device.async_fd,
		.num_comp_vectors = (int)context->device.comp_vectors,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.abi_compat = __VERBS_ABI_IS_EXTENDED,
	};
}

int dca__rc_open(const struct rc_open_attr *attr, struct ibv_context **out)
{
	struct rc_context *context = calloc(1, sizeof(*context));
	int ret;

	if (!context)
		return -ENOMEM;
	context->settings = attr->settings;
	context->is_own = dca__rc_fork_flag_new();
	ret = context->is_own ? dca__rc_device_open(&context->device, attr) :
				-ENOMEM;
	if (ret)
		goto err_free;
	ret = open_pool(context);
	if (ret)
		goto err_close_device;

	init_verbs(context, attr->device);
	dca__rc_records_init(&context->records);
	pthread_mutex_init(&context->admission.mutex, NULL);
	pthread_mutex_init(&context->watches.mutex, NULL);
	list_init(&context->watches.all);
	pthread_mutex_init(&context->qps_mutex, NULL);
	list_init(&context->qps);
	ret = probe(context);
	if (!ret)
		ret = dca__rc_upkeep_start(context);
	if (ret)
		dca__rc_close(&context->verbs.context);
	else
		*out = &context->verbs.context;
	return ret;

err_close_device:
	dca__rc_device_close(&context->device);
err_free:
	dca__rc_pages_free(context->is_own, sizeof(bool));
	free(context);
	return ret;
}

/* QPs are left, or a mem would not deregister. The kernel must let go first. */
static void close_under_pool(struct rc_context *context)
{
	dca_hns_backend_abandon(context->backend);
	dca__rc_device_close(&context->device);
	list_for_each_safe(node, &context->qps) {
		struct rc_qp *qp = container_of(node, struct rc_qp, node);

		dca_qp_destroy(qp->rings);
		dca__rc_qp_free(qp);
	}
	dca_pool_destroy(context->pool);
}

void dca__rc_close(struct ibv_context *ibv)
{
	struct rc_context *context = rc_context_of(ibv);

	if (rc_is_inherited(context)) {
		dca__rc_device_close_files(&context->device);
		return;
	}
	dca__rc_upkeep_stop(context);
	__atomic_store_n(&context->is_closing, true, __ATOMIC_RELAXED);
	/* Closing the file unpins nothing while a forked child has it open. */
	if (!dca_pool_destroy(context->pool))
		dca__rc_device_close(&context->device);
	else
		close_under_pool(context);
	dca_backend_destroy(context->backend);
	dca__rc_records_fini(&context->records);
	dca__rc_pages_free(context->is_own, sizeof(bool));
	free(context);
}

void *dca__rc_owner(struct ibv_context *context)
{
	return context->ops.post_send == dca__rc_post_send ?
		       rc_context_of(context)->device.owner :
		       NULL;
}

static uint64_t read_count(const uint64_t *count)
{
	return __atomic_load_n(count, __ATOMIC_RELAXED);
}

void dca__rc_summarize(struct ibv_context *ibv, struct rc_summary *summary)
{
	const struct rc_context *context = rc_context_of(ibv);
	const struct rc_summary *counts = &context->counts;
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };

	dca_pool_query(context->pool, &stats);
	*summary = (struct rc_summary){
		.qps_static = read_count(&counts->qps_static),
		.qps_with_rq = read_count(&counts->qps_with_rq),
		.qps_without_bits = read_count(&counts->qps_without_bits),
		.qps_left_full = read_count(&counts->qps_left_full),
		.tails_ended = read_count(&counts->tails_ended),
		.posts_delayed = read_count(&counts->posts_delayed),
		.posts_timed_out = read_count(&counts->posts_timed_out),
		.stranded_bytes = stats.stranded_bytes,
		.peak_pinned_bytes = stats.peak_bytes,
		.peak_static_bytes = read_count(&counts->peak_static_bytes),
	};
	/* Last, so that it includes each QP that is counted above. */
	summary->qps = read_count(&counts->qps);
}
