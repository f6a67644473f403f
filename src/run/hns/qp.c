// SPDX-License-Identifier: BSD-2-Clause
/* Creating and destroying QPs. */
#include <errno.h>
#include <stdlib.h>

#include <libdca/hns.h>
#include <libdca/stats.h>

#include "abi.h"
#include "acks.h"
#include "qp.h"

#define MIN_DEPTH 64U
#define MAX_SEND_SGES (HNS_SGES_IN_WQE + HNS_MAX_EXTENDED)
#define MAX_INLINE (HNS_MAX_EXTENDED * HNS_SGE_SIZE)

static bool has_rq(const struct ibv_qp_init_attr *init)
{
	return !init->srq && init->cap.max_recv_wr;
}

static int check_request(const struct ibv_pd *pd,
			 const struct ibv_qp_init_attr *init)
{
	const struct rc_device *device = &rc_context_of(pd->context)->device;
	const uint32_t most_wrs = (uint32_t)device->limits.max_qp_wr;
	const uint32_t most_sges = (uint32_t)device->limits.max_sge;
	const struct ibv_qp_cap *cap = &init->cap;

	if (rc_is_inherited(rc_context_of(pd->context)))
		return -EACCES;
	if (init->qp_type != IBV_QPT_RC)
		return dca__rc_lacks(device, "QPs of any type but RC");
	if (!init->send_cq || init->send_cq->context != pd->context ||
	    !init->recv_cq || init->recv_cq->context != pd->context ||
	    (init->srq && init->srq->context != pd->context))
		return -EINVAL;
	if (cap->max_send_wr > most_wrs ||
	    cap->max_send_sge > min_u32(most_sges, MAX_SEND_SGES))
		return -EINVAL;
	if (has_rq(init) &&
	    (cap->max_recv_wr > most_wrs || cap->max_recv_sge > most_sges))
		return -EINVAL;
	return 0;
}

/* Entries of the SGE ring that inline data of that size needs. */
static uint32_t entries_for_inline(uint32_t bytes)
{
	return bytes > HNS_INLINE_IN_WQE ? rc_pow2(bytes) / HNS_SGE_SIZE : 0;
}

/* What to ask the kernel for, to be given at least the program's sizes. */
static struct ibv_qp_cap cap_to_ask(const struct rc_device *device,
				    const struct ibv_qp_init_attr *init)
{
	struct ibv_qp_cap cap = {
		.max_send_wr =
			rc_pow2(max_u32(init->cap.max_send_wr, MIN_DEPTH)),
		.max_send_sge = max_u32(init->cap.max_send_sge, 1),
		.max_inline_data =
			min_u32(init->cap.max_inline_data, MAX_INLINE),
	};
	const uint32_t entries = entries_for_inline(cap.max_inline_data);

	/* Such a kernel makes room for long inline data only as SGEs. */
	if (!device->has_exsge && entries)
		cap.max_send_sge =
			max_u32(cap.max_send_sge,
				min_u32(HNS_SGES_IN_WQE + entries,
					(uint32_t)device->limits.max_sge));
	if (has_rq(init)) {
		cap.max_recv_wr =
			rc_pow2(max_u32(init->cap.max_recv_wr, MIN_DEPTH));
		cap.max_recv_sge = max_u32(init->cap.max_recv_sge, 1);
	}
	return cap;
}

/* The kernel never reports the SGE ring's size, so we derive it as it does. */
static uint32_t entries_for_each_send(const struct rc_device *device,
				      const struct ibv_qp_cap *asked)
{
	uint32_t entries =
		max_u32(asked->max_send_sge, HNS_SGES_IN_WQE) - HNS_SGES_IN_WQE;

	if (!device->has_exsge)
		return entries;
	entries = max_u32(entries,
			  entries_for_inline(min_u32(asked->max_inline_data,
						     device->max_inline)));
	return entries ? rc_pow2(entries) : 0;
}

