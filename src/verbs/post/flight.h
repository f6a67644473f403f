/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Requests in flight. Each has a record among its CQ's, and the wr_id that the
 * device sees is that record's offset in a range that is private to the CQ.
 */
#ifndef DCA_VERBS_FLIGHT_H
#define DCA_VERBS_FLIGHT_H

#include "post.h"

/* Most requests that go to the provider in one call. */
#define LONGEST_RUN 32

enum request_flags {
	ASKED = IBV_SEND_SIGNALED, /* the caller wants its completion */
	OWN_SIGNAL = 1 << 2, /* only the library does */
	HAS_SLOT = 1 << 3, /* retiring it completes its seq */
	HAS_RESERVATIONS = 1 << 4,
	EMPTY_WRITE = 1 << 5, /* the library's own */
	MAY_LAG = 1 << 6, /* a later completion says nothing of it */
};

struct flight {
	struct flight *next; /* the QP's next younger, or the next spare */
	struct dca_verbs_qp *qp; /* NULL while spare */
	uint64_t wr_id; /* the caller's */
	uint32_t seq;
	uint32_t flags;
};

/*
 * After the provider gave *error for the QP's newest @count flights, frees those
 * that it did not take. Returns how many it took, and makes *error a negative errno.
 */
uint32_t dca__flights_refused(struct dca_verbs_qp *qp,
			      const struct ibv_send_wr *wrs, uint32_t count,
			      const struct ibv_send_wr *bad, int *error);
/* Frees @last and those before it, which have succeeded, with their memory. */
void dca__flights_retire(struct dca_verbs_qp *qp, const struct flight *last);
/* Frees all of the QP's, but not their memory. */
void dca__flights_drop(struct dca_verbs_qp *qp);

/* A failure has no valid opcode, so the range alone tells it from a receive's. */
static always_inline bool is_of_a_flight(const struct dca_verbs_cq *cq,
					 const struct ibv_wc *wc)
{
	uint64_t offset = wc->wr_id - cq->first_wr_id;

	return offset < cq->wr_id_span && offset % sizeof(struct flight) == 0 &&
	       (wc->status || !(wc->opcode & IBV_WC_RECV));
}

static inline struct flight *flight_of(const struct dca_verbs_cq *cq,
				       uint64_t wr_id)
{
	return (void *)((char *)cq->flights + (wr_id - cq->first_wr_id));
}

static inline struct flight *newest_flight(const struct dca_verbs_qp *qp)
{
	return container_of(qp->flights_end, struct flight, next);
}

/* Puts the CQ's first spare flight at the end of the QP's, and returns its wr_id. */
static always_inline uint64_t flight_append(struct dca_verbs_cq *cq,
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

/* Gives @wr, the library's copy, a flight. There must be room on the device. */
static always_inline struct flight *
flight_begin(struct dca_verbs_qp *qp, struct ibv_send_wr *wr, uint32_t flags)
{
	struct dca_verbs_cq *cq = qp->cq;
	struct flight *flight = cq->spare;

	if (unlikely(!flight))
		flight = cq->untouched++;
	flight->wr_id = wr->wr_id;
	flight->flags = flags | qp->common_flags | (wr->send_flags & ASKED);
	wr->wr_id = flight_append(cq, qp, flight);
	return flight;
}

/* Counts the @count flights that have just begun. */
static inline void flights_count(struct dca_verbs_qp *qp, uint32_t count)
{
	qp->in_flight += count;
	qp->cq->in_flight += count;
}

/* Posts the newest @count, and returns how many the provider took. */
static inline uint32_t flights_post(struct dca_verbs_qp *qp,
				    struct ibv_send_wr *wrs, uint32_t count,
				    int *error)
{
	struct ibv_send_wr *bad = NULL;

	*error = ibv_post_send(qp->real, wrs, &bad);
	return unlikely(*error) ?
		       dca__flights_refused(qp, wrs, count, bad, error) :
		       count;
}

/* For one that is off its QP's list. */
static inline void flight_free(struct dca_verbs_cq *cq, struct flight *flight)
{
	flight->qp = NULL;
	flight->next = cq->spare;
	cq->spare = flight;
}

static inline void add_own_signal(struct dca_verbs_qp *qp,
				  struct ibv_send_wr *wr, struct flight *flight)
{
	wr->send_flags |= IBV_SEND_SIGNALED;
	flight->flags |= OWN_SIGNAL;
	qp->cq->stats.own_signals++;
	qp->unsignaled = 0;
}

/* Signals the newest flight, if it is the last of @every that are not. */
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
		add_own_signal(qp, wr, flight);
}

#endif
