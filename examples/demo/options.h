/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef DEMO_OPTIONS_H
#define DEMO_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

struct options {
	uint32_t qps;
	uint32_t depth;
	uint32_t slot_size;
	uint32_t unit_size;
	uint32_t quiet;
	uint32_t burst;
	bool paged;
	bool sparse;
};

/* Exits with status 2 unless the options make sense. */
struct options parse_options(int argc, char **argv);

#endif
