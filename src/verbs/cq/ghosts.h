/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A ghost is the number of a QP that has just been destroyed. The flushes of its
 * receives may still come, and the caller must not see them. It is soon
 * forgotten, since the device may give that number to a QP that is not wrapped.
 */
#ifndef DCA_VERBS_GHOSTS_H
#define DCA_VERBS_GHOSTS_H

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#define MOST_GHOSTS 256

/* The newest take the places of the oldest. */
struct ghosts {
	uint32_t count, next;
	uint64_t until_ns;
	uint32_t numbers[MOST_GHOSTS];
};

/* With @only_leases, all its receives were the library's, and no other flush is hidden. */
void dca__ghosts_add(struct ghosts *ghosts, uint32_t qp_num, bool only_leases);
bool dca__ghosts_have(const struct ghosts *ghosts, uint32_t qp_num);
/* Whether a completion of a QP that is not wrapped is a ghost's. */
bool dca__ghosts_hide(struct ghosts *ghosts, const struct ibv_wc *wc,
		      bool is_lease);
void dca__ghosts_forget(struct ghosts *ghosts, uint32_t qp_num);
/* Forgets all, if the newest is old enough. The CQ must be empty. */
void dca__ghosts_expire(struct ghosts *ghosts);

#endif
