/* SPDX-License-Identifier: BSD-2-Clause */
/* A *feed* is an SRQ whose receives may complete on a CQ, and so take of its room. */
#ifndef DCA_VERBS_FEEDS_H
#define DCA_VERBS_FEEDS_H

#include "../recv/srq.h"
#include "room.h"

/* These also expect the SRQ's lock. The first may lower its ceiling. */
int dca__room_feed(struct room *room, struct dca_verbs_srq *srq,
		   bool has_senders);
/*
 * Follows the receives that the SRQ sets aside, which may yet complete. Returns
 * whether it must post fewer for their sake.
 */
bool dca__room_refeed(struct room *room, struct dca_verbs_srq *srq);
/* The most that the SRQ may post for this CQ's sake. */
uint32_t dca__room_fed(struct room *room, struct dca_verbs_srq *srq);
/* Needs no SRQ's lock. */
void dca__room_unfeed(struct room *room, struct dca_verbs_srq *srq);

#endif
