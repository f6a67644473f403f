/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The device placer, for backends whose device chooses the pages.
 *
 * The core marks as taken the pages of each buffer that it hands out slots
 * from, and checks every answer against that. It forgets a buffer just before
 * the device may free it, so the device never has more free than the core.
 */
#ifndef DCA_CORE_PLACED_H
#define DCA_CORE_PLACED_H

#include "../heap/mem.h"

struct placed {
	struct dca_qp *qp;
	uint64_t user_data;
	struct list node; /* listed from an attach until a detach or stop */
	uint64_t drained_since_ns;
	uint32_t activity; /* a sum of the cursors, as maintain last saw it */
	bool seen_drained;
	bool busy; /* a thread is running ops on it */
	bool may_detach;
	bool dropped; /* the device freed the buffer unasked */
	bool unscrubbed; /* its pages are new, and have not been found yet */
	max_align_t state[];
};

struct placer {
	struct list attached;
	struct list due; /* for the batch of detaches that is under way */
	uint64_t next_batch_ns;
	uint32_t fruitless_growths; /* since an attach or a shrink succeeded */
	bool pressed; /* a claim has been refused for lack of pages */
};

void dca__placer_init(struct placer *placer);
/* Forgets the buffers that the device has dropped, but for that of @except. */
void dca__placer_audit(struct dca_pool *pool, const struct dca_qp *except);
/* Gives the time of the next call that is needed, or UINT64_MAX. */
uint64_t dca__placer_detach_idle(struct dca_pool *pool, uint64_t now_ns);
/*
 * Has the device name an empty mem, in place of the live one in @mem. For the
 * thread that is resizing. Returns as dca_pool_shrink() does.
 */
int dca__placer_withdraw(struct dca_pool *pool, uint64_t reserved_size,
			 struct mem **mem);

bool dca__placed_can_detach(const struct placed *placed);

/* The rest is for a seized QP on which no op runs. */

/* Gives RETRY once it is attached. */
int dca__placed_attach(struct dca_qp *qp);
bool dca__placed_dropped(struct dca_qp *qp);
void dca__placed_stop(struct dca_qp *qp);
void dca__placed_restart(struct dca_qp *qp);
/* These two bracket a single op, and drop the pool's lock for it. */
void dca__placed_op_begin(struct dca_qp *qp);
void dca__placed_op_end(struct dca_qp *qp);

#endif
