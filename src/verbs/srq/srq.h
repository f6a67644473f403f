/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The elastic SRQ. A device consumes receives oldest first, so one completion
 * shows that all which were posted before it are consumed too. Those whose own
 * completions have not been seen are *overtaken*: each is still being filled, or
 * lies on another CQ, or was lost with its QP.
 *
 * A function that takes an SRQ expects its lock, unless it says otherwise.
 */
#ifndef DCA_VERBS_SRQ_H
#define DCA_VERBS_SRQ_H

#include <sys/types.h>

#include <libdca/dca.h>

#include "../../backends/verbs/device.h"
#include "../lock.h"
#include "../util.h"

/* Receives in one post, and empty sends in flight. */
#define SRQ_BATCH 64
/* A wr_id tells so many uses of one record apart. */
#define GENERATIONS 256

enum receive_state {
	RECEIVE_SPARE,
	RECEIVE_POSTED,
	RECEIVE_OVERTAKEN, /* a later one has completed, and it has not */
	RECEIVE_ARRIVED, /* its completion is kept by a CQ; it is on no list */
};

struct receive {
	struct list node; /* on the list for its state */
	uint64_t lease_id;
	uint64_t addr;
	uint64_t serial; /* counts posts */
	/* 0 until upkeep finds that it may be lost. */
	uint64_t suspect_since_ns;
	uint32_t lkey;
	uint8_t generation;
	uint8_t state;
};

/* A QP that is connected to itself. Its empty sends consume receives. */
struct loopback {
	struct ibv_qp *qp; /* NULL until it is needed */
	struct ibv_cq *cq;
	uint32_t sends; /* not yet completed */
	bool unavailable;
};

/* The leases to keep in a shrink: those of one stretch of one mem. */
struct keepers {
	uint64_t first_addr, last_addr;
	uint64_t below_serial; /* each is posted again only once */
};

/*
 * Its stock is the posted receives that nothing is bound to consume. Refills keep
 * that at the target, while all that may complete or has yet to be handed over is
 * within max_posted: the caller has sized its CQs by that.
 */
struct dca_verbs_srq {
	struct lock lock;
	struct ibv_srq *real;
	struct dca_pool *pool;
	struct dca_service *service;
	struct verbs_queues *queues;
	struct list node; /* in verbs_queues::srqs, under its lock */
	struct dca_verbs_srq_attr attr;
	uint32_t real_size; /* receives that the device has room for */
	uint64_t first_wr_id;
	pid_t owner;

	struct receive *receives;
	uint32_t capacity, touched;
	struct list spare, posted, overtaken;
	uint32_t posted_count, arrived;
	uint32_t withdrawing; /* posted ones that empty sends will consume */
	uint32_t presumed_lost; /* posted ones that no probe can check */
	uint64_t next_serial;
	/* Overtaken ones below this serial were on no CQ when all were emptied. */
	uint64_t swept_below;
	uint32_t unswept; /* the other overtaken ones */

	uint64_t *waits; /* a ring of min_posted ids of leases that wait */
	uint32_t first_wait, wait_count;

	uint32_t target, ceiling;
	uint32_t load, earlier_load; /* peaks of this period and the last */
	uint32_t lap; /* arrivals since lap_start_ns */
	uint64_t lap_start_ns;
	uint64_t period_ns, review_at_ns; /* the latter is NEVER at rest */
	uint64_t poll_pause_ns;
	struct loopback loopback;
	struct keepers keepers;

	/* A QP that is destroyed may take receives with it, and complete none. */
	uint32_t lost_qps; /* since the last arrival */
	/* The serials that such a QP can have consumed. */
	uint64_t suspect_below;
	uint64_t grace_ns; /* how long a live QP can take over one message */
	bool wants_probe; /* see lost.c */
	bool probing; /* the newest empty send in flight is a probe */

	struct dca_verbs_srq_stats stats; /* but for posted and target */
};

/* A poll's hold on the SRQ that its last receive was of. It starts as zeros. */
struct srq_visit {
	struct verbs_queues *queues;
	struct dca_verbs_srq *srq;
	bool reading; /* it has srqs_lock */
};

