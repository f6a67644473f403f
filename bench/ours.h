/* SPDX-License-Identifier: BSD-2-Clause */
/* libdca as a contender, on a backend whose registrations cost nothing. */
#ifndef BENCH_OURS_H
#define BENCH_OURS_H

#include <libdca/dca.h>

#include "load.h"

/* On a single-threaded pool. */
extern const struct contender ours_single, ours_batch, ours_tokens,
	ours_token_batches, ours_sparse_single, ours_leases_single;
/* On a thread-safe pool. */
extern const struct contender ours_safe, ours_dest, ours_two_rings, ours_placed,
	ours_token_batches_safe, ours_sparse_safe, ours_sparse_dest,
	ours_leases_safe;

struct dca_pool *ours_open_pool(uint64_t unit_size, uint64_t flags);
void ours_close_pool(void *pool);
struct dca_qp *ours_open_qp(struct dca_pool *pool, uint32_t slot_size,
			    uint32_t flags);
struct dca_pool_stats ours_stats(struct dca_pool *pool);

#endif
