// SPDX-License-Identifier: BSD-2-Clause
/* Consuming receives with empty sends: a surplus, or one as a probe. */
#include "srq.h"

/* Batches in one upkeep, which holds the SRQ's lock. */
#define WITHDRAW_ROUNDS 8
#define FIRST_POLL_PAUSE_NS (50 * NS_PER_US)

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
	if (srq->probing && !srq->withdrawing && !srq->wants_probe) {
		srq->probing = false;
		srq->suspect_below =
			min_u64(srq->suspect_below, receive->serial);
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
	srq->probing = false;
	dca__loopback_close(&srq->loopback);
}

/* Returns whether it had anything to send, and could. */
static bool send_batch(struct dca_verbs_srq *srq)
{
	struct loopback *loopback = &srq->loopback;
	uint32_t stock = srq_stock(srq);
	uint32_t count = stock > srq->target ? stock - srq->target :
					       srq->wants_probe;

	if (!count)
		return false;
	count = min_u32(count, SRQ_BATCH);
	if (!loopback->qp && !loopback->unavailable)
		loopback->unavailable =
			!dca__loopback_open(loopback, srq->real);
	if (loopback->unavailable) {
		if (srq->wants_probe)
			dca__srq_presume_one_lost(srq);
		return false;
	}
	srq->probing |= srq->wants_probe;
	srq->wants_probe = false;
	srq->withdrawing = count;
	/* A probe's replacement goes first, so that min_posted stay. */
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
			srq->poll_pause_ns = max_u64(
				min_u64(2 * srq->poll_pause_ns, srq->period_ns),
				FIRST_POLL_PAUSE_NS);
			return later_by(now_ns, srq->poll_pause_ns);
		}
	}
	return now_ns;
}
