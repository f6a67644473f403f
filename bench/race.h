/* SPDX-License-Identifier: BSD-2-Clause */
/* Races: contenders take short turns, so that noise falls on all alike. */
#ifndef BENCH_RACE_H
#define BENCH_RACE_H

#include "load.h"

#define MAX_RUNNERS 6

struct race {
	const char *work;
	struct load load;
	/* Ratios are to the fastest of the first @peers. */
	uint32_t peers;
	const struct contender *contenders[MAX_RUNNERS];
};

/* Each reports the time of one send for every contender. */
void race_medians(const struct race *race, uint32_t rounds);
void race_tails(const struct race *race, uint32_t rounds);
/* One thread starts the sends, and another finishes them. */
void race_relays(const struct race *race, uint32_t rounds);

#endif
