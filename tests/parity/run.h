/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a random program, on plain verbs or through libdca. */
#ifndef TESTS_PARITY_RUN_H
#define TESTS_PARITY_RUN_H

#include "program.h"

/* The fields that verbs defines for a completion, and no others. */
struct completion {
	uint64_t id; /* a send's wr_id, or a hash of the bytes received */
	uint32_t status, opcode, length, flags, immediate, zero;
};

struct record {
	struct completion completions[MOST_REQUESTS];
	uint32_t count;
};

enum stream {
	SENDS, /* the near end's completions of its requests */
	ARRIVALS, /* the far end's receives of those */
	RECEIVES, /* the near end's receives */
	STREAMS
};

struct outcome {
	struct record records[MOST_LANES][STREAMS];
	uint32_t refusals; /* posts and reserves that had to be tried again */
	/* A close was not bound to deliver, so a loss counts only if it recurs. */
	bool close_may_lose;
};

/* False if libdca refuses a tight CQ that the device cannot resize. */
bool run_program(const struct program *program, struct ibv_mr *arena,
		 bool through_libdca, struct outcome *outcome);
uint64_t hash_bytes(const void *bytes, size_t length);
/* Fails the test, and says which program it was and how to run it again. */
__attribute__((format(printf, 2, 3), noreturn)) void
fail_program(const struct program *program, const char *format, ...);

#endif
