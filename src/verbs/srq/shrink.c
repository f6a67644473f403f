// SPDX-License-Identifier: BSD-2-Clause
/* Getting leases back: from a queue that is too long, and from QPs that died. */
#include <stdlib.h>

#include "srq.h"

/* Batches in one upkeep, which holds the SRQ's lock. */
#define WITHDRAW_ROUNDS 8
#define FIRST_POLL_PAUSE_NS (50 * NS_PER_US)
/* The target falls to so many times the load. */
#define HEADROOM 4

struct place {
	uint64_t addr;
	uint32_t lkey;
};

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return (a->addr > b->addr) - (a->addr < b->addr);
}

/* What it costs to keep the sorted places from @first to @last. */
static uint64_t spread(const struct place *first, const struct place *last)
{
	return last->addr - first->addr +
	       (first->lkey == last->lkey ? 0 : DCA_MAX_MEM_SIZE);
}

/*
 * The newest receives would be the ones to stay, and they lie all over the pool,
 * each pinning a mem. So it keeps those that lie closest together.
 */
static void choose_keepers(struct dca_verbs_srq *srq)
{
	uint32_t count = 0, best = 0, last = srq->target - 1;
	struct place *places;

	srq->keepers = (struct keepers){ 0 };
	if (srq->posted_count <= srq->target)
		return;
	places = calloc(srq->posted_count, sizeof(*places));
	if (!places)
		return;
	list_for_each(node, &srq->posted) {
		const struct receive *receive =
			container_of(node, struct receive, node);

		places[count++] =
			(struct place){ receive->addr, receive->lkey };
	}
	qsort(places, count, sizeof(*places), compare_places);
	for (uint32_t i = 1; i + last < count; i++) {
		if (spread(&places[i], &places[i + last]) <
		    spread(&places[best], &places[best + last]))
			best = i;
	}
	srq->keepers = (struct keepers){ places[best].addr,
					 places[best + last].addr,
					 srq->next_serial };
	free(places);
}

static bool pool_is_short(struct dca_pool *pool)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };

	return !dca_pool_query(pool, &stats) &&
	       stats.waiting_qps + stats.waiting_leases;
}

uint64_t dca__srq_review(struct dca_verbs_srq *srq, uint64_t now_ns)
{
	uint32_t least = srq->attr.min_posted;
	uint64_t wanted;

	if (now_ns < srq->review_at_ns)
		return srq->review_at_ns;
	wanted = larger(HEADROOM * larger(srq->load, srq->earlier_load), least);
	if (srq->target > least && pool_is_short(srq->pool))
		wanted = least;
	srq->earlier_load = srq->load;
	srq->load = 0;
	if (wanted < srq->target &&
	    (wanted == least || 2 * wanted <= srq->target)) {
		srq->target = (uint32_t)wanted;
		srq->stats.shrinks++;
		/* A port that was down may be up by now. */
		srq->loopback.unavailable = srq_is_iwarp(srq);
		choose_keepers(srq);
	}
	srq->review_at_ns =
		srq->target > least ? later_by(now_ns, srq->period_ns) : NEVER;
	return srq->review_at_ns;
}

static bool is_keeper(const struct keepers *keepers,
		      const struct receive *receive)
{
	return receive->serial < keepers->below_serial &&
	       receive->addr >= keepers->first_addr &&
	       receive->addr <= keepers->last_addr;
}

/* Returns the receive that an empty send consumed, if it is to be posted again. */
static struct receive *take_back(struct dca_verbs_srq *srq, uint64_t wr_id)
{
	struct receive *receive = dca__srq_consume(srq, wr_id);

	srq->withdrawing -= srq->withdrawing != 0;
	if (!receive)
		return NULL;
	if (srq->sounding && !srq->withdrawing && !srq->wants_sounding) {
		srq->sounding = false;
		srq->suspect_below =
			smaller(srq->suspect_below, receive->serial);
	}
	if (is_keeper(&srq->keepers, receive))
		return receive;
	srq->stats.taken_back++;
	dca__srq_discard(srq, receive);
	return NULL;
}

