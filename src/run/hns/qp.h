/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef DCA_RC_QP_H
#define DCA_RC_QP_H

#include "context.h"
#include "run.h"
#include "wqe.h"

/*
 * A send or receive queue. The lock guards all but @tail, which moves under the
 * lock of the queue's CQ. Counts run free, and head - tail <= depth.
 */
struct rc_queue {
	struct rc_lock lock;
	uint32_t head;
	uint32_t tail;
	uint32_t depth; /* A power of two; 0 if there is no such queue. */
	uint32_t mask;
	/* By WQE. Only the device orders a write of one before its read. */
	uint64_t *wr_ids;
	uint32_t *record;
	struct rc_run wqes;
};

/*
 * ibv.state and whatever a modify sets change under both queues' locks. In
 * RESET and ERR pooled rings have no pages, and no claim is made.
 */
struct rc_qp {
	struct ibv_qp ibv;
	struct rc_context *context;
	struct dca_qp *rings; /* With static rings, only its entry by number. */
	char *static_rings; /* NULL if they are in the pool. */

	struct rc_queue sq;
	uint64_t doorbell; /* The send queue's, but for its head. */
	uint32_t header; /* The bits that are in every WQE's. */
	uint32_t sge_index; /* The SGE ring's next free entry. */
	uint32_t sge_mask;
	struct rc_run sges;
	/* Its bit in the status area, or else one of dca__rc_always_attached. */
	const uint64_t *attached_word;
	uint64_t attached_bit;
	struct hns_wqe_limits limits; /* As cap, within the path's MTU. */
	bool may_detach;
	bool is_watched; /* Under the send queue's lock. */

	struct rc_queue rq;
	bool rq_has_record; /* Or else the device wants a doorbell. */

	struct ibv_qp_cap cap;
	bool signals_all;
	bool has_lacked_bits; /* And has been counted for it. */
	uint32_t async_events; /* Given to the program; atomic. */
	uint64_t buffer_size;
	struct rc_watch watch;
	struct list node; /* In rc_context::qps. */
};

extern const uint64_t dca__rc_always_attached;

static inline struct rc_qp *rc_qp_of(struct ibv_qp *qp)
{
	return container_of(qp, struct rc_qp, ibv);
}

static always_inline uint32_t rc_queue_tail(const struct rc_queue *queue)
{
	return __atomic_load_n(&queue->tail, __ATOMIC_ACQUIRE);
}

static always_inline bool rc_queue_is_full(const struct rc_queue *queue)
{
	return queue->head - rc_queue_tail(queue) == queue->depth;
}

static always_inline bool rc_qp_can_send(const struct rc_qp *qp)
{
	return qp->ibv.state >= IBV_QPS_RTS && qp->ibv.state <= IBV_QPS_SQE;
}

/* Needs the send queue's lock. */
static inline void rc_qp_check_invariants(const struct rc_qp *qp)
{
	const bool has_slots = !qp->static_rings && qp->sq.wqes.next;

	rc_check(!has_slots || rc_qp_can_send(qp));
	rc_check(!has_slots || qp->is_watched || !qp->may_detach);
	rc_check(!qp->may_detach || (!qp->static_rings && !qp->rq.depth));
	rc_check(qp->sge_index <= qp->sge_mask);
}

static inline void rc_qp_lock(struct rc_qp *qp)
{
	rc_lock(&qp->sq.lock);
	rc_lock(&qp->rq.lock);
}

static inline void rc_qp_unlock(struct rc_qp *qp)
{
	rc_qp_check_invariants(qp);
	rc_unlock(&qp->rq.lock);
	rc_unlock(&qp->sq.lock);
}

/* Frees the driver's own memory, and no more. */
void dca__rc_qp_free(struct rc_qp *qp);

/*
 * Gives up the rings' pages, before a command at which the kernel takes them. If
 * that command fails, the next post moves the QP to ERR. Needs both locks.
 */
void dca__rc_qp_quiesce(struct rc_qp *qp);
/*
 * Moves the QP to ERR, where the device completes all that the records cover
 * as flushed. In ERR it can be repeated for later posts. Needs both locks.
 */
int dca__rc_qp_flush(struct rc_qp *qp);
/* The device has given the QP up. Flushes it, unless it has been stopped. */
void dca__rc_qp_fail(struct rc_qp *qp);
/* Asks the kernel for its state, and does dca__rc_qp_fail() if that is ERR. */
void dca__rc_qp_check(struct rc_qp *qp);
/* For a quiesced QP in RESET: drops its completions, and starts its queues again. */
void dca__rc_qp_rewind(struct rc_qp *qp);

int dca__rc_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr,
		      struct ibv_send_wr **bad_wr);
int dca__rc_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr,
		      struct ibv_recv_wr **bad_wr);

#endif
