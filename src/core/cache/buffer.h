/* SPDX-License-Identifier: BSD-2-Clause */
/* A buffer is what an attached QP has: its pages, and how to find them. */
#ifndef DCA_CORE_BUFFER_H
#define DCA_CORE_BUFFER_H

#include "../heap/account.h"
#include "../heap/extents.h"
#include "layout.h"
#include "sparse.h"

struct buffer {
	/* All that a send touches, in one line. */
	struct dca_qp *owner; /* the last one, while it is cached */
	char *addr; /* of the first extent */
	uint32_t lkey;
	uint32_t pages;
	struct extents extents;

	struct layout *layout;
	struct cache *cache; /* of which it is a member, or NULL */
	const uint32_t *watch; /* as in struct dca_attachment */
	uint32_t watch_mask;
	bool is_sparse;
	bool held; /* by dca_qp_attach() */
	bool lingers; /* the device places it, so draining does not free it */
	bool yielding; /* its owner has had a lap while others wait */
	struct list node;
	struct list cache_node;
	struct {
		const struct dca_qp *owner;
		uint64_t since_ns;
		uint32_t tail;
	} stall;
	struct sparse sparse;
};

struct buffers {
	struct list all;
	uint64_t count;
};

static inline bool buffer_outlasts_drain(const struct buffer *buffer)
{
	return buffer->held || buffer->lingers;
}

static inline bool buffer_was_dropped(const struct buffer *buffer)
{
	return buffer->watch &&
	       !(__atomic_load_n(buffer->watch, __ATOMIC_ACQUIRE) &
		 buffer->watch_mask);
}

/* A buffer that has no pages and no owner, and its undoing. */
struct buffer *dca__buffer_new(struct layout *layout);
void dca__buffer_free(struct buffer *buffer);
/* Gives a new buffer, with its extents, to a seized QP. */
void dca__buffer_bind(struct buffer *buffer, struct dca_qp *qp);
/* Frees a bound buffer and its pages. It is stacked in no cache. */
void dca__buffer_release(struct buffer *buffer, struct account account);

#endif
