// SPDX-License-Identifier: BSD-2-Clause
/* Polling, by the caller or for it: retiring requests and sifting completions. */
#include <limits.h>

#include "../srq/srq.h"
#include "post.h"

#define HARVEST_BATCH 32
/* Beyond a CQ's worth, so that a busy one cannot keep a harvest for ever. */
#define EXTRA_BATCHES 16
#define GHOST_LIFE_NS (100 * NS_PER_MS)
#define NOT_POLLED INT_MAX
#define NO_QP UINT32_MAX

void dca__ghost_add(struct dca_verbs_cq *cq, uint32_t qp_num)
{
	struct ghosts *ghosts = &cq->ghosts;

	cq->calm = false;
	ghosts->numbers[ghosts->next++ % GHOSTS] = qp_num;
	ghosts->count += ghosts->count < GHOSTS;
	ghosts->until_ns = clock_ns() + GHOST_LIFE_NS;
}

static uint32_t *find_ghost(struct ghosts *ghosts, uint32_t qp_num)
{
	for (uint32_t i = 0; i < ghosts->count; i++) {
		if (ghosts->numbers[i] == qp_num)
			return &ghosts->numbers[i];
	}
	return NULL;
}

bool dca__is_ghost(struct dca_verbs_cq *cq, uint32_t qp_num)
{
	return find_ghost(&cq->ghosts, qp_num);
}

void dca__ghost_forget(struct dca_verbs_cq *cq, uint32_t qp_num)
{
	uint32_t *ghost;

	while ((ghost = find_ghost(&cq->ghosts, qp_num)))
		*ghost = NO_QP;
}

static bool is_of_ghost(struct dca_verbs_cq *cq, const struct ibv_wc *wc)
{
	if (wc->status == IBV_WC_WR_FLUSH_ERR)
		return dca__is_ghost(cq, wc->qp_num);
	/* A QP in ERR gives only flushes, so its number has a new owner. */
	dca__ghost_forget(cq, wc->qp_num);
	return false;
}

static void retire_extras(struct dca_verbs_qp *qp, const struct flight *flight)
{
	if (flight->flags & HAS_RESERVATIONS)
		dca__reservations_pass(qp, flight, NULL);
	if (flight->flags & EMPTY_WRITE) {
		qp->ending_tail = false;
		qp->depth--;
	}
}

/* Retires @last, and the requests before it that must have succeeded. */
static always_inline void retire(struct dca_verbs_cq *cq,
				 struct dca_verbs_qp *qp,
				 const struct flight *last)
{
	struct flight **link = &qp->oldest, *flight;
	uint32_t count = 0;

	do {
		flight = *link;
		if (flight != last && unlikely(flight->flags & MAY_LAG)) {
			link = &flight->next;
			continue;
		}
		*link = flight->next;
		if (flight->flags & HAS_SLOT)
			dca_qp_complete(qp->slots, DCA_RING_SEND, flight->seq);
		if (unlikely(flight->flags & (HAS_RESERVATIONS | EMPTY_WRITE)))
			retire_extras(qp, flight);
		make_spare(cq, flight);
		count++;
	} while (flight != last);
	if (!*link)
		qp->flights_end = link;
	qp->in_flight -= count;
	cq->in_flight -= count;
}

/* Their flushes would have come by now, so they succeeded before the QP failed. */
static void retire_dead_tails(struct dca_verbs_cq *cq)
{
	cq->has_dead_tails = false;
	list_for_each_safe(node, &cq->quiet) {
		struct dca_verbs_qp *qp =
			container_of(node, struct dca_verbs_qp, quiet_node);

		if (!qp->failed || awaits_signal(qp))
			continue;
		if (qp->in_flight)
			retire(cq, qp,
			       container_of(qp->flights_end, struct flight,
					    next));
		qp->unsignaled = 0;
		qp->failed = qp->held;
		list_remove(node);
		list_move(&cq->ready, &qp->ready_node);
	}
}

static always_inline void note_empty(struct dca_verbs_cq *cq)
{
	cq->receive_run = 0;
	if (unlikely(cq->has_dead_tails))
		retire_dead_tails(cq);
	if (unlikely(cq->ghosts.count) && clock_ns() >= cq->ghosts.until_ns)
		cq->ghosts.count = cq->ghosts.next = 0;
}

/* After other errors a QP may live on, and if not the device flushes what comes. */
static bool is_fatal(const struct dca_verbs_qp *qp, enum ibv_wc_status status)
{
	return status == IBV_WC_WR_FLUSH_ERR ||
	       (status && status != IBV_WC_GENERAL_ERR &&
		qp->real->qp_type == IBV_QPT_RC);
}

