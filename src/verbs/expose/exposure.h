/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Exposures: a backing, and the key that opens it to one QP's peer.
 *
 * One is *open* until it is unexposed, and then *closing* until its key is known to
 * be dead. Calls on its QP and upkeep look for that. No lock may be held for these
 * functions but hub::upkeep_lock.
 */
#ifndef DCA_VERBS_EXPOSURE_H
#define DCA_VERBS_EXPOSURE_H

#include "../post/post.h"

/* Sets hub::exposures. */
int dca__exposures_create(struct hub *hub);
/* Once the hub has no QPs and no service. */
void dca__exposures_destroy(struct hub *hub);
/* Upkeep. It keeps no spares if the pool @has_waiters. Gives when it is next due. */
uint64_t dca__exposures_tend(struct hub *hub, bool has_waiters);
/* For a QP that has been stopped. It fails if the device will not end some key. */
int dca__exposures_end_all(struct dca_verbs_qp *qp);
void dca__exposures_forget_in_child(struct dca_verbs_qp *qp);

#endif
