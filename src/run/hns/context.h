/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Locks are taken in this order: the context's qps_mutex; CQs, by address; a
 * QP's send queue, then its receive queue; an SRQ, the watches, the admission or
 * the records.
 */
#ifndef DCA_RC_CONTEXT_H
#define DCA_RC_CONTEXT_H

#include <errno.h>

#include <libdca/pool.h>

#include "admission.h"
#include "device.h"
#include "pages.h"
#include "watch.h"

/* What no comment gives a lock is set at the opening, or has its own. */
struct rc_context {
	struct rc_device device;
	struct rc_settings settings;
	struct dca_backend *backend;
	struct dca_pool *pool;
	bool *is_own; /* True, on a page that the kernel wipes in a child. */
	bool is_closing; /* Atomic. */
	struct rc_records records;
	struct rc_admission admission;
	struct rc_watches watches;
	uint64_t next_check_ns; /* Upkeep's own. */

	/*
	 * Guards the list. A destroy holds it from before the kernel frees the
	 * QP's number until no CQ has that number, so it never names two QPs.
	 */
	pthread_mutex_t qps_mutex;
	struct list qps;

	struct rc_summary counts; /* Each is atomic. */
	struct verbs_context verbs;
};

static inline struct rc_context *rc_context_of(struct ibv_context *context)
{
	return container_of(context, struct rc_context, verbs.context);
}

/*
 * Whether this process is a forked child of the one that opened it. A child has
 * none of the rings, its locks may be taken for good, and its commands would act
 * on its parent's objects. Exit handlers run there too, so destroying succeeds,
 * and does nothing.
 */
static always_inline bool rc_is_inherited(const struct rc_context *context)
{
	return unlikely(!*context->is_own);
}

/* For a verb that is one command, and has nothing else to refuse in a child. */
static inline int rc_execute_if_owner(struct ibv_context *context,
				      const struct rc_command *command)
{
	if (rc_is_inherited(rc_context_of(context)))
		return -EACCES;
	return dca__rc_execute(context->cmd_fd, command);
}

static inline void rc_count(uint64_t *count)
{
	__atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
}

#endif
