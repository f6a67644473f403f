// SPDX-License-Identifier: BSD-2-Clause
/* How what a random program saw is written down, and how its failure is told. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "running.h"

struct completion *keep(struct record *record, const struct ibv_wc *wc)
{
	struct completion *kept = &record->completions[record->count];

	insist(record->count++ < MOST_REQUESTS, "completions come twice");
	*kept = (struct completion){ .id = wc->wr_id, .status = wc->status };
	if (wc->status)
		return kept;
	kept->opcode = wc->opcode;
	if (wc->opcode & IBV_WC_RECV || wc->opcode == IBV_WC_RDMA_READ)
		kept->length = wc->byte_len;
	kept->flags = wc->wc_flags & ~(unsigned int)IBV_WC_IP_CSUM_OK;
	if (wc->wc_flags & IBV_WC_WITH_IMM)
		kept->immediate = wc->imm_data;
	return kept;
}

static void print_lane(const struct runner *runner)
{
	static const char *const fates[] = { "completes", "bad key",
					     "killed",	  "peer dies",
					     "stalled",	  "abandoned",
					     "closed" };
	const struct lane *lane = runner->lane;
	const struct record *records = runner->records;
	struct dca_verbs_qp_stats stats = { .struct_size = sizeof(stats) };

	if (runner->near.wrapped && !run.is_wedged)
		dca_verbs_qp_query(runner->near.wrapped, &stats);
	printf("  lane %u, %s%s%s: QP type %d, queue of %u, depth %u, sq_sig_all %d, created %d, CQs %u and %u\n",
	       runner->index, fates[lane->fate],
	       runner->is_done ? ", done" : "",
	       runner->is_refused ? ", waits for its turn" : "", lane->type,
	       lane->real_depth, lane->depth, lane->sq_sig_all,
	       lane->passes_created, lane->send_cq, lane->receive_cq);
	printf("    %u of %u posted, %u good, %d in flight, %d held, %d bytes of the pool; %u of %u completions; %u of %u arrivals; of %u messages %u sent, %u acknowledged, %u received\n",
	       runner->posted, lane->count, lane->good, (int)stats.in_flight,
	       (int)stats.held, (int)stats.pool_bytes, records[SENDS].count,
	       completions_due(lane, lane->count), records[ARRIVALS].count,
	       receives_due(lane, runner->awaited), lane->message_count,
	       runner->sent, runner->acknowledged, records[RECEIVES].count);
}

static void print_run(void)
{
	const struct program *program = run.program;

	printf("%s, seed %u: %u receives of kind %d, floods %d, pool flags %#x, cap %d, room %d; CQs of",
	       device.name, program->seed, program->receives,
	       program->receiving, program->floods,
	       (unsigned int)program->pool_flags, (int)program->cap,
	       (int)program->memory_room);
	for (uint32_t i = 0; i < program->cq_count; i++)
		printf(" %u", program->cq_sizes[i]);
	printf("\n%.*s\n", (int)strcspn(warnings, "\n"), warnings);
	for_each_runner(runner) {
		if (runner->lane)
			print_lane(runner);
	}
	if (pool && !run.is_wedged && getenv("DCA_TEST_DUMP"))
		dca_pool_dump(pool, DCA_DUMP_TEXT, stdout);
	fflush(stdout);
}

void fail_program(const struct program *program, const char *format, ...)
{
	char what[512], hazards[256] = "";
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(what, sizeof(what), format, arguments);
	va_end(arguments);
	for (int i = 0; i < HAZARDS; i++) {
		if (has_hazard(program, (enum hazard)i))
			snprintf(hazards + strlen(hazards),
				 sizeof(hazards) - strlen(hazards), " %s",
				 hazard_names[i]);
	}
	print_run();
	ck_abort_msg("%s, seed %u, %s: %s. Hazards:%s", device.name,
		     program->seed,
		     run.through_libdca ? "libdca" : "plain verbs", what,
		     hazards);
	abort();
}

uint64_t hash_bytes(const void *bytes, size_t length)
{
	uint64_t hash = length, word;

	for (size_t at = 0; at < length; at += sizeof(word)) {
		word = 0;
		memcpy(&word, (const uint8_t *)bytes + at,
		       MIN(sizeof(word), length - at));
		hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
		hash ^= hash >> 29;
	}
	return hash;
}
