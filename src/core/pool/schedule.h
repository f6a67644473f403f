/* SPDX-License-Identifier: BSD-2-Clause */
/* What dca_pool_maintain() remembers from one call to the next. */
#ifndef DCA_CORE_SCHEDULE_H
#define DCA_CORE_SCHEDULE_H

#include "../cache/packing.h"

/* An empty mem stays for at most 2^this times idle_ns. */
#define MAX_LINGER_ORDER 3U

/* A clock from outside, with its steps back taken out. */
struct clock {
	uint64_t read_ns; /* as it last read */
	uint64_t pool_ns; /* what that stood for */
	bool started;
};

/*
 * Times are on the pool's own clock, which starts at 0 and follows whichever of
 * the two outer clocks is further on. Only the thread that is maintaining changes
 * it, but for @packing, which is for the thread that is resizing.
 */
struct schedule {
	uint64_t now_ns;
	struct clock callers_clock, monotonic_clock;

	uint32_t bins_to_flush; /* that the budget left over */
	struct packing packing;
	uint64_t packing_ns; /* when the next pass starts */
	uint64_t retry_ns; /* when what was refused may next be tried */
	bool retry_planned; /* the last round asked to be called at @retry_ns */
	uint32_t unawaited_tries; /* of deferred growth, in a row */

	/* Times in a row that the pool grew again soon after it shrank. */
	uint32_t regrowths;
	bool has_shrunk; /* at @shrunk_ns, and has not grown since */
	uint64_t shrunk_ns;
	uint64_t mems_added; /* the resizer's count, after the last call */
};

/* How long an empty mem stays. Each regrowth after the first doubles that. */
static inline uint64_t linger_ns(const struct schedule *schedule,
				 uint64_t idle_ns)
{
	uint32_t order = (uint32_t)min_u64(sub_or_zero(schedule->regrowths, 1),
					   MAX_LINGER_ORDER);

	return idle_ns > NEVER >> order ? NEVER : idle_ns << order;
}

#endif
