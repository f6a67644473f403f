/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding QPs that an unsignaled send keeps attached. */
#ifndef DCA_CORE_STALL_H
#define DCA_CORE_STALL_H

#include "../base/util.h"

/* While others wait for its memory, a quiet QP is reported after this long. */
#define STALL_URGENT_NS (4 * NS_PER_MS)

/* A walk over the records of buffers, and then of sparse slots. Zero is its start. */
struct stall_search {
	uint32_t index;
	bool in_slots;
	/* Dispatch plans its next search by these two, and clears them. */
	bool has_urgent; /* QPs that may soon be reported, as others wait */
	uint64_t spent_ns;
};

/* Goes on with a search for one slice, and gives how many QPs it stored. */
uint32_t dca__find_stalled(struct dca_pool *pool, struct stall_search *search,
			   uint64_t now_ns, uint32_t max, struct dca_qp **qps);

static inline bool search_is_under_way(const struct stall_search *search)
{
	return search->index || search->in_slots;
}

#endif
