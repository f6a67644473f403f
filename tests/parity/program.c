// SPDX-License-Identifier: BSD-2-Clause
/* A random program's shape: its lanes, their fates, its receives and its CQs. */
#include <sys/param.h>

#include "draft.h"

#define DEEP 512

const char *const hazard_names[HAZARDS] = {
	[FAILURES] = "failures",
	[STALLS] = "stalls",
	[NAPS] = "naps",
	[TIGHT_CQS] = "tight",
	[CLOSES] = "closes",
	[CANCELS] = "cancels",
	[RESERVES] = "reserves",
	[SHORTAGE] = "shortage",
	[SIG_ALL] = "sig_all",
	[SHALLOW] = "shallow",
	[SETTINGS] = "settings",
	[SHARED_RECEIVES] = "srq",
	[PRIVATE_RECEIVES] = "private",
	[ELASTIC] = "elastic",
	[FIT] = "fit",
	[MID_MESSAGE] = "mid_message",
};

static void choose_receiving(struct draft *draft)
{
	struct program *program = draft->program;
	const bool retries = !device.is_iwarp && !device.is_srd;

	if (risks(draft, PRIVATE_RECEIVES, 1))
		program->receiving = RECEIVE_PRIVATE;
	if (risks(draft, SHARED_RECEIVES, program->receiving ? 2 : 1) &&
	    device.has_srq)
		program->receiving = RECEIVE_SHARED;
	/* Each lane's peer may take one receive to its grave. */
	program->receives = MOST_LANES + 1 + below(draft, 40);
	program->buffer_size = 2 * PATH_MTU << below(draft, 3);
	program->buffers =
		allot(draft, program->lane_count * program->receives *
				     program->buffer_size);
	program->floods = one_in(draft, 3) && retries;
	if (risks(draft, ELASTIC, 1) && retries && program->receiving) {
		program->floods = true;
		program->receives_at_rest = 1 + below(draft, 4);
	}
	program->leaves_receives_default = one_in(draft, 3);
	program->rests = one_in(draft, 4);
}

static enum ibv_qp_type pick_type(struct draft *draft)
{
	const struct program *program = draft->program;

	if (device.is_srd)
		return one_in(draft, 3) ? IBV_QPT_UD : IBV_QPT_DRIVER;
	if (device.is_iwarp || program->floods || !one_in(draft, 3))
		return IBV_QPT_RC;
	return one_in(draft, 2) && device.has_uc &&
			       program->receiving != RECEIVE_SHARED ?
		       IBV_QPT_UC :
		       IBV_QPT_UD;
}

static enum fate pick_fate(struct draft *draft, const struct lane *lane)
{
	if (lane->type != IBV_QPT_RC)
		return COMPLETES;
	if (risks(draft, CLOSES, 3))
		return CLOSED;
	/* There any of the others ends the connection, at a time of its own. */
	if (device.is_iwarp)
		return COMPLETES;
	if (risks(draft, STALLS, 2))
		return one_in(draft, 3) ? ABANDONED : STALLED;
	if (risks(draft, FAILURES, 2))
		return (enum fate)(BAD_KEY +
				   below(draft, 2 + device.has_exact_timers));
	return COMPLETES;
}

static void generate_messages(struct draft *draft, struct lane *lane)
{
	const struct program *program = draft->program;
	const uint32_t longest =
		lane->type == IBV_QPT_RC ? program->buffer_size : PATH_MTU;

	lane->message_count =
		one_in(draft, 4) ? 0 : 1 + below(draft, USUAL_REQUESTS);
	for (uint32_t i = 0; i < lane->message_count; i++) {
		struct message *message = &lane->messages[i];
		const uint32_t most = longest >> below(draft, 8);

		message->text.length = one_in(draft, 8) ? most :
							  below(draft, most);
		message->text.offset =
			lane->source + below(draft, SOURCE_SIZE - longest);
		if (one_in(draft, 4) && !device.is_iwarp)
			message->immediate = 1 + below(draft, INT32_MAX);
		/* What a program holds is not the library's to make up for. */
		message->is_held = one_in(draft, 8) &&
				   !has_hazard(program, SHORTAGE);
	}
	lane->peers_rnr_retry = (uint8_t)below(draft, RETRY_FOR_EVER + 1);
	if (program->floods)
		lane->peers_rnr_retry = RETRY_FOR_EVER;
}

