// SPDX-License-Identifier: BSD-2-Clause
/* Random programs give the same on the post and poll layer as on plain verbs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "program.h"

#define SEEDS 100

static struct program program;
static struct outcome plain, layered;
static uint8_t plain_bytes[ARENA_SIZE];

/* Keeps the fields that verbs defines for such a completion. */
static void describe(const struct ibv_wc *wc, char *text, size_t size)
{
	bool has_length = wc->opcode & IBV_WC_RECV ||
			  wc->opcode == IBV_WC_RDMA_READ;

	if (wc->status)
		snprintf(text, size, "%#llx %s", (unsigned long long)wc->wr_id,
			 ibv_wc_status_str(wc->status));
	else
		snprintf(text, size,
			 "%#llx opcode %d, %u bytes, flags %#x, %#x",
			 (unsigned long long)wc->wr_id, wc->opcode,
			 has_length ? wc->byte_len : 0, wc->wc_flags,
			 wc->wc_flags & IBV_WC_WITH_IMM ? wc->imm_data : 0);
}

/* Returns how many are failures. */
static uint32_t assert_same(const struct record *expected,
			    const struct record *got, uint32_t seed)
{
	uint32_t failures = 0;

	for (uint32_t i = 0; i < expected->count && i < got->count; i++) {
		char wanted[128], found[128];

		describe(&expected->completions[i], wanted, sizeof(wanted));
		describe(&got->completions[i], found, sizeof(found));
		if (strcmp(wanted, found) != 0)
			ck_abort_msg("seed %u, completion %u: %s, not %s", seed,
				     i, found, wanted);
		failures += got->completions[i].status != IBV_WC_SUCCESS;
	}
	if (got->count != expected->count)
		ck_abort_msg("seed %u: %u completions, not %u", seed,
			     got->count, expected->count);
	return failures;
}

static int by_id(const void *left, const void *right)
{
	const struct ibv_wc *a = left, *b = right;

	return (a->wr_id > b->wr_id) - (a->wr_id < b->wr_id);
}

/* siw completes a read whenever its data has come, whatever was posted since. */
static void forget_send_order(struct outcome *outcome)
{
	for (uint32_t i = 0; i < program.lane_count; i++)
		qsort(outcome->sends[i].completions, outcome->sends[i].count,
		      sizeof(struct ibv_wc), by_id);
}

static void run_both_ways(struct ibv_mr *arena, uint32_t seed)
{
	uint8_t *written = (uint8_t *)arena->addr + SOURCE_SIZE;
	const size_t length = program.used - SOURCE_SIZE;

	memset(written, 0, length);
	run_program(&program, arena, false, &plain);
	memcpy(plain_bytes, written, length);
	memset(written, 0, length);
	run_program(&program, arena, true, &layered);
	if (memcmp(plain_bytes, written, length) != 0)
		ck_abort_msg("seed %u: the bytes differ", seed);
	if (is_iwarp()) {
		forget_send_order(&plain);
		forget_send_order(&layered);
	}
}

/* Set DCA_TEST_SEEDS to "FIRST LAST" to try others. */
START_TEST(random_programs_agree_with_plain_verbs)
{
	const char *chosen = getenv("DCA_TEST_SEEDS");
	uint32_t first = 1, last = SEEDS, requests = 0, completions = 0;
	uint32_t failures = 0, partial_posts = 0;
	struct ibv_mr *arena =
		ibv_reg_mr(net.pd, net.sink_bytes, ARENA_SIZE,
			   IBV_ACCESS_LOCAL_WRITE | READ_WRITE |
				   (is_iwarp() ? 0 :
						 IBV_ACCESS_REMOTE_ATOMIC |
							 IBV_ACCESS_MW_BIND));

	ck_assert_ptr_nonnull(arena);
	if (chosen) {
		char *rest;

		first = strtoul(chosen, &rest, 10);
		last = strtoul(rest, NULL, 10);
	}
	fill(arena->addr, SOURCE_SIZE, 1);
	for (uint32_t seed = first; seed <= last; seed++) {
		generate_program(seed, is_iwarp(), &program);
		run_both_ways(arena, seed);
		for (uint32_t i = 0; i < program.lane_count; i++) {
			const struct lane *lane = &program.lanes[i];
			uint32_t failed = assert_same(&plain.sends[i],
						      &layered.sends[i], seed);

			ck_assert_uint_eq(failed, lane->count - lane->good);
			assert_same(&plain.receives[i], &layered.receives[i],
				    seed);
			failures += failed;
			requests += lane->count;
			completions +=
				plain.sends[i].count + plain.receives[i].count;
		}
		partial_posts += layered.partial_posts;
	}
	printf("%u random programs agree: %u requests, %u completions, %u of them failures; %u partial posts\n",
	       last - first + 1, requests, completions, failures,
	       partial_posts);
	assert_ok(ibv_dereg_mr(arena));
}
END_TEST

void add_comparison_tests(TCase *tests)
{
	tcase_add_test(tests, random_programs_agree_with_plain_verbs);
}