/* The rest of a completion that is not routine. Returns whether to report it. */
static bool follow_up(struct dca_verbs_qp *qp, const struct ibv_wc *wc,
		      uint32_t flags)
{
	/* Only sq_sig_all explains this, and not every provider admits to it. */
	if (!wc->status && !(flags & (ASKED | UNASKED_SIGNAL))) {
		qp->all_flags |= ASKED;
		flags |= ASKED;
		for (struct flight *next = qp->oldest; next; next = next->next)
			next->flags |= ASKED;
	}
	if (qp->awaits_write && !wc->status &&
	    wc->opcode == IBV_WC_RDMA_WRITE) {
		qp->awaits_write = false;
		qp->may_be_quiet = true;
	}
	qp->unsignaled = (uint32_t)smaller(qp->unsignaled, qp->in_flight);
	qp->failed = (qp->failed || is_fatal(qp, wc->status)) &&
		     (qp->held || qp->in_flight);
	if (qp->failed)
		qp->fast_depth = 0;
	/* A flush needs no room, so it must not queue behind those that do. */
	if (qp->held && qp->failed)
		list_move(&qp->cq->ready, &qp->ready_node);
	else if (qp->held && list_empty(&qp->ready_node))
		list_add_tail(&qp->cq->ready, &qp->ready_node);
	if (qp->turn == TURN_FOR_ROOM && room_in_depth(qp))
		dca__turn_give(qp);
	return (wc->status || flags & ASKED) && !(flags & EMPTY_WRITE) &&
	       !qp->closing;
}

/* Returns whether the caller is to see @wc, which then has the caller's wr_id. */
static always_inline bool complete(struct dca_verbs_cq *cq, struct ibv_wc *wc)
{
	const struct flight *flight = flight_of(cq, wc->wr_id);
	struct dca_verbs_qp *qp = flight->qp;
	uint32_t flags = flight->flags;

	/* It is late: its QP was destroyed, or the provider said it refused it. */
	if (unlikely(!qp || qp->name.number != wc->qp_num))
		return false;
	wc->wr_id = flight->wr_id;
	retire(cq, qp, flight);
	if (unlikely(wc->status || qp->held || qp->turn || qp->failed ||
		     qp->awaits_write || qp->closing ||
		     (flags & (ASKED | UNASKED_SIGNAL | EMPTY_WRITE)) != ASKED))
		return follow_up(qp, wc, flags);
	return true;
}

static always_inline bool is_own_send(const struct dca_verbs_cq *cq,
				      const struct ibv_wc *wc)
{
	uint64_t offset = wc->wr_id - cq->first_wr_id;

	return offset < cq->wr_id_span && offset % sizeof(struct flight) == 0 &&
	       (wc->status || !(wc->opcode & IBV_WC_RECV));
}

/* Goes on with sift() from @wc, the first that is not one of the library's sends. */
static struct ibv_wc *sift_mixed(struct dca_verbs_cq *cq, struct ibv_wc *wc,
				 const struct ibv_wc *end, struct ibv_wc *out,
				 bool to_caller)
{
	struct srq_visit visit = { .queues = cq->queues };

	for (; wc < end; wc++) {
		bool report;

		if (is_own_send(cq, wc)) {
			report = complete(cq, wc);
		} else {
			report = !cq->ghosts.count || !is_of_ghost(cq, wc);
			if (dca__srq_visit(&visit, wc->wr_id)) {
				dca__srq_arrive(visit.srq, wc,
						++cq->receive_run);
				if (to_caller || !report)
					report &= dca__srq_hand_over(
						visit.srq, wc, report);
			}
		}
		if (report)
			*out++ = *wc;
	}
	dca__srq_leave(&visit);
	return out;
}

/*
 * Acts on @count completions, and closes up those that the caller is to see.
 * Unless they go @to_caller now, an SRQ's receives stay the SRQ's.
 */
static always_inline int sift(struct dca_verbs_cq *cq, struct ibv_wc *first,
			      int count, bool to_caller)
{
	struct ibv_wc *out = first, *end = first + count;

	for (struct ibv_wc *wc = first; wc < end; wc++) {
		if (!is_own_send(cq, wc))
			return (int)(sift_mixed(cq, wc, end, out, to_caller) -
				     first);
		if (!complete(cq, wc))
			continue;
		if (out != wc)
			*out = *wc;
		out++;
	}
	return (int)(out - first);
}

bool dca__harvest(struct dca_verbs_cq *cq, uint32_t most_kept)
{
	int batches = cq->real->cqe / HARVEST_BATCH + EXTRA_BATCHES;
	struct kept *kept = &cq->kept;
	bool any = false;

	cq->calm = false;
	while (batches-- && kept->count < most_kept &&
	       dca__kept_make_room(kept, HARVEST_BATCH)) {
		struct ibv_wc batch[HARVEST_BATCH];
		int polled = ibv_poll_cq(cq->real, HARVEST_BATCH, batch);
		int count = polled > 0 ? sift(cq, batch, polled, false) : 0;

		for (int i = 0; i < count; i++)
			*kept_at(kept, kept->count++) = batch[i];
		if (!polled)
			note_empty(cq);
		dca__backlog_run(cq);
		if (polled <= 0)
			break;
		any = true;
	}
	return any;
}

