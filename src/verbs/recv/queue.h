/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A receive queue that is kept full of leases: an SRQ, or one QP's own.
 *
 * Each receive's wr_id is the next of a count. A device consumes receives oldest
 * first, so one completion shows that all with lower ids are consumed too. Those
 * whose own completions have not been seen are *overtaken*: each is still being
 * filled, or lies on another CQ, or was lost with its QP (see srq.h).
 *
 * Each posted buffer begins with its id, as a *canary*, until a message does.
 *
 * A function that takes a queue expects its lock.
 */
#ifndef DCA_VERBS_QUEUE_H
#define DCA_VERBS_QUEUE_H

#include "../base/hub.h"

/* An overtaken receive that has left the ring. */
struct straggler {
	uint64_t id;
	uint64_t lease_id;
	struct list node;
	bool is_aside; /* it was on no CQ, and has been replaced */
};

/* What an elastic queue knows of its traffic: see target.c. */
struct load {
	uint32_t run; /* arrivals since the CQ was last empty */
	uint32_t epoch; /* tells one run from the next */
	uint32_t peak, earlier_peak; /* of this period and the last */
	uint64_t first_posted; /* at the last arrival */
	uint64_t period_end_ns;
};

/*
 * @ring has the lease of each receive, by its id, or 0 once that is over. From
 * @next_id on it has the @waiting leases that the pool has yet to grant.
 *
 * @pending = posted + overtaken and not aside + @kept. Each may be a completion
 * that the program has not seen, so refills keep it within @ceiling.
 */
struct recv_queue {
	/* What each message needs comes first. */
	uint64_t qp_num; /* a private one's key, in visitor::queues */
	uint64_t *ring;
	uint64_t next_id;
	_Alignas(8) uint64_t first_posted; /* all below it are consumed */
	uint32_t mask, pending;
	/* @ceiling, if each arrival is simply replaced from @bin; else 0. */
	uint32_t steady;
	uint32_t fits_below; /* a shorter message is moved */
	uint32_t buffer_size;
	uint32_t lease_size; /* the same, if the canary fits in that */
	/* That the last lease came from; it lasts as the pool does. */
	struct bin *bin;
	struct ibv_srq *srq; /* one of these two is NULL */
	struct ibv_qp *qp;
	const struct store *store; /* of the pool */

	uint32_t waiting;
	uint32_t target; /* to have posted; from @least to @ceiling */
	uint32_t least, ceiling;
	uint32_t withdrawing; /* posted, and about to be withdrawn */
	uint32_t peak; /* the highest target that it has reached */
	uint32_t pd_index;
	struct lock *lock; /* an SRQ's own, or else that of the QP's CQ */
	struct hub *hub;
	/* Only the counters that do not follow from the other fields. */
	struct dca_verbs_srq_stats stats;
	uint64_t first_id;
	uint64_t undelivered; /* ids that ended with no message */
	uint32_t kept; /* completions that a CQ keeps for the program */
	bool lacks_sweep; /* upkeep has been told of overtaken ones */
	bool was_full; /* and that has been logged */
	struct map stragglers;
	struct list straggler_list; /* oldest first */
	struct load load;

	/* Under hub::lock */
	struct list tended_node;
	uint64_t due_ns;
};

struct receive {
	struct ibv_recv_wr wr;
	struct ibv_sge entry;
};

/* A CQ, as its receive queues know it: see visit.h. */
struct visitor {
	struct recv_queue *queue; /* that it is visiting, or NULL */
	struct map queues; /* the private ones that complete there */
	uint32_t empties; /* times that a poll found the real CQ empty */
	struct receive receive; /* for a refill of one */
};

/* queue.c */
/* The caller has set the sizes and handles. @room is the ring's least. */
int dca__recv_init(struct recv_queue *queue, uint32_t room, uint32_t flags);
/* Puts every lease. The device must be unable to reach them. */
void dca__recv_free(struct recv_queue *queue);
/* Has upkeep look at it within @delay_ns, unless that is NEVER. */
void dca__recv_ask_upkeep(struct recv_queue *queue, uint64_t delay_ns);
/* Moves the receive of @id out of the ring, if it is there. */
int dca__recv_evict(struct recv_queue *queue, uint64_t id);
/* Ends the receive of a completion's @id, and gives its lease; or 0 if none. */
uint64_t dca__recv_arrive(struct recv_queue *queue, uint64_t id);
/* The same for one that is not posted. If it was aside, it is pending again. */
uint64_t dca__recv_take_overtaken(struct recv_queue *queue, uint64_t id);
void dca__recv_cancel_waits(struct recv_queue *queue);
/* Posts no more, as its QP has failed or it is going. */
void dca__recv_stop(struct recv_queue *queue);
/* For a failure, or a message that FIT may move. Gives the lease to report. */
uint64_t dca__recv_finish(struct recv_queue *queue, const struct ibv_wc *wc,
			  uint64_t lease_id);
void dca__recv_check(const struct recv_queue *queue);

/* refill.c */
/* Gives 0, or an error that waiting for the pool cannot mend. Upkeep retries. */
int dca__recv_refill(struct recv_queue *queue);
/* Posts a lease again, whose receive is still pending; or else puts it. */
void dca__recv_repost(struct recv_queue *queue, uint64_t lease_id);

/* target.c */
/* Some have just arrived, on a CQ that has been empty @epoch times. */
void dca__recv_note_load(struct recv_queue *queue, uint32_t epoch);
/* Lowers the target if the load has fallen. */
void dca__recv_review_target(struct recv_queue *queue);

static always_inline uint32_t recv_posted(const struct recv_queue *queue)
{
	return (uint32_t)(queue->next_id - queue->first_posted);
}

/* Those that are not aside. */
static inline uint32_t recv_overtaken(const struct recv_queue *queue)
{
	return queue->pending - queue->kept - recv_posted(queue);
}

static always_inline uint64_t *recv_slot(const struct recv_queue *queue,
					 uint64_t id)
{
	return &queue->ring[id & queue->mask];
}

/* dca__recv_arrive() for first_posted, which the device takes next. */
static always_inline uint64_t recv_arrive_in_order(struct recv_queue *queue)
{
	uint64_t *slot = recv_slot(queue, queue->first_posted++),
		 lease_id = *slot;

	*slot = 0;
	return lease_id;
}

/* The program now sees @wc, whose wr_id is the lease from its arrival. */
static always_inline void recv_hand_over(struct recv_queue *queue,
					 struct ibv_wc *wc,
					 bool may_have_failed)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it was visited. */
	queue->pending--;
	if (unlikely((may_have_failed && wc->status) ||
		     wc->byte_len < queue->fits_below))
		wc->wr_id = dca__recv_finish(queue, wc, wc->wr_id);
}

/* Or it never will. */
static inline void recv_discard(struct recv_queue *queue, uint64_t lease_id)
{
	queue->pending--;
	queue->undelivered++;
	dca_lease_put(queue->hub->pool, lease_id);
}

#endif
