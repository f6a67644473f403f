// SPDX-License-Identifier: BSD-2-Clause
/*
 * Posting to a QP. A first try posts all that it can under the queue's lock. If
 * it has to wait or to flush, further tries hold both of the QP's locks.
 */
#include <errno.h>

#include "qp.h"

#define FIRST_NAP_NS 50000
#define LONGEST_NAP_NS (20 * NS_PER_MS)

/* A try gives 0, a positive errno for the program, or one of these two. */
#define NO_PAGES EAGAIN /* Wait, and try again. */
#define STOPPED EPIPE /* The QP is in ERR, or belongs there: flush. */

/* A post that waits for pages. All zeros is one that has not yet. */
struct wait {
	uint64_t since_ns;
	uint64_t nap_ns;
};

/* From the pool's errno to a try's. */
static never_inline int refusal(int ret)
{
	if (ret == -ENOMEM || ret == -EAGAIN)
		return NO_PAGES;
	/* The kernel has lost too much of the cap, so waiting cannot help. */
	if (ret == -E2BIG)
		return ENOMEM;
	return ret == -EPIPE ? STOPPED : EIO;
}

/* Gives false once the time is up. */
static bool wait_for_pages(struct rc_context *context, struct wait *wait)
{
	const uint64_t now_ns = monotonic_ns();

	if (!wait->nap_ns) {
		*wait = (struct wait){ now_ns, FIRST_NAP_NS };
		rc_count(&context->counts.posts_delayed);
	}
	__atomic_store_n(&context->watches.is_pressed, true, __ATOMIC_RELAXED);
	if (now_ns - wait->since_ns >= context->settings.wait_ns) {
		rc_count(&context->counts.posts_timed_out);
		dca__rc_log(&context->device, DCA_LOG_ERROR,
			    "a post found no pages in time: the pool is at its "
			    "cap, or at the limit on locked memory");
		return false;
	}
	nap(wait->nap_ns);
	if (wait->nap_ns < LONGEST_NAP_NS)
		wait->nap_ns *= 2;
	return true;
}

/* Ordinary programs know nothing of EAGAIN, so they get ENOMEM in the end. */
static always_inline bool may_try_again(struct rc_context *context,
					struct wait *wait, int *error)
{
	if (*error == NO_PAGES && !wait_for_pages(context, wait))
		*error = ENOMEM;
	return *error == NO_PAGES || *error == STOPPED;
}

static always_inline void enqueue(struct rc_queue *queue, uint64_t wr_id)
{
	rc_check(!rc_queue_is_full(queue));
	queue->wr_ids[queue->head++ & queue->mask] = wr_id;
}

static never_inline int claim_wqes(struct rc_qp *qp)
{
	int ret = dca__rc_run_refill(&qp->sq.wqes, qp->rings);

	if (ret)
		return refusal(ret);
	if (qp->may_detach && !qp->is_watched) {
		qp->is_watched = true;
		rc_watch(&qp->context->watches, &qp->watch);
	}
	return 0;
}

/* Sees to it that the send queue's run has a WQE that may be written. */
static always_inline int make_room(struct rc_qp *qp)
{
	if (unlikely(rc_queue_is_full(&qp->sq)))
		return ENOMEM;
	if (unlikely(rc_run_is_empty(&qp->sq.wqes)))
		return claim_wqes(qp);
	/* If the kernel has failed the QP, its pages may be another's by now. */
	if (unlikely(!(__atomic_load_n(qp->attached_word, __ATOMIC_RELAXED) &
		       qp->attached_bit)))
		return STOPPED;
	return 0;
}

static always_inline void commit_wqe(struct rc_qp *qp, struct hns_wqe *wqe,
				     uint32_t header, uint64_t wr_id)
{
	const uint32_t owner = qp->sq.head & qp->sq.depth ? 0 : HNS_WQE_OWNER;

	enqueue(&qp->sq, wr_id);
	hns_commit(wqe, header | qp->header | owner);
}

static always_inline int measure(const struct rc_qp *qp,
				 const struct ibv_send_wr *wr,
				 struct hns_payload *payload)
{
	int ret = hns_measure(wr, &qp->limits, payload);

	if (ret == -EOPNOTSUPP)
		dca__rc_lacks(&qp->context->device,
			      "requests but sends, writes, reads and atomics");
	return -ret;
}

static always_inline uint32_t sges_at_hand(const struct rc_qp *qp)
{
	return (uint32_t)(qp->sges.end - qp->sges.next) / HNS_SGE_SIZE;
}

/* A whole run has more entries than a request, so one refill is enough. */
static always_inline int take_sges(struct rc_qp *qp, uint32_t count,
				   struct hns_extension *extension)
{
	struct rc_run *run = &qp->sges;
	uint32_t at_hand;

