/* SPDX-License-Identifier: BSD-2-Clause */
/* What the two halves of the generator share. */
#ifndef TESTS_PARITY_DRAFT_H
#define TESTS_PARITY_DRAFT_H

#include "program.h"

/* What a short pool has for sends. */
#define LEAST_ROOM (1024U * 1024)

struct draft {
	struct program *program;
	struct dice dice;
};

static inline uint32_t below(struct draft *draft, uint32_t limit)
{
	return roll(&draft->dice, limit);
}

static inline bool one_in(struct draft *draft, uint32_t cases)
{
	return !below(draft, cases);
}

/* True once in so many @cases, if the program has that hazard. */
static inline bool risks(struct draft *draft, enum hazard hazard,
			 uint32_t cases)
{
	return one_in(draft, cases) && has_hazard(draft->program, hazard);
}

/* Gives the offset of so many bytes of the arena. */
static inline uint32_t allot(struct draft *draft, uint32_t length)
{
	const uint32_t offset = draft->program->used;

	draft->program->used += (length + 15) & ~7U;
	expect_le(draft->program->used, ARENA_SIZE);
	return offset;
}

/* requests.c. Fills in a lane that has its type and its fate. */
void generate_requests(struct draft *draft, struct lane *lane);

#endif