static int create_in_kernel(struct rc_qp *qp, const struct ibv_qp_cap *asked,
			    struct ib_uverbs_create_qp_resp *reply,
			    struct hns_qp_reply *hns_reply)
{
	const struct ibv_qp *ibv = &qp->ibv;
	struct ib_uverbs_create_qp request = {
		.user_handle = (uintptr_t)qp,
		.pd_handle = ibv->pd->handle,
		.send_cq_handle = ibv->send_cq->handle,
		.recv_cq_handle = ibv->recv_cq->handle,
		.srq_handle = ibv->srq ? ibv->srq->handle : 0,
		.max_send_wr = asked->max_send_wr,
		.max_recv_wr = asked->max_recv_wr,
		.max_send_sge = asked->max_send_sge,
		.max_recv_sge = asked->max_recv_sge,
		.max_inline_data = asked->max_inline_data,
		.sq_sig_all = qp->signals_all,
		.qp_type = IBV_QPT_RC,
		.is_srq = ibv->srq != NULL,
	};
	struct hns_qp_request hns_request = {
		.buffer = (uintptr_t)qp->static_rings,
		.rq_record = (uintptr_t)qp->rq.record,
		.log2_sq_depth = (uint8_t)__builtin_ctz(asked->max_send_wr),
		.log2_sq_stride = __builtin_ctz(sizeof(struct hns_wqe)),
		.sq_record = (uintptr_t)qp->sq.record,
	};
	const struct rc_command command = { IB_USER_VERBS_CMD_CREATE_QP,
					    RC_BYTES(request), RC_BYTES(*reply),
					    RC_BYTES(hns_request),
					    RC_BYTES(*hns_reply) };

	return dca__rc_execute(qp->context->device.fd, &command);
}

static int destroy_in_kernel(struct rc_qp *qp, uint32_t *events)
{
	return dca__rc_device_destroy(&qp->context->device,
				      IB_USER_VERBS_CMD_DESTROY_QP,
				      qp->ibv.handle, RC_BYTES(*events));
}

static const char *find_misfit(const struct rc_qp *qp,
			       const struct ibv_qp_cap *asked,
			       const struct ib_uverbs_create_qp_resp *reply,
			       uint64_t flags)
{
	const uint64_t pooled = HNS_QP_DCA |
				(asked->max_recv_wr ? 0 : HNS_QP_MAY_DETACH);

	if ((flags & (HNS_QP_DCA | HNS_QP_MAY_DETACH)) !=
	    (qp->static_rings ? 0 : pooled))
		return "the DCA flags of a QP";
	/* Without it the QP could never be flushed. */
	if (!(flags & HNS_QP_SQ_RECORD))
		return "the record of a send queue";
	if (reply->max_send_wr != asked->max_send_wr)
		return "the depth of a send queue";
	if (asked->max_recv_wr && (reply->max_recv_wr < asked->max_recv_wr ||
				   !is_power_of_two(reply->max_recv_wr) ||
				   reply->max_recv_sge < asked->max_recv_sge))
		return "the size of a receive queue";
	return NULL;
}

static int size_queue(struct rc_queue *queue, uint32_t depth)
{
	if (!depth)
		return 0;
	queue->depth = depth;
	queue->mask = depth - 1;
	queue->wr_ids = calloc(depth, sizeof(*queue->wr_ids));
	return queue->wr_ids ? 0 : -ENOMEM;
}

static uint64_t size_of_ring(struct dca_ring_attr ring)
{
	return round_up((uint64_t)ring.depth * ring.slot_size, DCA_PAGE_SIZE);
}

static uint64_t size_of_rings(const struct dca_qp_attr *rings)
{
	return size_of_ring(rings->send) + size_of_ring(rings->sge) +
	       size_of_ring(rings->recv);
}

/* The next of a QP's static rings, which lie one after another. */
static struct rc_run next_run(enum dca_ring ring, struct dca_ring_attr attr,
			      char **static_ring)
{
	const struct rc_run run = dca__rc_run_of(ring, attr, *static_ring);

	if (*static_ring)
		*static_ring += size_of_ring(attr);
	return run;
}

/* Sizes the queues from the kernel's reply, and describes them for the pool. */
static int size_queues(struct rc_qp *qp, const struct ibv_qp_cap *asked,
		       const struct ib_uverbs_create_qp_resp *reply,
		       struct dca_qp_attr *rings)
{
	const uint32_t entries =
		entries_for_each_send(&qp->context->device, asked);
	int ret = dca_hns_fill_qp_rings(
		asked->max_send_wr, asked->max_send_wr * entries,
		asked->max_recv_wr ? reply->max_recv_wr : 0,
		reply->max_recv_sge, rings);
	char *static_ring = qp->static_rings;