	/* The pages are attached, so only their loss can refuse a refill. */
	if (unlikely(rc_run_is_empty(run)) &&
	    dca__rc_run_refill(run, qp->rings))
		return STOPPED;
	at_hand = min_u32(count, sges_at_hand(qp));
	extension->first = rc_run_take(run, at_hand);
	extension->first_end = extension->first + at_hand;
	if (at_hand == count)
		return 0;
	if (dca__rc_run_refill(run, qp->rings))
		return STOPPED;
	extension->rest = rc_run_take(run, count - at_hand);
	return 0;
}

static never_inline int send_any(struct rc_qp *qp, const struct ibv_send_wr *wr)
{
	struct hns_extension extension = { 0 };
	struct hns_payload payload;
	int error = measure(qp, wr, &payload);
	struct hns_wqe *wqe;

	if (!error)
		error = make_room(qp);
	if (!error && payload.extended)
		error = take_sges(qp, payload.extended, &extension);
	if (error)
		return error;
	wqe = rc_run_take(&qp->sq.wqes, 1);
	commit_wqe(qp, wqe,
		   hns_write_any(wqe, wr, qp->sge_index, &payload, &extension),
		   wr->wr_id);
	qp->sge_index = (qp->sge_index + payload.extended) & qp->sge_mask;
	return 0;
}

/* Posts a usual gather whose SGEs are at hand, and passes on all else. */
static never_inline int send_gather(struct rc_qp *qp,
				    const struct ibv_send_wr *wr)
{
	const uint32_t length = hns_length_of_gather(wr, &qp->limits);
	const uint32_t extended = (uint32_t)wr->num_sge - HNS_SGES_IN_WQE;
	struct hns_sge *extension = NULL;
	struct hns_wqe *wqe;
	int error;

	if (!length || extended > sges_at_hand(qp))
		return send_any(qp, wr);
	error = make_room(qp);
	if (unlikely(error))
		return error;
	if (extended)
		extension = rc_run_take(&qp->sges, extended);
	wqe = rc_run_take(&qp->sq.wqes, 1);
	commit_wqe(qp, wqe,
		   hns_write_gather(wqe, wr, qp->sge_index, length, extension),
		   wr->wr_id);
	qp->sge_index = (qp->sge_index + extended) & qp->sge_mask;
	return 0;
}

static always_inline int send_one(struct rc_qp *qp,
				  const struct ibv_send_wr *wr)
{
	struct hns_wqe *wqe;
	int error;

	if (unlikely(!hns_is_simple(wr, &qp->limits)))
		return send_gather(qp, wr);
	error = make_room(qp);
	if (unlikely(error))
		return error;
	wqe = rc_run_take(&qp->sq.wqes, 1);
	commit_wqe(qp, wqe, hns_write_simple(wqe, wr, qp->sge_index),
		   wr->wr_id);
	return 0;
}

static always_inline void ring_send_doorbell(const struct rc_qp *qp)
{
	const uint32_t head = qp->sq.head & HNS_HEAD_MASK;

	dma_write_barrier();
	hns_set_record(qp->sq.record, head);
	hns_ring(qp->context->device.doorbell, qp->doorbell, head);
}

/* A try leaves @wr at the first request that it did not post. */
static always_inline int try_sends(struct rc_qp *qp, struct ibv_send_wr **wr)
{
	const struct ibv_send_wr *first = *wr;
	int error = 0;

	if (unlikely(rc_device_is_down(&qp->context->device)))
		return EIO;
	if (unlikely(!rc_qp_can_send(qp)))
		return qp->ibv.state == IBV_QPS_ERR ? STOPPED : EINVAL;
	while (*wr && !unlikely(error = send_one(qp, *wr)))
		*wr = (*wr)->next;
	if (*wr != first)
		ring_send_doorbell(qp);
	return error;
}

/* In ERR a request needs no WQE: the device flushes all that a record covers. */
static int enqueue_flushed(struct rc_queue *queue, uint64_t wr_id)
{
	if (rc_queue_is_full(queue))
		return ENOMEM;
	enqueue(queue, wr_id);
	return 0;
}

/* If the kernel will not flush them, the newest @count were never posted. */
static bool flush_enqueued(struct rc_qp *qp, struct rc_queue *queue,
			   uint32_t count)
{
	if (!count || !dca__rc_qp_flush(qp))
		return true;
	queue->head -= count;
	hns_set_record(queue->record, queue->head & HNS_HEAD_MASK);
	dca__rc_device_check(&qp->context->device);
	return false;
}

