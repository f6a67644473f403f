// SPDX-License-Identifier: BSD-2-Clause
/*
 * Receives that a destroyed QP consumed and never completed. They still look
 * posted until a later one overtakes them. So that this needs no traffic, the
 * loopback sends a *probe*: one empty message, which overtakes them all.
 */
#include "srq.h"

void dca__srq_suspect(struct dca_verbs_srq *srq, uint64_t retry_span_ns)
{
	/* iWARP flushes what it consumed, and lets a message stall for ever. */
	if (srq_is_iwarp(srq))
		return;
	srq->lost_qps++;
	srq->suspect_below = srq->next_serial;
	srq->grace_ns = max_u64(srq->grace_ns, retry_span_ns);
	srq->wants_probe = true;
	dca_service_schedule(srq->service, 0);
}

/* With no loopback, only a message can show what is lost, so one must fit. */
void dca__srq_presume_one_lost(struct dca_verbs_srq *srq)
{
	srq->wants_probe = false;
	if (srq->lost_qps >= srq->posted_count &&
	    srq->presumed_lost < srq->attr.min_posted)
		srq->presumed_lost++;
}

/*
 * An overtaken receive is lost, or else a live QP is still filling it. It is taken as
 * lost if a QP was destroyed while it may have been consumed, and it has then
 * stayed overtaken for longer than a peer would retry.
 */
uint64_t dca__srq_recover(struct dca_verbs_srq *srq, uint64_t now_ns,
			  bool polled)
{
	uint64_t next_ns = NEVER;

	list_for_each_safe(node, &srq->overtaken) {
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
			next_ns = min_u64(next_ns, due_ns);
		}
	}
	return next_ns;
}
