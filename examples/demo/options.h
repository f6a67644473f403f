/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef DEMO_OPTIONS_H
#define DEMO_OPTIONS_H

#include <stdint.h>

/* The most messages that a connection sends in one step. */
#define LONGEST_CHAIN 3U
#define LONGEST_MESSAGE (64U << 10)

struct options {
	uint32_t connections;
	uint32_t depth;
	uint32_t size;
	uint32_t burst;
	uint32_t quiet;
	uint32_t step_ms;
};

/* Exits with status 2 unless the options make sense. */
struct options parse_options(int argc, char **argv);

#endif
