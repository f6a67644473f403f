/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef PROOF_FUZZ_TARGET_H
#define PROOF_FUZZ_TARGET_H

#include "dice.h"
#include "rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

/* Most often a value at which arithmetic or a limit changes. */
static inline uint32_t awkward_word(struct dice *dice)
{
	switch (roll(dice, 4)) {
	case 0:
		return roll(dice, 256);
	case 1:
		return (1U << roll(dice, 32)) + roll(dice, 3) - 1;
	case 2:
		return UINT32_MAX - roll(dice, 2) * (uint32_t)(PAGE - 1);
	default:
		return roll(dice, UINT32_MAX);
	}
}

#endif
