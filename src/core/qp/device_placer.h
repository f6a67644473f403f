/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The device placer, for backends whose device chooses the pages.
 *
 * The core marks as taken the pages of each buffer that it hands out slots
 * from, and checks every answer against that. It forgets a buffer just before
 * the device may free it, so the device never has more free than the core.
 */
#ifndef DCA_CORE_DEVICE_PLACER_H
#define DCA_CORE_DEVICE_PLACER_H

#include "attach.h"

struct request;

/* The pool's lock guards it; while @busy, that thread alone uses @state. */
struct placed {
	struct placed_head head;
	struct dca_qp *qp;
	struct list node; /* listed from an attach until a detach or stop */
	uint64_t drained_since_ns;
	uint32_t activity; /* a sum of the cursors, as maintain last saw it */
	bool seen_drained;
	bool busy; /* a thread is running ops on it */
	bool may_detach;
	bool dropped; /* the device freed the buffer unasked */
	bool unscrubbed; /* its pages are new, and have not been found yet */
	max_align_t state[]; /* the backend's */
};

/* Forgets the buffers that the device has dropped, but for that of @except. */
void dca__placer_audit(struct qp_set *set, const struct dca_qp *except);

/* As dca__supply(), for a whole buffer. It drops the pool's lock. */
int dca__placed_attach(struct request *request);
/* The request::take for a turn. It cannot name the pages, so only charges them. */
int dca__placed_grant(struct request *request, struct shortage *shortage);
/* Part of upkeep: gives when to call again. It drops the lock. */
uint64_t dca__placer_detach_idle(struct qp_set *set, uint64_t now_ns);
/*
 * Asks the device for the empty mem in @mem, and puts there the one that it gives
 * up. For the thread that is resizing. Returns as dca_pool_shrink() does.
 */
int dca__placer_withdraw(struct qp_set *set, uint64_t reserved_size,
			 struct mem **mem);

bool dca__placed_can_detach(const struct dca_qp *qp);

/* These two take any QP on the slow path, and do nothing unless it is placed. */

/* Waits until no backend op runs on the QP. It drops the lock. */
void dca__placed_await_ops(struct dca_qp *qp);
/* Whether the device has taken the QP's buffer away since its last reset. */
bool dca__placed_dropped(struct dca_qp *qp);

/* The rest is for a placed QP on the slow path, on which no op runs. */

/* It is being quiesced. This drops the lock. */
void dca__placed_stop(struct dca_qp *qp);
/* It has been reset. */
void dca__placed_restart(struct dca_qp *qp);
/* These two bracket a single op, and drop the pool's lock for it. */
void dca__placed_op_begin(struct dca_qp *qp);
void dca__placed_op_end(struct dca_qp *qp);

#endif
