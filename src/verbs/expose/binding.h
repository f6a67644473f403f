/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A window that the library binds and invalidates by itself, with HIDDEN requests.
 *
 * Nothing is told as those complete, so a poll pays nothing for them. A request is
 * over once it has left its QP's queue, and has succeeded unless the QP has failed.
 */
#ifndef DCA_VERBS_BINDING_H
#define DCA_VERBS_BINDING_H

#include "../post/post.h"
#include "../windows/windows.h"
#include "backing.h"

/* What is known of binds on a PD. */
enum binds {
	BINDS_UNTRIED,
	BINDS_TAKEN,
	BINDS_REFUSED,
};

/* One PD's windows. */
struct binder {
	struct dca_windows *windows; /* NULL until one is needed */
	enum binds binds;
};

struct binding {
	struct window *window; /* NULL if there is none */
	uint64_t request_id; /* of its bind, or then of its invalidation */
	bool invalidating;
};

/* These take the CQ's lock. The caller guards the binder, and defers cancellation. */

/* Whether a bind is likely to be taken. */
bool dca__binding_is_possible(const struct binder *binder,
			      struct dca_verbs_qp *qp);
/* If this fails, the QP has taken nothing and is unharmed. */
int dca__binding_begin(struct binder *binder, struct dca_verbs_qp *qp,
		       const struct backing *backing, uint32_t length,
		       uint32_t access, struct binding *binding);
/*
 * Takes the next step towards its end. Gives 0 once the key is dead, -EINPROGRESS
 * while a request is outstanding, or the device's refusal. @is_stopped says that
 * the QP will carry out no more requests.
 */
int dca__binding_end(struct binder *binder, struct dca_verbs_qp *qp,
		     bool is_stopped, struct binding *binding);

#endif
