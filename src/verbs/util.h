/* SPDX-License-Identifier: BSD-2-Clause */
/* Small things that the wrapped CQs and the SRQ share. */
#ifndef DCA_VERBS_UTIL_H
#define DCA_VERBS_UTIL_H

#include "../common/util.h"

#define NS_PER_US UINT64_C(1000)

/* Unlike time_after(), it lets a span of NEVER stay so. */
static inline uint64_t later_by(uint64_t now_ns, uint64_t span_ns)
{
	return span_ns < NEVER - now_ns ? now_ns + span_ns : NEVER;
}

/*
 * The start of a range of wr_ids for @owner's requests. A failed completion says
 * nothing else of what it is for, and a caller's own wr_ids may be anything. So
 * the range lies at random, far from small numbers, addresses and small negatives.
 */
static inline uint64_t private_wr_ids(const void *owner)
{
	const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
	uint64_t bits = ((uintptr_t)owner * golden_ratio ^ monotonic_ns()) *
			golden_ratio;

	return UINT64_C(1) << 63 | bits >> 2;
}

#endif
