/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What footprint.c needs of a transport. Each is linked into a program of its
 * own, so that none is charged for another's libraries.
 */
#ifndef BENCH_GUEST_FOOTPRINT_H
#define BENCH_GUEST_FOOTPRINT_H

#include <stdbool.h>
#include <stdint.h>

#include "../../examples/verbs/must.h"

#define MESSAGE_SIZE 4096U
#define LONGEST_BURST 16U

/* Connects them in pairs, or to peers that echo. */
void open_endpoints(uint32_t count);
/* Copies up to @length bytes, and returns how many it took. */
uint32_t try_send(uint32_t endpoint, const void *bytes, uint32_t length);
/* Does what is due, and returns how many bytes it received. */
uint64_t progress(void);

#endif