/* Returns how many completions the loopback had, or -1 if it has failed. */
static int poll_loopback(struct dca_verbs_srq *srq)
{
	struct ibv_wc batch[SRQ_BATCH];
	struct receive *again[SRQ_BATCH];
	int count = ibv_poll_cq(srq->loopback.cq, SRQ_BATCH, batch);
	bool failed = count < 0;
	uint32_t kept = 0;

	for (int i = 0; i < count; i++) {
		failed |= batch[i].status != IBV_WC_SUCCESS;
		if (!srq_owns(srq, batch[i].wr_id))
			srq->loopback.sends--;
		else if ((again[kept] = take_back(srq, batch[i].wr_id)))
			kept++;
	}
	dca__srq_post(srq, again, kept);
	return failed ? -1 : count;
}

void dca__srq_close_loopback(struct dca_verbs_srq *srq)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	if (!srq->loopback.qp)
		return;
	ibv_modify_qp(srq->loopback.qp, &attr, IBV_QP_STATE);
	for (int i = 0; i < 3; i++) /* Its CQ holds two batches and a flush. */
		poll_loopback(srq);
	if (srq->withdrawing)
		srq->suspect_below = srq->next_serial;
	srq->withdrawing = 0;
	srq->sounding = false;
	dca__loopback_close(&srq->loopback);
}

/* With no loopback, only a message can show what is lost, so one must fit. */
static void write_off(struct dca_verbs_srq *srq)
{
	srq->wants_sounding = false;
	if (srq->lost_qps >= srq->posted_count &&
	    srq->written_off < srq->attr.min_posted)
		srq->written_off++;
}

/* Returns whether it had anything to send, and could. */
static bool send_batch(struct dca_verbs_srq *srq)
{
	struct loopback *loopback = &srq->loopback;
	uint32_t stock = srq_stock(srq);
	uint32_t count = stock > srq->target ? stock - srq->target :
					       srq->wants_sounding;

	if (!count)
		return false;
	count = (uint32_t)smaller(count, SRQ_BATCH);
	if (!loopback->qp && !loopback->unavailable)
		loopback->unavailable =
			!dca__loopback_open(loopback, srq->real);
	if (loopback->unavailable) {
		if (srq->wants_sounding)
			write_off(srq);
		return false;
	}
	srq->sounding |= srq->wants_sounding;
	srq->wants_sounding = false;
	srq->withdrawing = count;
	/* A sounding's replacement goes first, so that min_posted stay. */
	dca__srq_refill(srq);
	if (dca__loopback_send(loopback, count))
		return true;
	dca__srq_close_loopback(srq);
	loopback->unavailable = true;
	return false;
}

uint64_t dca__srq_withdraw(struct dca_verbs_srq *srq, uint64_t now_ns)
{
	for (int round = 0; round < WITHDRAW_ROUNDS; round++) {
		int count;

		if (!srq->withdrawing && !srq->loopback.sends) {
			if (!send_batch(srq))
				return NEVER;
			srq->poll_pause_ns = 0;
		}
		count = poll_loopback(srq);
		if (count < 0) {
			dca__srq_close_loopback(srq);
			srq->loopback.unavailable = true;
		} else if (!count) {
			srq->poll_pause_ns = larger(
				smaller(2 * srq->poll_pause_ns, srq->period_ns),
				FIRST_POLL_PAUSE_NS);
			return later_by(now_ns, srq->poll_pause_ns);
		}
	}
	return now_ns;
}

/*
 * A passed receive is lost, or else a live QP is still filling it. It is taken as
 * lost if a QP was destroyed while it may have been consumed, and it has then
 * stayed passed for longer than a peer would retry.
 */
uint64_t dca__srq_recover(struct dca_verbs_srq *srq, uint64_t now_ns,
			  bool polled)
{
	uint64_t next_ns = NEVER;

	list_for_each_safe(node, &srq->passed) {
		struct receive *receive =
			container_of(node, struct receive, node);
		uint64_t due_ns;

		if (receive->serial >= srq->suspect_below)
			break;
		if (!receive->suspect_since_ns)
			receive->suspect_since_ns = now_ns;
		due_ns = later_by(receive->suspect_since_ns, srq->grace_ns);
		if (polled && now_ns >= due_ns) {
			srq->stats.recovered++;
			dca__srq_discard(srq, receive);
		} else {
			next_ns = smaller(next_ns, due_ns);
		}
	}
	return next_ns;
}