	if (ret)
		return ret;
	if (static_ring && size_of_rings(rings) != qp->buffer_size)
		return dca__rc_unknown_layout(&qp->context->device,
					      "the size of static rings");
	qp->buffer_size = size_of_rings(rings);
	/* Within these, the SGE ring cannot fill before the send queue does. */
	qp->cap = (struct ibv_qp_cap){
		.max_send_wr = rings->send.depth,
		.max_recv_wr = rings->recv.depth,
		.max_send_sge =
			min_u32(reply->max_send_sge, HNS_SGES_IN_WQE + entries),
		.max_recv_sge = rings->recv.slot_size / HNS_SGE_SIZE,
		.max_inline_data = min_u32(
			min_u32(reply->max_inline_data, MAX_INLINE),
			max_u32(entries * HNS_SGE_SIZE, HNS_INLINE_IN_WQE)),
	};
	qp->limits = (struct hns_wqe_limits){ qp->cap.max_send_sge,
					      qp->cap.max_inline_data };
	qp->sge_mask = rings->sge.depth - 1;
	qp->sq.wqes = next_run(DCA_RING_SEND, rings->send, &static_ring);
	qp->sges = next_run(DCA_RING_SGE, rings->sge, &static_ring);
	qp->rq.wqes = next_run(DCA_RING_RECV, rings->recv, &static_ring);
	ret = size_queue(&qp->sq, rings->send.depth);
	return ret ? ret : size_queue(&qp->rq, rings->recv.depth);
}

static void count_qp(struct rc_context *context, struct rc_qp *qp)
{
	struct rc_summary *counts = &context->counts;
	const uint64_t ring_bytes =
		dca__rc_count_rings(&context->admission,
				    (int64_t)qp->buffer_size, qp->static_rings);

	if (ring_bytes > counts->peak_static_bytes)
		__atomic_store_n(&counts->peak_static_bytes, ring_bytes,
				 __ATOMIC_RELAXED);
	rc_count(&counts->qps);
	if (qp->static_rings)
		rc_count(&counts->qps_static);
	else if (qp->rq.depth)
		rc_count(&counts->qps_with_rq);
}

/* Gives the kernel's new QP its rings in the pool. */
static int adopt(struct rc_qp *qp, const struct ibv_qp_cap *asked,
		 const struct ib_uverbs_create_qp_resp *reply, uint64_t flags)
{
	/* Polling finds QPs in the pool, so one that will never claim is there too. */
	const struct dca_hns_qp_attr hns = { .struct_size = sizeof(hns),
					     .cap_flags = flags | HNS_QP_DCA,
					     .handle = reply->qp_handle };
	struct dca_qp_attr rings = { .struct_size = sizeof(rings),
				     .qp_num = reply->qpn,
				     .user_data = (uintptr_t)qp };
	const char *misfit = find_misfit(qp, asked, reply, flags);
	struct rc_context *context = qp->context;
	int ret;

	if (misfit)
		return dca__rc_unknown_layout(&context->device, misfit);
	ret = size_queues(qp, asked, reply, &rings);
	if (ret)
		return ret;
	qp->ibv.qp_num = reply->qpn;
	qp->header = hns_header_of_qp(reply->qpn);
	qp->doorbell = hns_doorbell_of(HNS_DOORBELL_SQ, reply->qpn, 0);
	qp->rq_has_record = flags & HNS_QP_RQ_RECORD;

	pthread_mutex_lock(&context->qps_mutex);
	ret = dca_hns_qp_create(context->pool, &rings, &hns, &qp->rings);
	if (!ret) {
		list_add(&context->qps, &qp->node);
		count_qp(context, qp);
	}
	pthread_mutex_unlock(&context->qps_mutex);
	if (ret != -E2BIG)
		return ret;
	dca__rc_log(&context->device, DCA_LOG_ERROR,
		    "the rings of one QP are larger than the pool's cap");
	return -ENOMEM;
}

/* Maps static rings, unless the QP may join the pool. */
static int place_rings(struct rc_qp *qp, const struct ibv_qp_cap *asked)
{
	struct rc_context *context = qp->context;
	struct dca_pool_stats pool = { .struct_size = sizeof(pool) };
	struct dca_qp_attr rings = { .struct_size = sizeof(rings) };
	int ret = dca_hns_fill_qp_rings(
		asked->max_send_wr,
		asked->max_send_wr *
			entries_for_each_send(&context->device, asked),
		asked->max_recv_wr, asked->max_recv_sge, &rings);

	if (ret)
		return ret;
	qp->buffer_size = size_of_rings(&rings);
	dca_pool_query(context->pool, &pool);
	if (dca__rc_admits(&context->admission, &context->settings, &pool,
			   qp->buffer_size, monotonic_ns()))
		return 0;
	qp->static_rings = dca__rc_pages_new((size_t)qp->buffer_size);
	return qp->static_rings ? 0 : -ENOMEM;
}

