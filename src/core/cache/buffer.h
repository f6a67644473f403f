/* SPDX-License-Identifier: BSD-2-Clause */
/* A buffer is all the rings of an attached QP: its pages, and how to find them. */
#ifndef DCA_CORE_BUFFER_H
#define DCA_CORE_BUFFER_H

#include "block.h"
#include "layout.h"

/* Slots of one ring that lie end to end, so that a claim only multiplies. */
struct stretch {
	uintptr_t origin; /* where slot 0 would be, if it reached back so far */
	uint32_t lkey;
	uint32_t first;
	uint32_t count;
};

/* Whatever guards its QP guards it, or the bin that it lies in. */
struct buffer {
	/* All that a send touches, in one line. */
	_Alignas(CACHE_LINE) struct bin_link link;
	struct dca_qp *owner; /* the last; only a hint */
	union {
		/* The start of the first extent, for a claim to copy whole. */
		struct dca_slot first;
		struct {
			char *addr;
			uint32_t lkey;
			uint32_t watch_mask; /* in place of the seq */
		};
	};
	/*
	 * Unless this word has a bit of @watch_mask, a send leaves the fastest
	 * path. It is the device's word if it shares one (see struct
	 * dca_attachment), and otherwise tells of an emptying mem.
	 */
	const uint32_t *watch;
	struct stretch stretches[RINGS];

	bool held; /* by dca_qp_attach() */
	bool is_placed; /* the device places it, so draining does not free it */
	bool yielding; /* its QP went round the ring while others waited */
	struct layout *layout;
	struct extents extents;
	struct extent only; /* what @extents points to, if there is one */
	/*
	 * The buffer that its QP is moving out of, or NULL. A ring's slots
	 * before @first_seq lie in that one, at the same positions.
	 */
	struct buffer *older;
	uint32_t first_seq[RINGS];
	uint32_t index;
	uint32_t move_tried; /* the pass of packing in which it last tried */
	/* A QP's receive head, in a pass that found it in an emptying mem. */
	const struct dca_qp *recv_owner;
	uint32_t recv_head, recv_pass;
	/* For DCA_QP_UNORDERED: a bit for each position that retired early. */
	uint64_t *retired;
};

extern const struct table_kind dca__buffer_table;

static inline bool buffer_outlasts_drain(const struct buffer *buffer)
{
	return buffer->held || buffer->is_placed;
}

static always_inline bool buffer_is_usable(const struct buffer *buffer)
{
	return __atomic_load_n(buffer->watch, __ATOMIC_ACQUIRE) &
	       buffer->watch_mask;
}

static inline bool buffer_was_dropped(const struct buffer *buffer)
{
	return buffer->is_placed && !buffer_is_usable(buffer);
}

/* These two need no more than what guards the buffer. */
bool dca__buffer_is_in_emptying_mem(const struct buffer *buffer);
/* Points a ring's stretch at the slots around @position. */
void dca__buffer_set_stretch(struct buffer *buffer, enum dca_ring which,
			     uint32_t position);

/* A buffer that has no pages, or NULL. */
struct buffer *dca__buffer_new(struct layout *layout);
/* Gives it the pages of @extents, which are charged, and empties that list. */
void dca__buffer_fill(struct buffer *buffer, struct extents *extents);
/* Has it watch a device's word. With NULL it is always usable. */
void dca__buffer_watch(struct buffer *buffer, const uint32_t *word,
		       uint32_t mask);
/* A buffer with pages from the heap. Gives 0, NO_PAGES or -ENOMEM. */
int dca__buffer_take(struct layout *layout, struct buffer **buffer,
		     struct shortage *shortage);
/* Frees it, with the pages that it has. */
void dca__buffer_free(struct buffer *buffer);
/* The same for one that has never been used. */
void dca__buffer_undo(struct buffer *buffer);

#endif