void dca__kept_purge(struct dca_verbs_cq *cq,
		     bool (*matches)(const struct ibv_wc *wc, const void *key),
		     const void *key)
{
	struct srq_visit visit = { .queues = cq->queues };
	struct kept *kept = &cq->kept;
	uint32_t left = 0;

	for (uint32_t i = 0; i < kept->count; i++) {
		struct ibv_wc *wc = kept_at(kept, i);

		if (!matches(wc, key))
			*kept_at(kept, left++) = *wc;
		else if (dca__srq_visit(&visit, wc->wr_id))
			dca__srq_hand_over(visit.srq, wc, false);
	}
	kept->count = left;
	dca__srq_leave(&visit);
}

static int take_kept(struct dca_verbs_cq *cq, int max, struct ibv_wc *wc)
{
	struct srq_visit visit = { .queues = cq->queues };
	struct kept *kept = &cq->kept;
	int count = 0;

	for (; count < max && kept->count; kept->first++, kept->count--) {
		wc[count] = *kept_at(kept, 0);
		count += !dca__srq_visit(&visit, wc[count].wr_id) ||
			 dca__srq_hand_over(visit.srq, &wc[count], true);
	}
	dca__srq_leave(&visit);
	if (!kept->count && kept->capacity > WORTH_TRIMMING && !cq->watched)
		dca__cq_watch(cq);
	return count;
}

/* Polls until @wc is full or the CQ is empty, and drops the lock. */
static __attribute__((noinline)) int
poll_fully(struct dca_verbs_cq *cq, int max, struct ibv_wc *wc, int polled)
{
	int count = 0;

	cq->attended = true;
	feed_srqs(cq->queues, cq->pool);
	for (; count < max; polled = NOT_POLLED) {
		bool emptied;

		if (polled == NOT_POLLED) {
			if (cq->kept.count)
				count += take_kept(cq, max - count, wc + count);
			if (count == max)
				break;
			polled = ibv_poll_cq(cq->real, max - count, wc + count);
		}
		if (polled < 0) {
			count = count ? count : -EIO;
			break;
		}
		emptied = polled < max - count;
		count += sift(cq, wc + count, polled, true);
		if (emptied)
			note_empty(cq);
		if (!list_empty(&cq->ready))
			dca__backlog_run(cq);
		if (emptied && !cq->kept.count && !cq->has_dead_tails)
			break;
	}
	cq->calm = !cq->kept.count && !cq->ghosts.count && !cq->receive_run &&
		   !cq->has_dead_tails && list_empty(&cq->ready);
	lock_drop(&cq->lock);
	return count;
}

static __attribute__((noinline)) int lock_and_poll(struct dca_verbs_cq *cq,
						   int max, struct ibv_wc *wc)
{
	if (!cq || max < 0 || (max && !wc))
		return -EINVAL;
	lock_take(&cq->lock);
	return poll_fully(cq, max, wc, NOT_POLLED);
}

/* The fast path takes one success, of a copy that is its QP's oldest request. */
int dca_verbs_poll_cq(struct dca_verbs_cq *cq, int max, struct ibv_wc *wc)
{
	struct dca_verbs_qp *qp;
	struct flight *flight;
	int polled;

	if (unlikely(!cq || max <= 0 || !wc || !lock_try(&cq->lock)))
		return lock_and_poll(cq, max, wc);
	if (unlikely(!cq->calm || has_hungry_srqs(cq->queues)))
		return poll_fully(cq, max, wc, NOT_POLLED);
	polled = ibv_poll_cq(cq->real, max, wc);
	if (unlikely(polled != 1)) {
		if (polled)
			return poll_fully(cq, max, wc, polled);
		lock_drop(&cq->lock);
		return 0;
	}
	if (unlikely(wc->status || !is_own_send(cq, wc)))
		return poll_fully(cq, max, wc, 1);
	flight = flight_of(cq, wc->wr_id);
	qp = flight->qp;
	if (unlikely(!qp || qp->oldest != flight || !qp->fast_depth))
		return poll_fully(cq, max, wc, 1);
	if (unlikely(flight->flags != (HAS_SLOT | ASKED))) {
		if (flight->flags != (HAS_SLOT | UNASKED_SIGNAL) || max == 1)
			return poll_fully(cq, max, wc, 1);
		polled = 0;
	}
	wc->wr_id = flight->wr_id;
	qp->oldest = flight->next;
	if (!--qp->in_flight)
		qp->flights_end = &qp->oldest;
	cq->in_flight--;
	make_spare(cq, flight);
	dca_qp_complete(qp->slots, DCA_RING_SEND, flight->seq);
	lock_drop(&cq->lock);
	return polled;
}