/* visit.c: these take and drop the locks themselves. */
/* Returns whether @wr_id is of an SRQ, which is then visit->srq, and locked. */
bool dca__srq_visit(struct srq_visit *visit, uint64_t wr_id);
/* Refills that SRQ, and drops the locks. */
void dca__srq_leave(struct srq_visit *visit);
void dca__srqs_feed(struct verbs_queues *queues, const struct dca_pool *pool);
void dca__srq_lose_qp(struct verbs_queues *queues, const struct ibv_srq *real,
		      uint64_t retry_span_ns);

/* receives.c */
/* @wc has been polled, as the last of @run receives without a pause. */
void dca__srq_arrive(struct dca_verbs_srq *srq, const struct ibv_wc *wc,
		     uint32_t run);
/*
 * Gives an arrived receive its lease's id, and puts the lease unless it succeeded
 * and is @wanted. Returns false if that receive is over already.
 */
bool dca__srq_hand_over(struct dca_verbs_srq *srq, struct ibv_wc *wc,
			bool wanted);
/* Takes the receive of @wr_id off its list. NULL if it is over already. */
struct receive *dca__srq_consume(struct dca_verbs_srq *srq, uint64_t wr_id);
/* Every CQ has been emptied since the receives below @serial were overtaken. */
void dca__srq_swept(struct dca_verbs_srq *srq, uint64_t serial);
void dca__srq_discard(struct dca_verbs_srq *srq, struct receive *receive);
/* Posts receives that are on no list, and discards any that are refused. */
int dca__srq_post(struct dca_verbs_srq *srq, struct receive **receives,
		  uint32_t count);

/* refill.c */
/* Returns 0, or an error that waiting cannot mend. */
int dca__srq_refill(struct dca_verbs_srq *srq);
void dca__srq_cancel_waits(struct dca_verbs_srq *srq);

/* target.c */
void dca__srq_count_arrival(struct dca_verbs_srq *srq, uint32_t run);
void dca__srq_start_reviews(struct dca_verbs_srq *srq);
void dca__srq_review(struct dca_verbs_srq *srq, uint64_t now_ns);

/* keepers.c */
void dca__srq_choose_keepers(struct dca_verbs_srq *srq);

/* withdraw.c. Here and below, a function that takes the time says when it is due. */
uint64_t dca__srq_withdraw(struct dca_verbs_srq *srq, uint64_t now_ns);
/* Destroys the loopback, and takes what it has consumed. */
void dca__srq_close_loopback(struct dca_verbs_srq *srq);

/* lost.c */
/* A QP of the SRQ has been destroyed, so any receive posted by now may be lost. */
void dca__srq_suspect(struct dca_verbs_srq *srq, uint64_t retry_span_ns);
void dca__srq_presume_one_lost(struct dca_verbs_srq *srq);
/* Puts lost receives if @polled says that every CQ has just been emptied. */
uint64_t dca__srq_recover(struct dca_verbs_srq *srq, uint64_t now_ns,
			  bool polled);

/* loopback.c */
bool dca__loopback_open(struct loopback *loopback, struct ibv_srq *srq);
void dca__loopback_close(struct loopback *loopback);
bool dca__loopback_send(struct loopback *loopback, uint32_t count);

static inline bool srq_owns(const struct dca_verbs_srq *srq, uint64_t wr_id)
{
	return wr_id - srq->first_wr_id < (uint64_t)srq->capacity * GENERATIONS;
}

static inline uint32_t srq_stock(const struct dca_verbs_srq *srq)
{
	return srq->posted_count -
	       min_u32(srq->posted_count,
		       srq->withdrawing + srq->presumed_lost);
}

static inline bool srq_is_iwarp(const struct dca_verbs_srq *srq)
{
	return verbs_is_iwarp(srq->real->context);
}

static inline bool has_hungry_srqs(struct verbs_queues *queues)
{
	return atomic_load_explicit(&queues->hungry_srqs, memory_order_relaxed);
}

/* Posts the leases that have come for a pool's SRQs, with no need of dispatch. */
static inline void feed_srqs(struct verbs_queues *queues,
			     const struct dca_pool *pool)
{
	if (unlikely(has_hungry_srqs(queues)))
		dca__srqs_feed(queues, pool);
}

#endif
