/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The waiting queue, for QPs and leases alike. This file keeps its lists in
 * order; turns.h has the rules of who is served, and docs/architecture.md draws
 * the states. The pool's lock guards all of it.
 */
#ifndef DCA_CORE_QUEUE_H
#define DCA_CORE_QUEUE_H

#include "../heap/heap.h"

enum wait_state {
	WAIT_NONE,
	WAIT_IN_LINE, /* the first of these holds back all who come later */
	WAIT_ASIDE, /* timed out in line; is served whenever it fits */
	WAIT_PARKED, /* at its destination, whose cap holds it back */
	WAIT_READY, /* has a turn, and has not been told */
	WAIT_TOLD,
	WAIT_LAPSED, /* left its turn unused, and has only its rank */
};

/* What is set aside for a waiter during its turn. */
enum grant {
	GRANT_NOTHING,
	GRANT_CHARGE, /* room under the caps, for pages that its claim will get */
	GRANT_MEMORY, /* a buffer or blocks */
};

struct waiter {
	struct list node; /* on the list of its state */
	/* When it joined, on CLOCK_MONOTONIC. No two are equal, and the lower is served first. */
	uint64_t rank;
	uint32_t length; /* of each block that it wants */
	uint32_t count : 21; /* of those blocks; 0 if it wants a whole buffer */
	uint32_t state : 3;
	uint32_t grant : 2;
	uint32_t account : 1;
	uint32_t is_lease : 1;
	/* It sleeps in dca_qp_claim_wait(), so its turn makes no event. */
	uint32_t sleeps : 1;
	/* Serving it failed. It is skipped until memory is freed or upkeep retries. */
	uint32_t stuck : 1;
	/* It goes back aside, not in line, after a failed turn or being parked. */
	uint32_t stood_aside : 1;
	/* A claim in its turn was refused, so it gets no more turns to register. */
	uint32_t has_failed : 1;
};

/* A lease that was requested with DCA_LEASE_WAIT, and has yet to be told. */
struct lease_waiter {
	struct waiter waiter; /* WAIT_READY with its memory or its error */
	struct inbox *inbox;
	uint64_t id;
	uint64_t user_data;
	uint32_t alignment;
};

/* Where the waiters of the program, or of one service, lie while WAIT_READY. */
struct inbox {
	struct list qps;
	struct list leases;
	struct list node;
	uint32_t users; /* QPs and lease waiters that name it */
};

/* The waiters of one account that have no turn and are not parked. */
struct line {
	struct list waiters, aside; /* both by rank */
	struct front front;
};

/*
 * Each waiter is on the list of its state, and the counts follow from the lists:
 * queue_check.c has the invariants. Times are on the pool's own clock.
 */
struct queue {
	struct line lines[ACCOUNTS];
	struct inbox inbox; /* the program's */
	struct list inboxes; /* all of them */
	struct map leases; /* the lease waiters, by id */
	struct list told; /* turns that were told after @told_ns */
	struct list told_earlier; /* these lapse at @told_ns + idle_ns */
	struct list parked_dests;

	/* The first two are also read without the lock. */
	uint32_t queued; /* in line, aside or parked */
	uint32_t queued_for_pool; /* in line or aside */
	uint32_t turns; /* of QPs */
	uint32_t leases_queued;
	uint32_t stuck;
	uint32_t granted_buffers; /* that are set aside for turns */
	uint64_t least_aside; /* nobody aside needs fewer free pages */
	uint64_t last_rank;

	/* The one whose turn is to register a mem, or NULL. */
	struct waiter *grower;
	uint64_t grower_pages; /* of that mem */
	uint64_t mems_added; /* the resizer's count, when that turn came */

	/* These two are for the top layer, which clears them. */
	bool service_has_events;
	bool has_new_pressure; /* a stalled QP may now be in somebody's way */

	bool changed; /* someone may be able to have a turn */
	bool aside_go_first; /* for the moment, those aside hold back the rest */

	uint64_t aside_since_ns; /* somebody has stood aside all that time */
	uint64_t told_ns;
};

struct qp_set;

void dca__queue_init(struct queue *queue);
void dca__inbox_init(struct queue *queue, struct inbox *inbox);
struct inbox *dca__waiter_inbox(const struct waiter *waiter);
/* Changes a waiter's state. Its grant stays as it is. */
void dca__queue_move(struct qp_set *set, struct waiter *waiter,
		     enum wait_state state);
/* Queues a waiter behind all others. */
void dca__queue_join(struct qp_set *set, struct waiter *waiter);
/* Takes a waiter out of the line, which lets the next of its destination in. */
void dca__queue_stand_aside(struct qp_set *set, struct waiter *waiter);
/* Lets the waiters that are stuck be tried again. */
void dca__queue_unstick(struct queue *queue);
/* Takes bytes off a destination's charge, and lets its first waiter try again. */
void dca__dest_refund(struct qp_set *set, struct dest *dest, uint64_t bytes);
/* Puts a destination's next parked waiter back in line, if it fits. @dest may be NULL. */
void dca__queue_unpark(struct qp_set *set, struct dest *dest);
/* Whether a turn to register counts on empty mems, which must then stay so. */
bool dca__grower_comes_first(const struct qp_set *set, enum account account);
/* Whether a request must leave the memory to others. @waiter may be NULL. */
bool dca__waiters_come_first(const struct qp_set *set,
			     const struct waiter *waiter, enum account account,
			     const struct dest *dest);

/* Whether any waiter would gain if this QP's slots were freed. Needs no lock. */
bool dca__others_need_its_memory(const struct dca_qp *qp);

/* With checks on, aborts unless the queue's invariants hold. It drops no lock. */
void dca__queue_check(const struct qp_set *set);

/* NULL for a lease, or a QP that has none. */
struct dest *dca__waiter_dest(const struct waiter *waiter);
/* What it wants: in pages of an empty pool, and in bytes of a destination's cap. */
uint64_t dca__waiter_pages(const struct waiter *waiter);
uint64_t dca__waiter_bytes(const struct waiter *waiter);

static inline struct lease_waiter *lease_waiter_of(const struct waiter *waiter)
{
	return container_of(waiter, struct lease_waiter, waiter);
}

static inline bool inbox_has_events(const struct inbox *inbox)
{
	return !list_empty(&inbox->qps) || !list_empty(&inbox->leases);
}

static inline struct waiter *first_waiter(const struct list *list)
{
	return list_empty(list) ? NULL : list_first(list, struct waiter, node);
}

static inline bool anybody_is_aside(const struct queue *queue)
{
	return !list_empty(&queue->lines[ACCOUNT_BULK].aside) ||
	       !list_empty(&queue->lines[ACCOUNT_CONTROL].aside);
}

static inline bool waiter_has_turn(const struct waiter *waiter)
{
	return waiter->state == WAIT_READY || waiter->state == WAIT_TOLD;
}

static inline void waiter_set_stuck(struct queue *queue, struct waiter *waiter,
				    bool stuck)
{
	queue->stuck += (uint32_t)stuck - waiter->stuck;
	waiter->stuck = stuck;
}

/* As dca_qp_query() sees it: queued, or with a turn. */
static inline bool waiter_waits(const struct waiter *waiter)
{
	return waiter->state != WAIT_NONE && waiter->state != WAIT_LAPSED;
}

#endif
