/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Wrapped CQs and QPs. A request is *in flight* while the device has it, and
 * *held* while it waits for room there. A completion is *kept* if the library
 * polled it and the caller has yet to.
 *
 * A CQ's lock guards it and all of the QPs that send to it. Every function here
 * expects that lock, unless it says otherwise.
 */
#ifndef DCA_VERBS_POST_H
#define DCA_VERBS_POST_H

#include <string.h>
#include <sys/types.h>

#include <libdca/dca.h>

#include "../../backends/verbs/device.h"
#include "../lock.h"
#include "../util.h"

/* Most requests that go to the provider in one call. */
#define RUN 32
#define GHOSTS 256
/* An idle CQ frees its spare records if it has more than so many of a kind. */
#define WORTH_TRIMMING 256

enum request_flags {
	ASKED = IBV_SEND_SIGNALED, /* the caller wants its completion */
	UNASKED_SIGNAL = 1 << 2,
	HAS_SLOT = 1 << 3, /* retiring it completes its seq */
	HAS_RESERVATIONS = 1 << 4,
	EMPTY_WRITE = 1 << 5, /* the library's own */
	MAY_LAG = 1 << 6, /* a later completion says nothing of it */
};

/* A request in flight. The device knows it by its offset among the CQ's. */
struct flight {
	struct flight *next; /* the QP's next younger, or the next spare */
	struct dca_verbs_qp *qp; /* NULL while spare */
	uint64_t wr_id; /* the caller's */
	uint32_t seq;
	uint32_t flags;
};

/*
 * A held request, with its entries after it. It lies in its own slot, behind any
 * bytes that were copied; or on the heap, where the pool cannot be used for it.
 */
struct held {
	struct held *next;
	uint32_t seq;
	uint16_t flags;
	bool on_heap;
	struct ibv_send_wr wr;
	struct ibv_sge entries[];
};

/* What dca_verbs_reserve() gave. */
struct reservation {
	struct list node; /* in a QP's unnamed or named, or the CQ's spares */
	const void *owner; /* the flight or held request that named it */
	uint64_t addr;
	uint32_t length;
	uint32_t seq;
};

/* What a QP is owed since its last refusal. */
enum turn {
	TURN_NONE,
	TURN_FOR_ROOM, /* these two are on the CQ's owed list */
	TURN_FOR_MEMORY,
	TURN_DUE, /* on its due list */
};

/* What the backend's tree of QPs is sorted by. */
struct qp_name {
	const struct ibv_context *context;
	uint32_t number;
};

/*
 * Every request in flight is older than every held one. The newest in flight is
 * signaled, unless the QP is on the CQ's quiet list.
 */
struct dca_verbs_qp {
	struct dca_verbs_cq *cq;
	struct ibv_qp *real;
	struct dca_qp *slots; /* sparse; they retire as their requests do */
	struct flight *oldest, **flights_end;
	uint32_t in_flight, real_depth;
	/* The fast paths need fewer than this in flight. 0 while anything is unusual. */
	uint32_t fast_depth;
	uint32_t held;
	uint32_t depth; /* one more while an empty write is in flight */
	uint32_t unsignaled; /* requests posted since the last signaled one */
	uint32_t signal_every; /* UINT32_MAX by default */
	uint32_t max_entries;
	uint32_t longest_copy; /* 0 if the CPU may not touch the pool */
	uint32_t pd_index;
	uint32_t all_flags; /* ASKED with sq_sig_all; MAY_LAG if unordered */
	bool reads_lag; /* iWARP may complete a send before an earlier read */
	enum turn turn;
	bool unordered;
	bool may_be_quiet; /* an empty write is wanted, and known to be safe */
	bool awaits_write; /* it is wanted, and a completed write will prove it */
	bool ending_tail; /* an empty write is in flight */
	bool stirred; /* it has posted since upkeep looked at its tail */
	bool failed; /* held requests will be flushed; until none is left */
	bool refusal_is_fault; /* the first of them is the cause */
	bool closing;
	bool holds_on_heap;
	struct list unnamed, named; /* reservations, oldest first */
	struct held *first_held, **held_end;
	struct list ready_node, quiet_node, turn_node;
	struct dca_qp *reserves; /* unordered; made at the first reserve */
	uint32_t sleepers; /* calls that have dropped the lock to wait */
	struct qp_name name;
	struct dca_verbs_qp_attr attr;
};

/* A ring of completions. Its capacity is 0 or a power of two. */
struct kept {
	struct ibv_wc *ring;
	uint32_t first, count, capacity;
};

/*
 * The numbers of QPs just destroyed, whose flushes may still come. They are soon
 * forgotten, since the device may give a number to a QP that is not wrapped.
 */
struct ghosts {
	uint32_t count, next;
	uint64_t until_ns;
	uint32_t numbers[GHOSTS];
};

