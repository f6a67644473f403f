/* SPDX-License-Identifier: BSD-2-Clause */
/* The geometry of a buffer, shared by all QPs that have the same rings. */
#ifndef DCA_CORE_LAYOUT_H
#define DCA_CORE_LAYOUT_H

#include <libdca/qp.h>

#include "../heap/first_fit.h"

#define RINGS DCA_RING_COUNT

struct store;

/* Compared as bytes, so it has no padding. */
struct layout_key {
	uint64_t inbox; /* where the turns of its QPs go; opaque here */
	struct dca_ring_attr rings[RINGS];
	uint32_t flags;
	uint32_t zero;
};

struct ring_geometry {
	uint32_t depth;
	uint32_t slot_size;
	uint32_t offset; /* of the ring in the buffer */
	uint32_t stride; /* from slot to slot within a run */
	uint32_t gap; /* unused bytes that end each run */
	uint32_t runs_per_slot; /* as a fraction of 2^32, rounded up */
	/* What must be contiguous: a page of small slots, or one large slot. */
	struct page_runs runs;
};

/* The pool's lock guards @qps and @caches. The rest is constant. */
struct layout {
	struct ring_geometry rings[RINGS];
	struct store *store;
	uint64_t pages; /* in the whole buffer */
	uint32_t qps;
	bool send_only;

	struct layout_key key;
	struct cache *caches; /* one for each shard that has had such a QP */
};

/* Exact, because depth times slots per page is at most 2^32. */
static always_inline uint32_t slot_offset(const struct ring_geometry *ring,
					  uint32_t position)
{
	uint32_t run =
		(uint32_t)((uint64_t)position * ring->runs_per_slot >> 32);

	return ring->offset + position * ring->stride + run * ring->gap;
}

static inline bool layout_is(const struct layout *layout, uint32_t flag)
{
	return layout->key.flags & flag;
}

static inline enum account layout_account(const struct layout *layout)
{
	return layout_is(layout, DCA_QP_CONTROL) ? ACCOUNT_CONTROL :
						   ACCOUNT_BULK;
}

/* Checks the rings and flags of @attr, and takes a reference. */
int dca__layout_get(struct store *store, const struct dca_qp_attr *attr,
		    void *inbox, struct layout **layout);
void dca__layout_put(struct layout *layout);
/* Gives -E2BIG if such a QP could never send. */
int dca__layout_check_fit(const struct layout *layout, bool has_dest);

#endif
