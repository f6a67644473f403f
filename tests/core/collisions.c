// SPDX-License-Identifier: BSD-2-Clause
/* Destinations whose GIDs have one digest. Making them takes the pool's own seed. */
#include "../../src/core/pool/pool.h"

#include "fixture.h"

enum {
	TWINS = 3
};

static void make_gid(uint64_t first_half, uint8_t *gid)
{
	uint64_t halves[2] = { first_half,
			       digest_step(pool->heap.dests.seed, first_half) };

	memcpy(gid, halves, sizeof(halves));
}

/* Each of them is the first to go in one run. */
TEST_EACH(destinations_with_one_digest_stay_apart, TWINS)
{
	struct dca_dest_info dest = { .struct_size = sizeof(dest) };
	uint8_t gids[TWINS][DCA_GID_SIZE];

	open_pool();
	for (uint32_t i = 0; i < TWINS; i++) {
		make_gid(i + 1, gids[i]);
		expect_eq(dca_pool_query_dest(pool, gids[i], &dest), -ENOENT);
		expect_ok(dca_qp_set_dest(new_qp(), gids[i]));
	}
	for (uint32_t i = 1; i < TWINS; i++)
		expect_eq(dest_at(&pool->heap.dests, i)->digest,
			  dest_at(&pool->heap.dests, 0)->digest);

	for (uint32_t gone = 0; gone < TWINS; gone++) {
		uint32_t which = ((uint32_t)_i + gone) % TWINS;

		for (uint32_t i = gone; i < TWINS; i++) {
			uint32_t left = ((uint32_t)_i + i) % TWINS;

			expect_ok(dca_pool_query_dest(pool, gids[left], &dest));
			expect_eq(dest.index, left);
		}
		expect_ok(dca_qp_set_dest(nth_qp(which), NULL));
		expect_eq(dca_pool_query_dest(pool, gids[which], &dest),
			  -ENOENT);
	}
	expect_eq(stats().dests, 0);
}