enum honesty {
	UNTESTED,
	HONEST,
	DISHONEST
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
	struct flight *flights; /* max_sends of them */
	struct flight *spare, *untouched;
	uint64_t first_wr_id, wr_id_span;
	uint64_t wr_id_bias; /* a flight's wr_id less its address */
	uint32_t in_flight, max_sends;
	uint32_t receive_run; /* SRQ receives since the CQ was last empty */
	bool watched; /* upkeep will run soon */
	bool calm; /* attended, and a poll has nothing to do but to poll */
	bool attended; /* the caller has polled since upkeep did */
	bool lost;
	bool has_dead_tails; /* a quiet QP has failed and takes no empty write */
	struct kept kept;
	struct list ready; /* QPs whose held requests may be able to move */
	struct list quiet; /* QPs that may have an unsignaled tail */
	struct list owed, due; /* QPs, by enum turn */
	struct ibv_send_wr
		fast_wr; /* the fast path's copy; always one of fast_entry */
	struct ibv_send_wr *fast_bad;
	struct ibv_sge fast_entry;
	struct dca_slot fast_slot;
	struct dca_verbs_cq_stats stats; /* but for in_flight and kept */

	struct dca_pool *pool;
	struct dca_service *service;
	struct list node; /* in verbs_queues::cqs, under its lock */
	struct list spare_reservations;
	uint32_t spare_reservation_count;
	uint64_t idle_ns;
	uint64_t tick_ns, tick_at_ns; /* upkeep's present pace, and next look */
	uint64_t requests_at_tick;
	uint64_t trim_at_ns; /* 0 unless idle with much spare memory */
	_Atomic enum honesty
		about_sig_all; /* of the provider's ibv_query_qp() */
	pid_t owner;
	struct ghosts ghosts;
};

/* How far a call that is short has got with waiting. It starts as zeros. */
struct patience {
	uint64_t deadline_ns;
	uint64_t pause_ns;
	uint32_t harvests; /* since the last pause */
	bool tended;
};

/* turns.c */
void dca__cq_watch(struct dca_verbs_cq *cq);
void dca__turn_owe(struct dca_verbs_qp *qp, enum turn turn);
void dca__turn_give(struct dca_verbs_qp *qp);
/* The service's op, so it takes the lock. */
uint32_t dca__turns_take(void *context, uint32_t max, struct dca_event *events);

/* reserve.c */
int dca__reserve(struct dca_verbs_qp *qp, uint32_t length, struct ibv_sge *sge);
/* Gives @owner those that @wr names. Returns HAS_RESERVATIONS or 0. */
uint32_t dca__reservations_name(struct dca_verbs_qp *qp,
				const struct ibv_send_wr *wr,
				const void *owner);
/* Passes them to another owner; or frees them, if @to is NULL. */
void dca__reservations_pass(struct dca_verbs_qp *qp, const void *from,
			    const void *to);
void dca__reservations_drop(struct dca_verbs_qp *qp);
void dca__reservations_trim(struct dca_verbs_cq *cq);

/* backlog.c */
int dca__hold(struct dca_verbs_qp *qp, const struct ibv_send_wr *wr,
	      uint32_t length);
/* Posts or flushes what it can of the ready QPs' held requests. */
void dca__backlog_run(struct dca_verbs_cq *cq);
void dca__backlog_drop(struct dca_verbs_qp *qp);
/*
 * After a refusal of @wrs, takes back the flights of those that the provider did
 * not take. Returns how many it took, and turns *error into a negative errno.
 */
uint32_t dca__unpost(struct dca_verbs_qp *qp, const struct ibv_send_wr *wrs,
		     uint32_t count, const struct ibv_send_wr *bad, int *error);
/* Sends empty writes: for every quiet tail, or those that have not grown. */
void dca__end_tails(struct dca_verbs_cq *cq, bool all);
bool dca__kept_make_room(struct kept *kept, uint32_t more);

/* poll.c */
/* Polls for the caller while under @most_kept. Returns whether any came. */
bool dca__harvest(struct dca_verbs_cq *cq, uint32_t most_kept);
/* Drops the kept completions that @matches, and puts their SRQ leases. */
void dca__kept_purge(struct dca_verbs_cq *cq,
		     bool (*matches)(const struct ibv_wc *wc, const void *key),
		     const void *key);
void dca__ghost_add(struct dca_verbs_cq *cq, uint32_t qp_num);
void dca__ghost_forget(struct dca_verbs_cq *cq, uint32_t qp_num);
bool dca__is_ghost(struct dca_verbs_cq *cq, uint32_t qp_num);

/* short.c */
/*
 * For a call that got *error. Returns true if it should try again; else *error
 * is its result. It may drop the lock meanwhile. @claimer made the refused claim.
 */
bool dca__await(struct dca_verbs_qp *qp, struct dca_qp *claimer, int *error,
		struct patience *patience);
/* Sleeps without the lock, a little longer each time. */
void dca__pause(struct dca_verbs_cq *cq, struct patience *patience);

/* upkeep.c: the service's op, so it takes the lock. */
uint64_t dca__cq_upkeep(void *context, uint64_t now_ns);

/* cq.c: these take the locks. */
/* Returns it locked, or NULL if it is not wrapped. */
struct dca_verbs_cq *dca__cq_lock_wrapper(struct verbs_queues *queues,
					  const struct ibv_cq *real);
