/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Waiters. The first in line gets a turn once its pages fit; they are then
 * charged to it, so that nobody else can have them, until it claims.
 */
#ifndef DCA_CORE_WAIT_H
#define DCA_CORE_WAIT_H

#include "../base/util.h"

enum wait_state {
	WAIT_NONE,
	WAIT_IN_LINE,
	WAIT_PARKED, /* at its destination, whose cap holds it back */
	WAIT_READY, /* has a turn, and has not been told */
	WAIT_TOLD,
};

enum line_kind {
	LINE_CONTROL,
	LINE_BULK,
	LINES
};

struct line {
	struct list qps;
	/* The first had a turn that failed, and nothing has changed since. */
	bool blocked;
};

struct waiters {
	struct line lines[LINES];
	struct list ready;
	struct list told;
	uint32_t queued; /* in line or parked; read without the lock */
	uint32_t turns;
	uint64_t queued_pages; /* wanted by those in line */
};

static inline bool waiters_line_up(const struct waiters *waiters)
{
	return !list_empty(&waiters->lines[LINE_CONTROL].qps) ||
	       !list_empty(&waiters->lines[LINE_BULK].qps);
}

static inline bool waiters_are_blocked(const struct waiters *waiters)
{
	return waiters->lines[LINE_CONTROL].blocked ||
	       waiters->lines[LINE_BULK].blocked;
}

static inline void waiters_unblock(struct waiters *waiters)
{
	waiters->lines[LINE_CONTROL].blocked = false;
	waiters->lines[LINE_BULK].blocked = false;
}

struct qp_set;

void dca__waiters_init(struct waiters *waiters);
void dca__waiters_serve(struct qp_set *set);
void dca__waiters_tell_all(struct qp_set *set);
/* Whether a waiter is ahead of @qp, or of a lease if that is NULL. */
bool dca__waiters_come_first(const struct qp_set *set, const struct dca_qp *qp);
/* The next QP whose turn has come, or NULL. */
struct dca_qp *dca__waiters_tell_next(struct waiters *waiters);

/* The rest is for a QP on the slow path. */
int dca__wait_begin(struct dca_qp *qp);
void dca__wait_end(struct dca_qp *qp);
/* A claim or attach that needed @pages has ended with @ret. */
void dca__wait_note_result(struct dca_qp *qp, int ret, uint64_t pages);
void dca__wait_note_lap(struct dca_qp *qp);
bool dca__wait_must_yield(struct dca_qp *qp);

#endif
