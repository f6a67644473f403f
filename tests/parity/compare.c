// SPDX-License-Identifier: BSD-2-Clause
/*
 * Random programs give the same through libdca as on plain verbs.
 *
 * DCA_TEST_SEEDS="FIRST LAST"   chooses the programs.
 * DCA_TEST_HAZARDS="NAME..."    allows only those of hazard_names.
 * DCA_TEST_PLAIN=1              runs deep programs, both sides on plain verbs, and
 *                               prints a hash of each outcome, to compare with
 *                               another process.
 */
#include <inttypes.h>
#include <stdio.h>

#include "ends.h"
#include "parity.h"
#include "run.h"

#define MOST_TRIES 8

struct side {
	struct outcome outcome;
	uint64_t bytes_hash;
};

struct totals {
	uint32_t requests, messages, failures, refusals, refused_cqs;
};

static struct program program;
static struct side expected, got;

static int by_content(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct completion));
}

/* siw completes a read whenever its data has come, and SRD keeps no order. */
static void forget_order(struct outcome *outcome)
{
	for (uint32_t i = 0; i < program.lane_count; i++) {
		for (int stream = 0; stream < STREAMS; stream++) {
			struct record *record = &outcome->records[i][stream];

			if (program.lanes[i].type == IBV_QPT_DRIVER ||
			    (device.is_iwarp && stream == SENDS))
				qsort(record->completions, record->count,
				      sizeof(struct completion), by_content);
		}
		/* How many of these come before the close depends on timing. */
		if (program.lanes[i].fate == CLOSED)
			memset(&outcome->records[i][SENDS], 0,
			       sizeof(struct record));
	}
}

static bool run_side(struct ibv_mr *arena, bool through_libdca,
		     struct side *side)
{
	/* The program's own receive buffers come first, and hold leftovers. */
	const uint32_t first = program.buffers + program.lane_count *
							 program.receives *
							 program.buffer_size;
	uint8_t *written = (uint8_t *)arena->addr + first;

	memset(written, 0, program.used - first);
	if (!run_program(&program, arena, through_libdca, &side->outcome))
		return false;
	forget_order(&side->outcome);
	side->bytes_hash = hash_bytes(written, program.used - first);
	return true;
}

static uint64_t hash_of(const struct side *side)
{
	return side->bytes_hash ^
	       hash_bytes(side->outcome.records, sizeof(side->outcome.records));
}

static bool sides_agree(void)
{
	return hash_of(&expected) == hash_of(&got);
}

static const char *describe(const struct record *record, uint32_t index,
			    char *text, size_t size)
{
	const struct completion *completion = &record->completions[index];

	if (index >= record->count)
		return "none";
	snprintf(text, size,
		 "%#" PRIx64 " (%s, opcode %u, %u bytes, flags %#x)",
		 completion->id, ibv_wc_status_str(completion->status),
		 completion->opcode, completion->length, completion->flags);
	return text;
}

static void compare_records(uint32_t lane, enum stream stream)
{
	static const char *const names[] = { "send", "arrival", "receive" };
	const struct record *wanted = &expected.outcome.records[lane][stream];
	const struct record *found = &got.outcome.records[lane][stream];
	char texts[2][128];

	for (uint32_t i = 0; i < MOST_REQUESTS; i++) {
		if (by_content(&wanted->completions[i], &found->completions[i]))
			fail_program(&program, "lane %u, %s %u: %s, not %s",
				     lane, names[stream], i,
				     describe(found, i, texts[0],
					      sizeof(texts[0])),
				     describe(wanted, i, texts[1],
					      sizeof(texts[1])));
	}
}

static void compare_program(struct ibv_mr *arena, bool through_libdca,
			    struct totals *totals)
{
	for (int tries = 1;; tries++) {
		expect(run_side(arena, false, &expected));
		if (!run_side(arena, through_libdca, &got)) {
			totals->refused_cqs++;
			return;
		}
		if (sides_agree() ||
		    !(got.outcome.close_may_lose ||
		      expected.outcome.close_may_lose) ||
		    tries == MOST_TRIES)
			break;
	}
	for (uint32_t i = 0; i < program.lane_count; i++) {
		const struct lane *lane = &program.lanes[i];

		for (int stream = 0; stream < STREAMS; stream++)
			compare_records(i, (enum stream)stream);
		totals->requests += lane->count;
		totals->messages += lane->message_count;
		totals->failures += fails(lane) ? lane->count - lane->good : 0;
	}
	if (!sides_agree())
		fail_program(&program, "what was written or read differs");
	totals->refusals += got.outcome.refusals;
}

static uint32_t allowed_hazards(void)
{
	const char *names = getenv("DCA_TEST_HAZARDS");
	uint32_t allowed = 0;

	for (int i = 0; i < HAZARDS; i++) {
		if (!names || strstr(names, hazard_names[i]))
			allowed |= 1U << i;
	}
	return allowed;
}

static struct ibv_mr *open_arena(void)
{
	struct ibv_mr *arena = open_region(ARENA_SIZE);
	struct dice dice = dice_from(0);

	for (uint32_t i = 0; i < SOURCES_SIZE; i++)
		((uint8_t *)arena->addr)[i] =
			(uint8_t)((roll(&dice, 256) & ~LANE_MARK) |
				  (i / SOURCE_SIZE + 1));
	return arena;
}

void compare_random_programs(uint32_t first, uint32_t last)
{
	const char *seeds = getenv("DCA_TEST_SEEDS");
	const bool is_plain = getenv("DCA_TEST_PLAIN");
	struct ibv_mr *arena = open_arena();
	struct totals totals = { 0 };
	char *rest;

	if (seeds) {
		first = (uint32_t)strtoul(seeds, &rest, 10);
		last = *rest ? (uint32_t)strtoul(rest, NULL, 10) : first;
	}
	for (uint32_t seed = first; seed <= last; seed++) {
		generate_program(seed, allowed_hazards(), is_plain, &program);
		compare_program(arena, !is_plain, &totals);
		if (is_plain)
			printf("%s, seed %u: %016" PRIx64 "\n", device.name,
			       seed, hash_of(&got));
	}
	printf("%s: %u random programs agree: %u requests, %u of them failures; %u messages; %u refusals. %u more had a CQ refused\n",
	       device.name, last - first + 1 - totals.refused_cqs,
	       totals.requests, totals.failures, totals.messages,
	       totals.refusals, totals.refused_cqs);
	fflush(stdout);
	close_region(arena);
}
