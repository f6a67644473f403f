// SPDX-License-Identifier: BSD-2-Clause
/* Sequences of calls and failures, checked against the reference. */
#include "reference.h"
#include "target.h"

#define MAX_STEPS 1000

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
	struct dice dice = dice_of_bytes(bytes, count);

	trace_deaths();
	trace_restart();
	run_episode(&dice, MAX_STEPS, one_in(&dice, 2));
	return 0;
}
