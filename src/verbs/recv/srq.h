/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a shared receive queue has beyond a private one.
 *
 * A QP can take a receive and never complete it: its peer died in mid-message,
 * or it was destroyed and not flushed. A *sweep* empties every CQ, and then sets
 * *aside* what is still overtaken, so that it is replaced. The lease stays out,
 * as the message may yet go on, until lost.c finds that no QP can hold it:
 * neither a wrapped one, nor a *stranger*, of which only the kernel can tell.
 *
 * A function that takes an SRQ expects its lock, unless it says otherwise.
 */
#ifndef DCA_VERBS_SRQ_H
#define DCA_VERBS_SRQ_H

#include "loopback.h"
#include "queue.h"
#include "srq_qps.h"

/* A wrapped QP that receives from an SRQ. It can hold ids from @low to @high. */
struct receiver {
	uint64_t low; /* just past that of a completion that it had */
	uint64_t high; /* exclusive; good only while its PSN stays @psn */
	struct list node; /* under hub::upkeep_lock, as are @high and @psn */
	struct ibv_qp *real;
	uint32_t psn;
	/* What was consumed as it was at @mark_psn, and the @low that that proves. */
	uint32_t mark_psn;
	uint64_t mark, next_low;
};

/* The SRQ's QPs, as the kernel has listed them. */
struct qp_list {
	struct listed_qp *qps; /* by number */
	uint32_t count;
	uint64_t consumed; /* first_posted, before it was asked */
	uint64_t low; /* no stranger, then or later, holds an id below it */
};

/* The leases to keep in a shrink: those of one stretch of one mem. */
struct keepers {
	uintptr_t first_addr, last_addr;
	uint64_t below_id; /* each is posted again only once */
};

struct dca_verbs_srq {
	struct recv_queue queue;
	struct lock lock;
	struct list node; /* in hub::srqs */
	uint32_t min_posted, max_posted; /* before any CQ lowered them */

	/* withdraw.c */
	struct loopback loopback;
	struct keepers keepers;
	uint64_t shrinks_seen; /* when the keepers were chosen */
	uint64_t poll_pause_ns;

	/* lost.c */
	struct list receivers;
	/* Stopped; only during the sweep of its close. */
	struct ibv_qp *leaving;
	uint32_t members; /* wrapped QPs */
	uint64_t overtaken_below; /* first_posted, at the last look */
	uint64_t look_pause_ns;
	uint64_t least_aside; /* since the last recovery */
	bool is_cut; /* a CQ holds it down for those aside; under upkeep_lock */
	bool has_strangers; /* as far as is known; it only sizes CQs */
	bool psns_move; /* the provider's ibv_query_qp() gives the live one */

	/* strangers.c, under upkeep_lock */
	struct kernel_srq in_kernel;
	struct qp_list listed, older; /* the last two */
	uint64_t strangers_low; /* no stranger holds an id below it */
	bool was_unlisted; /* and that has been logged */
};

/* withdraw.c. Gives how soon to call it again, or NEVER. */
uint64_t dca__srq_withdraw(struct dca_verbs_srq *srq);
/* Destroys the loopback, and takes what it has consumed. */
void dca__srq_close_loopback(struct dca_verbs_srq *srq);

/* keepers.c */
void dca__srq_choose_keepers(struct dca_verbs_srq *srq);

/* lost.c. These need hub::upkeep_lock too. */
void dca__srq_join(struct dca_verbs_srq *srq, struct receiver *receiver,
		   struct ibv_qp *real);
/* The QP is stopped. Gives the id below which to sweep at once, or 0. */
uint64_t dca__srq_leave(struct dca_verbs_srq *srq, struct receiver *receiver);
/* Gives the id below which to sweep, or 0; and in *@pause_ns when to look again. */
uint64_t dca__srq_look_for_lost(struct dca_verbs_srq *srq, uint64_t *pause_ns);
/*
 * These two take the lock themselves. Every CQ has been emptied since @below was
 * given, unless it is 0. The first comes before the CQs are sized again.
 */
void dca__srq_survey(struct dca_verbs_srq *srq, uint64_t below);
void dca__srq_swept(struct dca_verbs_srq *srq, uint64_t below);

/* strangers.c. It needs upkeep_lock alone. */
void dca__srq_look_for_strangers(struct dca_verbs_srq *srq);

static inline struct dca_verbs_srq *srq_of(struct recv_queue *queue)
{
	return container_of(queue, struct dca_verbs_srq, queue);
}

/* Has it post no more than @most. dca__srq_withdraw() takes back any surplus. */
static inline void srq_limit(struct dca_verbs_srq *srq, uint32_t most)
{
	struct recv_queue *queue = &srq->queue;

	queue->steady = 0;
	queue->ceiling = min_u32(most, srq->max_posted);
	queue->least = min_u32(most, srq->min_posted);
	queue->stats.shrinks += queue->target > queue->ceiling;
	queue->target =
		min_u32(max_u32(queue->target, queue->least), queue->ceiling);
	dca__recv_ask_upkeep(queue, 0);
}

#endif