static void generate_lane(struct draft *draft, struct lane *lane)
{
	lane->type = pick_type(draft);
	lane->fate = pick_fate(draft, lane);
	lane->sq_sig_all = risks(draft, SIG_ALL, 2);
	lane->inline_size = one_in(draft, 2) ? 0 : 64;
	lane->closes_early = risks(draft, CLOSES, 2);
	lane->peer_dies_midway = risks(draft, MID_MESSAGE, 2) &&
				 lane->type == IBV_QPT_RC && !device.is_iwarp &&
				 lane->fate == COMPLETES;
	lane->real_depth = USUAL_REQUESTS;
	if (!one_in(draft, 4) && has_hazard(draft->program, SHALLOW)) {
		lane->real_depth = 1 + below(draft, 8);
		lane->depth = one_in(draft, 3) ? below(draft, 17) : DEEP;
	}
	/* A queue of 1 has no room for the trial that would show sq_sig_all. */
	lane->passes_created = risks(draft, SETTINGS, 2) ||
			       (lane->real_depth == 1 &&
				(lane->sq_sig_all || device.hides_depth));
	if (risks(draft, SETTINGS, 2))
		lane->signal_every = 1 + below(draft, 9);
	generate_requests(draft, lane);
	generate_messages(draft, lane);
}

/* Counts what can be on each CQ at once, if nothing is polled. */
static void size_cqs(struct program *program, bool as_if_all_signaled)
{
	bool has_srq[MOST_CQS] = { 0 };

	memset(program->cq_sizes, 0, sizeof(program->cq_sizes));
	for (const struct lane *lane = program->lanes;
	     lane < program->lanes + program->lane_count; lane++) {
		/* To close, plain verbs signal the last request and wait. */
		const uint32_t signals = completions_due(lane, lane->count) +
					 (lane->fate == CLOSED);

		/* A QP that could never signal would in the end be full for good. */
		program->cq_sizes[lane->send_cq] +=
			as_if_all_signaled ? lane->count : MAX(signals, 1);
		if (!has_srq[lane->receive_cq])
			program->cq_sizes[lane->receive_cq] +=
				program->receives;
		has_srq[lane->receive_cq] = program->receiving ==
					    RECEIVE_SHARED;
	}
}

static void assign_cqs(struct draft *draft)
{
	struct program *program = draft->program;
	const uint32_t directions = 1 + below(draft, 2);
	const bool one_for_each = one_in(draft, 4);

	for (uint32_t i = 0; i < program->lane_count; i++) {
		struct lane *lane = &program->lanes[i];

		lane->send_cq = one_for_each ? i * directions : 0;
		lane->receive_cq = lane->send_cq + directions - 1;
		program->cq_count = lane->receive_cq + 1;
	}
	for (uint32_t i = 0; i < program->cq_count; i++)
		program->cq_sizes[i] = ROOMY_CQ;
	if (has_hazard(program, TIGHT_CQS) || has_hazard(program, STALLS))
		size_cqs(program, !has_hazard(program, TIGHT_CQS));
	/* A limit that the caller sets is one that a waiting QP may reach. */
	else if (risks(draft, SETTINGS, 2) && !has_hazard(program, FAILURES))
		program->max_sends = 1 + below(draft, 8);
}

static void choose_pool(struct draft *draft)
{
	struct program *program = draft->program;
	const uint64_t queues = program->receiving == RECEIVE_PRIVATE ?
					program->lane_count :
					program->receiving == RECEIVE_SHARED;
	/* Receives may have half, and the rest must hold a few long copies. */
	const uint64_t room = LEAST_ROOM + 2 * queues * program->receives *
						   program->buffer_size;

	if (risks(draft, SETTINGS, 2))
		program->pool_flags = one_in(draft, 2) ? DCA_POOL_WORKER :
							 DCA_POOL_NO_THREAD;
	if (!has_hazard(program, SHORTAGE))
		return;
	if (one_in(draft, 2))
		program->cap = room;
	else
		program->memory_room = room;
	/* A default of 256 receives would take more than is left to it here. */
	program->leaves_receives_default = false;
}

void generate_program(uint32_t seed, uint32_t allowed, bool is_deep,
		      struct program *program)
{
	struct draft draft = { program, dice_from(seed) };
	const bool takes_all = __builtin_popcount(allowed) < HAZARDS / 2;

	memset(program, 0, sizeof(*program));
	program->seed = seed;
	program->depth = is_deep ? MOST_REQUESTS : USUAL_REQUESTS;
	program->used = SOURCES_SIZE;
	program->hazards =
		(below(&draft, 1U << HAZARDS) | (takes_all ? ~0U : 0)) &
		allowed;
	program->lane_count = 1 + below(&draft, MOST_LANES);
	program->uses_channel = one_in(&draft, 2);
	choose_receiving(&draft);
	for (uint32_t i = 0; i < program->lane_count; i++) {
		program->lanes[i].source = i * SOURCE_SIZE;
		generate_lane(&draft, &program->lanes[i]);
	}
	assign_cqs(&draft);
	choose_pool(&draft);
}
