/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef DCA_RC_CQ_H
#define DCA_RC_CQ_H

#include "context.h"
#include "cqe.h"

struct rc_qp;

/*
 * The lock guards @consumed, @last_qp, the unread entries, and the tails of the
 * queues that complete here. No unread entry names a destroyed QP.
 */
struct rc_cq {
	struct ibv_cq ibv;
	struct rc_lock lock;
	uint32_t consumed; /* Free-running. */
	struct rc_qp *last_qp; /* Saves looking it up again; may be NULL. */

	struct rc_context *context;
	char *entries;
	uint32_t *record;
	uint32_t depth;
	uint32_t entry_size;
	uint32_t number;
	bool has_record; /* Or else the device wants a doorbell. */
	/* Events given to the program; both are atomic. */
	uint32_t comp_events;
	uint32_t async_events;
};

static inline struct rc_cq *rc_cq_of(struct ibv_cq *cq)
{
	return container_of(cq, struct rc_cq, ibv);
}

static inline struct hns_cqe *rc_cq_entry(const struct rc_cq *cq,
					  uint32_t count)
{
	return (void *)(cq->entries +
			(size_t)(count & (cq->depth - 1)) * cq->entry_size);
}

/* Lets the device reuse the entries before @consumed. Needs the lock. */
void dca__rc_cq_consume(struct rc_cq *cq, uint32_t consumed);
/* Drops a QP's unread entries, and frees their WQEs in @srq. Needs the lock. */
void dca__rc_cq_purge(struct rc_cq *cq, uint32_t qp_num, struct ibv_srq *srq);

int dca__rc_arm_cq(struct ibv_cq *ibv, int solicited_only);
int dca__rc_poll_cq(struct ibv_cq *ibv, int most, struct ibv_wc *wc);

#endif
