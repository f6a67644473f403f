/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Wrapped CQs and QPs. A request that the caller posts goes this way:
 *
 *   send.c --> run.c ---------------> the device --> poll.c --> the caller
 *                |                      ^     |         ^
 *                +--> backlog.c (held) -+     +--> harvest.c (kept)
 *
 * It is *in flight* while the device has it (flight.h), and *held* while it waits
 * for room there. When the library polls in the caller's stead, that is a
 * *harvest*, and the caller's completions are *kept*. Either way sift.c acts on
 * them. A call that cannot go on enters wait.c, and is then owed a *turn*.
 *
 * A CQ's lock guards it and all of the QPs that send to it. Every function in
 * this folder expects that lock, unless it is public or says otherwise.
 */
#ifndef DCA_VERBS_POST_H
#define DCA_VERBS_POST_H

#include <sys/types.h>

#include <libdca/dca.h>

#include "../../backends/verbs/device.h"
#include "../lock.h"
#include "../util.h"
#include "ghosts.h"
#include "kept.h"

/* An idle CQ frees its spare records if it has more than so many of a kind. */
#define WORTH_TRIMMING 256

/* What a QP is owed since its last refusal. */
enum turn {
	TURN_NONE,
	TURN_FOR_DEPTH, /* these two are on the CQ's owed list */
	TURN_FOR_MEMORY,
	TURN_DUE, /* on its due list */
};

/* Whether a post may end unsignaled. See tails.h. */
enum tails {
	TAILS_NEVER,
	TAILS_ONCE_A_WRITE_SUCCEEDS,
	TAILS_ALLOWED,
};

/* Whether the provider's ibv_query_qp() tells the truth about sq_sig_all. */
enum sig_all_report {
	SIG_ALL_UNTESTED,
	SIG_ALL_TRUTHFUL,
	SIG_ALL_ALWAYS_SET,
};

/* What the backend's tree of QPs is sorted by. */
struct qp_name {
	const struct ibv_context *context;
	uint32_t number;
};

/*
 * Every request in flight is older than every held one. The newest in flight is
 * signaled, unless the QP has a tail.
 */
struct dca_verbs_qp {
	struct dca_verbs_cq *cq;
	struct ibv_qp *real;
	struct dca_qp *slots; /* copies and held requests, retired with them */

	/* In flight */
	struct flight *first_flight, **flights_end;
	uint32_t in_flight;
	/*
	 * The fast paths need fewer than this in flight. Whatever makes the QP
	 * unusual sets it to 0, and the end of a slow call sets it anew.
	 */
	uint32_t fast_depth;
	uint32_t common_flags; /* the request_flags that all of them get */
	/* A bit for each that the provider has taken. */
	uint32_t accepted_opcodes;

	/* Fixed at creation */
	struct qp_name name;
	uint32_t depth, real_depth;
	uint32_t signal_every; /* UINT32_MAX by default */
	uint32_t max_entries;
	uint32_t longest_copy; /* 0 if the CPU may not touch the pool */
	uint32_t pd_index;
	bool unordered;
	bool reads_lag; /* iWARP may complete a send before an earlier read */
	bool holds_on_heap;
	struct dca_verbs_qp_attr attr;

	/* tails.c */
	enum tails tails;
	uint32_t unsignaled; /* the newest so many in flight */
	bool tail_grew; /* since upkeep looked at it */
	bool ending_tail; /* an empty write is in flight; it uses no depth */
	struct list tail_node;

	/* backlog.c */
	struct held *first_held, **held_end;
	uint32_t held;
	bool failed; /* nothing is posted until all that is outstanding has ended */
	bool first_held_is_fault; /* its refusal made the QP fail */
	bool lacks_record; /* the pool refused to hold a request with no copy */
	struct list ready_node;

	/* reserve.c */
	struct dca_qp *reserves; /* unordered; made at the first reserve */
	struct list unnamed, named; /* reservations, oldest first */

	/* turns.c, wait.c and teardown.c */
	enum turn turn;
	struct list turn_node;
	/* For TURN_FOR_MEMORY: slots or reserves. */
	struct dca_qp *waiting_ring;
	uint32_t sleepers; /* calls that have dropped the lock to wait */
	bool closing;
};

/*
 * Each request in flight counts against max_sends, signaled or not, as a flush
 * completes them all. Between calls, either the ready list is empty or there is
 * no room for it. Kept completions are older than all on the real CQ.
 */
struct dca_verbs_cq {
	struct lock lock;
	struct ibv_cq *real;
	struct verbs_queues *queues;
	struct dca_pool *pool;

	/* flight.h */
	struct flight *flights; /* max_sends of them */
	struct flight *spare; /* a list of those that have been used */
	struct flight *untouched; /* the first that never has */
	uint64_t first_wr_id, wr_id_span;
	uint64_t wr_id_bias; /* a flight's wr_id less its address */
	uint32_t in_flight, max_sends;

	/* The fast paths. A post's scratch lies here, so it needs no stack frame. */
	bool polls_fast; /* a poll has nothing to do but to poll */
	uint32_t empty_polls; /* in a row */
	bool watched; /* upkeep will run soon */
	struct ibv_send_wr fast_wr, *fast_bad;
	struct ibv_sge fast_entry; /* always the one entry of fast_wr */
	struct dca_slot fast_slot;
	uint64_t fast_posts; /* each is a request and a copy */
	struct dca_verbs_cq_stats stats; /* less those, in_flight and kept */

	struct kept kept;
	uint32_t receive_run; /* SRQ receives since the CQ was last empty */
	struct list ready; /* QPs that may be able to use room on the device */
	struct list quiet, dead_tails; /* QPs; see tails.h */
	struct list owed, due; /* QPs, by enum turn */
	struct list spare_reservations;
	uint32_t spare_reservation_count;

	/* upkeep.c */
	struct dca_service *service;
	bool caller_polled; /* since the last tick */
	bool lost; /* the device is */
	uint64_t idle_ns;
	uint64_t tick_ns, tick_at_ns; /* the present pace, and the next tick */
	uint64_t requests_at_tick;
	uint64_t loss_check_at_ns;
	uint64_t
		tend_at_ns; /* the soonest that a poll may do the pool's upkeep */
	uint64_t trim_at_ns; /* 0 unless idle with much spare memory */

	/* The next three are not under the lock. */
	struct list node; /* in verbs_queues::cqs, under its lock */
	_Atomic enum sig_all_report sig_all_report;
	pid_t owner;

	struct ghosts ghosts;
};

static inline uint32_t room_on_device(const struct dca_verbs_qp *qp)
{
	return min_u32(qp->real_depth - qp->in_flight,
		       qp->cq->max_sends - qp->cq->in_flight);
}

static inline uint32_t room_in_depth(const struct dca_verbs_qp *qp)
{
	return qp->depth + qp->ending_tail - qp->in_flight - qp->held;
}

/* Whether a completion is sure to come. */
static inline bool awaits_signal(const struct dca_verbs_qp *qp)
{
	return qp->in_flight > qp->unsignaled;
}

static inline uint64_t requests_taken(const struct dca_verbs_cq *cq)
{
	return cq->stats.requests + cq->fast_posts;
}

/*
 * For the SRQ: harvests each CQ of @pool, and then drops the completions that
 * @matches, if it is given. It takes the locks.
 */
void dca__cqs_harvest(struct verbs_queues *queues, const struct dca_pool *pool,
		      bool (*matches)(const struct ibv_wc *wc, const void *key),
		      const void *key);

#endif
