/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BENCH_MESSAGES_STALLS_H
#define BENCH_MESSAGES_STALLS_H

#include <infiniband/verbs.h>

/* Reports what stalled peers leave of the others' message rate. */
void bench_stalls(struct ibv_pd *pd, uint32_t rounds);

#endif