/* Harvests each CQ of @pool, and then purges it if @matches is given. */
void dca__cqs_harvest(struct verbs_queues *queues, const struct dca_pool *pool,
		      bool (*matches)(const struct ibv_wc *wc, const void *key),
		      const void *key);

/* qp.c: these need no lock. */
/* Makes a sparse ring with the longest slots that can be; returns their size. */
int dca__qp_create_ring(struct dca_verbs_qp *qp, uint32_t depth, uint32_t flags,
			struct dca_qp **ring);
void dca__qp_unlist(struct dca_verbs_qp *qp);

static inline uint32_t room_on_device(const struct dca_verbs_qp *qp)
{
	return (uint32_t)smaller(qp->real_depth - qp->in_flight,
				 qp->cq->max_sends - qp->cq->in_flight);
}

static inline uint32_t room_in_depth(const struct dca_verbs_qp *qp)
{
	return qp->depth - qp->in_flight - qp->held;
}

/* Whether a completion is sure to come. */
static inline bool awaits_signal(const struct dca_verbs_qp *qp)
{
	return qp->in_flight > qp->unsignaled;
}

static inline struct ibv_wc *kept_at(const struct kept *kept, uint32_t place)
{
	return &kept->ring[(kept->first + place) & (kept->capacity - 1)];
}

static inline struct flight *flight_of(const struct dca_verbs_cq *cq,
				       uint64_t wr_id)
{
	return (void *)((char *)cq->flights + (wr_id - cq->first_wr_id));
}

/* Puts the CQ's first spare flight at the end of the QP's, and returns its wr_id. */
static always_inline uint64_t append_spare(struct dca_verbs_cq *cq,
					   struct dca_verbs_qp *qp,
					   struct flight *flight)
{
	cq->spare = flight->next;
	flight->next = NULL;
	flight->qp = qp;
	*qp->flights_end = flight;
	qp->flights_end = &flight->next;
	return (uintptr_t)flight + cq->wr_id_bias;
}

/*
 * Gives @wr, the library's copy, a flight. The caller has checked for room, and
 * adds to both counts of requests in flight.
 */
static always_inline struct flight *
board(struct dca_verbs_qp *qp, struct ibv_send_wr *wr, uint32_t flags)
{
	struct dca_verbs_cq *cq = qp->cq;
	struct flight *flight = cq->spare;

	if (unlikely(!flight))
		flight = cq->untouched++;
	flight->wr_id = wr->wr_id;
	flight->flags = flags | qp->all_flags | (wr->send_flags & ASKED);
	wr->wr_id = append_spare(cq, qp, flight);
	return flight;
}

static inline void make_spare(struct dca_verbs_cq *cq, struct flight *flight)
{
	flight->qp = NULL;
	flight->next = cq->spare;
	cq->spare = flight;
}

static inline void add_signal(struct dca_verbs_qp *qp, struct ibv_send_wr *wr,
			      struct flight *flight)
{
	wr->send_flags |= IBV_SEND_SIGNALED;
	flight->flags |= UNASKED_SIGNAL;
	qp->cq->stats.own_signals++;
	qp->unsignaled = 0;
}

/* Signals the request just boarded, if it is the last of @every that are not. */
static always_inline void pace_signals(struct dca_verbs_qp *qp,
				       struct ibv_send_wr *wr,
				       struct flight *flight, uint32_t every)
{
	if (unlikely(qp->reads_lag) && wr->opcode == IBV_WR_RDMA_READ) {
		flight->flags |= MAY_LAG;
		every = 1;
	}
	if (flight->flags & ASKED)
		qp->unsignaled = 0;
	else if (++qp->unsignaled >= every)
		add_signal(qp, wr, flight);
}

static inline uint32_t lkey_on_pd(const struct dca_verbs_qp *qp, uint32_t lkey)
{
	uint32_t key;

	if (unlikely(qp->pd_index) &&
	    !dca_verbs_lkey(qp->cq->pool, lkey, qp->pd_index, &key))
		return key;
	return lkey;
}

/* A refused registration is a shortage like any other: a turn follows it. */
static inline int claim(struct dca_qp *slots, uint32_t length,
			struct dca_slot *slot)
{
	int ret = dca_qp_claim_bytes(slots, DCA_RING_SEND, length, slot);

	return unlikely(ret == -ENOMEM) ? -EAGAIN : ret;
}

/* Copies an inline request's bytes to @to, and returns how many they are. */
static always_inline uint32_t gather(char *to, const struct ibv_send_wr *wr)
{
	uint32_t length = 0;

	if (wr->num_sge == 1 && (length = wr->sg_list->length)) {
		memcpy(to, (void *)(uintptr_t)wr->sg_list->addr, length);
		return length;
	}
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *from = &wr->sg_list[i];

		if (from->length)
			memcpy(to + length, (void *)(uintptr_t)from->addr,
			       from->length);
		length += from->length;
	}
	return length;
}

#endif
