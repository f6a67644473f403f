/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Room on a CQ, so that it never overflows and stalled peers cannot take it all.
 *
 * The *room* is the entries that receives leave for requests in flight, and at most
 * half. One is kept for each QP that awaits nothing, up to three quarters of them.
 * The rest is shared: a QP may post while what it has in flight is less than twice
 * what is free of that. Where the CQ can be resized it grows instead, and all of the
 * size that the caller gave it stays the caller's.
 */
#ifndef DCA_VERBS_ROOM_H
#define DCA_VERBS_ROOM_H

#include "post.h"

/* Works the room out again, after a change to the CQ's QPs or receives. */
void dca__room_plan(struct dca_verbs_cq *cq);
bool dca__room_find(struct dca_verbs_qp *qp);
/* The caller has budgeted only for its own signals, so the library's first needs this. */
void dca__room_for_own_signals(struct dca_verbs_cq *cq);
/*
 * Nothing has completed, so what is in flight may be stalled. This lends as much
 * again to QPs that have nothing in flight, from what the caller's receives seem
 * not to need.
 */
void dca__room_lend(struct dca_verbs_cq *cq);
/*
 * Makes room for up to @most receives, and gives for how many; or 0, having logged
 * the size needed, if not for @least. @has_senders says whether sends need some too.
 */
uint32_t dca__room_claim(struct dca_verbs_cq *cq, uint32_t least, uint32_t most,
			 bool has_senders);

/* Changes the caller's part of the CQ. Fails as ibv_resize_cq() does. */
int dca__room_resize(struct dca_verbs_cq *cq, uint32_t size);

/* These also expect the SRQ's lock. The first may lower its ceiling. */
int dca__room_feed(struct dca_verbs_cq *cq, struct dca_verbs_srq *srq,
		   bool has_senders);
/*
 * Follows the receives that the SRQ sets aside, which may yet complete. Returns
 * whether it must post fewer for their sake.
 */
bool dca__room_refeed(struct dca_verbs_cq *cq, struct dca_verbs_srq *srq);
/* The most that the SRQ may post for this CQ's sake. */
uint32_t dca__room_fed(struct dca_verbs_cq *cq, struct dca_verbs_srq *srq);
/* Needs no SRQ's lock. */
void dca__room_unfeed(struct dca_verbs_cq *cq, struct dca_verbs_srq *srq);

static always_inline bool is_within_share(const struct dca_verbs_cq *cq,
					  const struct dca_verbs_qp *qp)
{
	return qp->in_flight + 2 * cq->in_flight < cq->share_limit;
}

/* Whether one more of the QP's requests may go to the device. */
static always_inline bool has_room(struct dca_verbs_cq *cq,
				   struct dca_verbs_qp *qp)
{
	return qp->in_flight < qp->real_depth &&
	       (likely(is_within_share(cq, qp)) || dca__room_find(qp));
}

#endif