static int flush_sends(struct rc_qp *qp, struct ibv_send_wr **wr)
{
	struct ibv_send_wr *next = *wr;
	struct hns_payload unused;
	uint32_t count = 0;
	int error = 0;

	for (; next; next = next->next, count++) {
		error = measure(qp, next, &unused);
		if (!error)
			error = enqueue_flushed(&qp->sq, next->wr_id);
		if (error)
			break;
	}
	if (!flush_enqueued(qp, &qp->sq, count))
		return EIO;
	*wr = next;
	return error;
}

static never_inline int finish_sends(struct rc_qp *qp, int error,
				     struct ibv_send_wr *wr,
				     struct ibv_send_wr **bad_wr)
{
	struct wait wait = { 0 };

	while (may_try_again(qp->context, &wait, &error)) {
		rc_qp_lock(qp);
		error = try_sends(qp, &wr);
		if (error == STOPPED)
			error = flush_sends(qp, &wr);
		rc_qp_unlock(qp);
	}
	if (error)
		*bad_wr = wr;
	return error;
}

int dca__rc_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr,
		      struct ibv_send_wr **bad_wr)
{
	struct rc_qp *qp = rc_qp_of(ibv);
	int error;

	if (rc_is_inherited(qp->context)) {
		*bad_wr = wr;
		return EACCES;
	}
	rc_lock(&qp->sq.lock);
	error = try_sends(qp, &wr);
	rc_unlock(&qp->sq.lock);
	return unlikely(error) ? finish_sends(qp, error, wr, bad_wr) : 0;
}

static bool receive_fits(const struct rc_qp *qp, const struct ibv_recv_wr *wr)
{
	return (uint32_t)wr->num_sge <= qp->cap.max_recv_sge;
}

static int receive_one(struct rc_qp *qp, const struct ibv_recv_wr *wr)
{
	if (!receive_fits(qp, wr))
		return EINVAL;
	if (rc_queue_is_full(&qp->rq))
		return ENOMEM;
	if (rc_run_is_empty(&qp->rq.wqes)) {
		int ret = dca__rc_run_refill(&qp->rq.wqes, qp->rings);

		if (ret)
			return refusal(ret);
	}
	dca__rc_write_receive(rc_run_take(&qp->rq.wqes, 1),
			      qp->cap.max_recv_sge, wr);
	enqueue(&qp->rq, wr->wr_id);
	return 0;
}

static void publish_receives(const struct rc_qp *qp)
{
	const uint32_t head = qp->rq.head & HNS_HEAD_MASK;

	dma_write_barrier();
	hns_set_record(qp->rq.record, head);
	if (!qp->rq_has_record)
		hns_ring(qp->context->device.doorbell,
			 hns_doorbell_of(HNS_DOORBELL_RQ, qp->ibv.qp_num, 0),
			 head);
}

static int try_receives(struct rc_qp *qp, struct ibv_recv_wr **wr)
{
	const struct ibv_recv_wr *first = *wr;
	int error = 0;

	if (rc_device_is_down(&qp->context->device))
		return EIO;
	if (!qp->rq.depth || qp->ibv.state == IBV_QPS_RESET)
		error = EINVAL;
	else if (qp->ibv.state == IBV_QPS_ERR)
		error = STOPPED;
	while (*wr && !error && !(error = receive_one(qp, *wr)))
		*wr = (*wr)->next;
	if (*wr != first)
		publish_receives(qp);
	return error;
}

static int flush_receives(struct rc_qp *qp, struct ibv_recv_wr **wr)
{
	struct ibv_recv_wr *next = *wr;
	uint32_t count = 0;
	int error = 0;

	for (; next; next = next->next, count++) {
		error = receive_fits(qp, next) ?
				enqueue_flushed(&qp->rq, next->wr_id) :
				EINVAL;
		if (error)
			break;
	}
	if (!flush_enqueued(qp, &qp->rq, count))
		return EIO;
	*wr = next;
	return error;
}

int dca__rc_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr,
		      struct ibv_recv_wr **bad_wr)
{
	struct rc_qp *qp = rc_qp_of(ibv);
	struct wait wait = { 0 };
	int error;

	if (rc_is_inherited(qp->context)) {
		*bad_wr = wr;
		return EACCES;
	}
	rc_lock(&qp->rq.lock);
	error = try_receives(qp, &wr);
	rc_unlock(&qp->rq.lock);
	while (may_try_again(qp->context, &wait, &error)) {
		rc_qp_lock(qp);
		error = try_receives(qp, &wr);
		if (error == STOPPED)
			error = flush_receives(qp, &wr);
		rc_qp_unlock(qp);
	}
	if (error)
		*bad_wr = wr;
	return error;
}
