/* SPDX-License-Identifier: BSD-2-Clause */
/* Choices that come from a seed, or from a fuzzer's bytes. */
#ifndef PROOF_DICE_H
#define PROOF_DICE_H

#include <stddef.h>

#include "require.h"

struct dice {
	uint64_t state;
	/* If set, these are used instead, and then zeros. */
	const uint8_t *bytes;
	const uint8_t *end;
};

static inline struct dice dice_of_bytes(const uint8_t *bytes, size_t size)
{
	return (struct dice){ .bytes = bytes, .end = bytes + size };
}

static inline bool dice_are_spent(const struct dice *dice)
{
	return dice->bytes && dice->bytes == dice->end;
}

/* A number below @limit. */
static inline uint32_t roll(struct dice *dice, uint32_t limit)
{
	uint64_t value = 0;

	if (dice->bytes) {
		for (uint32_t left = limit - 1; left && !dice_are_spent(dice);
		     left >>= 8)
			value = value << 8 | *dice->bytes++;
		return (uint32_t)(value % limit);
	}
	/* SplitMix64, in which neighbouring seeds give unrelated numbers. */
	value = dice->state += UINT64_C(0x9e3779b97f4a7c15);
	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return (uint32_t)(value >> 32) % limit;
}

static inline bool one_in(struct dice *dice, uint32_t times)
{
	return roll(dice, times) == times - 1;
}

#define pick(dice, array) ((array)[roll(dice, LENGTH(array))])

#endif
