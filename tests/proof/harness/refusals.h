/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes the Nth allocation, mapping or backend op fail, and counts leaks. */
#ifndef PROOF_REFUSALS_H
#define PROOF_REFUSALS_H

#include <stdatomic.h>

#include "require.h"

enum resource {
	RESOURCE_HEAP, /* malloc and its kin, memory streams and threads */
	RESOURCE_MAPPING, /* mmap and madvise */
	RESOURCE_DEVICE, /* every backend op that can fail */
	RESOURCES
};

struct refusal {
	enum resource resource;
	uint32_t nth; /* 1 is the next; 0 is never */
	bool lasting; /* every later one fails too */
	int error; /* of a backend op */
};

/* Only one thread may run while a plan is in force. */
extern struct refusal refusal_plan;
extern uint64_t refusals_made;

/* Uses up a call, and says whether it is to fail. */
bool is_refused(enum resource resource);

/* For setting a scene: sets the plan aside, to be put back afterwards. */
static inline struct refusal suspend_refusals(void)
{
	struct refusal plan = refusal_plan;

	if (plan.nth)
		refusal_plan.nth = 0;
	return plan;
}

static inline void resume_refusals(struct refusal plan)
{
	if (plan.nth)
		refusal_plan = plan;
}

extern atomic_long heap_blocks;
extern atomic_long mapped_pages;

#endif