static int set_up(struct rc_qp *qp, const struct ibv_qp_init_attr *init)
{
	const struct ibv_qp_cap asked = cap_to_ask(&qp->context->device, init);
	struct rc_records *records = &qp->context->records;
	struct ib_uverbs_create_qp_resp reply = { 0 };
	struct hns_qp_reply hns_reply = { 0 };
	uint32_t unused;
	int ret;

	qp->sq.record = dca__rc_record_new(records);
	if (has_rq(init))
		qp->rq.record = dca__rc_record_new(records);
	if (!qp->sq.record || (has_rq(init) && !qp->rq.record))
		return -ENOMEM;
	ret = place_rings(qp, &asked);
	if (!ret)
		ret = create_in_kernel(qp, &asked, &reply, &hns_reply);
	if (ret)
		return ret;
	qp->ibv.handle = reply.qp_handle;
	ret = adopt(qp, &asked, &reply, hns_reply.cap_flags);
	if (ret)
		destroy_in_kernel(qp, &unused);
	return ret;
}

int dca__rc_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init,
		      struct ibv_qp **out)
{
	int ret = check_request(pd, init);
	struct rc_qp *qp;

	if (ret)
		return ret;
	qp = malloc(sizeof(*qp));
	if (!qp)
		return -ENOMEM;
	*qp = (struct rc_qp){
		.ibv = { .context = pd->context,
			 .qp_context = init->qp_context,
			 .pd = pd,
			 .send_cq = init->send_cq,
			 .recv_cq = init->recv_cq,
			 .srq = init->srq,
			 .state = IBV_QPS_RESET,
			 .qp_type = IBV_QPT_RC,
			 .mutex = PTHREAD_MUTEX_INITIALIZER,
			 .cond = PTHREAD_COND_INITIALIZER },
		.context = rc_context_of(pd->context),
		.attached_word = &dca__rc_always_attached,
		.attached_bit = 1,
		.signals_all = init->sq_sig_all,
	};
	list_init(&qp->watch.node);
	ret = set_up(qp, init);
	if (ret) {
		dca__rc_qp_free(qp);
		return ret;
	}
	init->cap = qp->cap;
	*out = &qp->ibv;
	return 0;
}

void dca__rc_qp_free(struct rc_qp *qp)
{
	dca__rc_record_free(&qp->context->records, qp->sq.record);
	dca__rc_record_free(&qp->context->records, qp->rq.record);
	dca__rc_pages_free(qp->static_rings, (size_t)qp->buffer_size);
	free(qp->sq.wr_ids);
	free(qp->rq.wr_ids);
	free(qp);
}

/* It leaves the QP in RESET, where no command names its handle: that is reused. */
static int quiesce_and_destroy(struct rc_qp *qp, uint32_t *events)
{
	int ret;

	rc_qp_lock(qp);
	dca__rc_qp_quiesce(qp);
	ret = destroy_in_kernel(qp, events);
	if (!ret)
		qp->ibv.state = IBV_QPS_RESET;
	rc_qp_unlock(qp);
	return ret;
}

int dca__rc_destroy_qp(struct ibv_qp *ibv)
{
	struct rc_qp *qp = rc_qp_of(ibv);
	struct rc_context *context = qp->context;
	uint32_t events;
	int ret;

	if (rc_is_inherited(context))
		return 0;
	pthread_mutex_lock(&context->qps_mutex);
	ret = quiesce_and_destroy(qp, &events);
	if (!ret) {
		dca__rc_qp_rewind(qp);
		rc_unwatch(&context->watches, &qp->watch);
		dca_qp_destroy(qp->rings);
		list_remove(&qp->node);
		dca__rc_count_rings(&context->admission,
				    -(int64_t)qp->buffer_size,
				    qp->static_rings);
	}
	pthread_mutex_unlock(&context->qps_mutex);
	if (ret)
		return ret;
	rc_await_acks(&ibv->mutex, &ibv->cond, &ibv->events_completed, events,
		      &qp->async_events);
	dca__rc_qp_free(qp);
	return 0;
}
