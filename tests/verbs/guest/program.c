// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "program.h"

#define LONGEST (70 * 1024)
#define PATH_MTU 1024
#define COUNTERS 4
#define NO_WINDOW UINT32_MAX

/* UD takes the first two, and UC the first four. */
static const enum ibv_wr_opcode opcodes[] = {
	IBV_WR_SEND,
	IBV_WR_SEND_WITH_IMM,
	IBV_WR_RDMA_WRITE,
	IBV_WR_RDMA_WRITE_WITH_IMM,
	IBV_WR_RDMA_READ,
	IBV_WR_ATOMIC_FETCH_AND_ADD,
	IBV_WR_ATOMIC_CMP_AND_SWP,
	IBV_WR_SEND_WITH_INV,
	IBV_WR_BIND_MW,
};

/* What the requests of one lane share while they are made. */
struct draft {
	struct program *program;
	struct lane *lane;
	uint32_t target, counters, bound;
	bool iwarp;
};

static uint32_t below(uint32_t limit)
{
	return (uint32_t)((uint64_t)random() * limit >> 31);
}

static uint64_t any_bits(void)
{
	return (uint64_t)random() << 33 ^ (uint64_t)random() << 16 ^
	       (uint64_t)random();
}

static uint32_t allot(struct program *program, uint32_t length)
{
	uint32_t offset = program->used;

	program->used += (length + 15) & ~7U;
	assert_ok(program->used > ARENA_SIZE);
	return offset;
}

bool takes_receive(const struct request *request)
{
	return request->opcode == IBV_WR_SEND ||
	       request->opcode == IBV_WR_SEND_WITH_IMM ||
	       request->opcode == IBV_WR_SEND_WITH_INV ||
	       request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static enum ibv_wr_opcode pick_opcode(const struct draft *draft)
{
	if (draft->iwarp)
		return opcodes[2 * below(3)];
	if (draft->lane->type == IBV_QPT_UD)
		return opcodes[below(2)];
	if (draft->lane->type == IBV_QPT_UC)
		return opcodes[below(4)];
	return opcodes[below(sizeof(opcodes) / sizeof(*opcodes))];
}

static void gather(struct draft *draft, struct request *request)
{
	uint32_t most = below(40) ? 8U << below(10) : LONGEST;

	/* These drop what the receiver has no time for. */
	if (draft->lane->type != IBV_QPT_RC && most > PATH_MTU)
		most = PATH_MTU;
	request->carriage = (enum carriage)below(3);
	request->part_count = below(12) ? 1 + (int)below(MOST_PARTS) : 0;
	for (int i = 0; i < request->part_count; i++) {
		struct part *part = &request->parts[i];

		part->length = 1 + below(most / (uint32_t)request->part_count);
		part->offset = below(SOURCE_SIZE - part->length);
		request->length += part->length;
	}
}

static void land(struct draft *draft, struct request *request, uint32_t length)
{
	request->length = length;
	request->part_count = 1;
	request->parts[0] =
		(struct part){ allot(draft->program, length), length };
}

static void fill_request(struct draft *draft, uint32_t index,
			 enum ibv_wr_opcode opcode)
{
	struct request *request = &draft->lane->requests[index];

	*request = (struct request){
		.wr_id = any_bits(),
		.operand = any_bits(),
		.opcode = opcode,
		.flags = below(3) ? 0 : IBV_SEND_SIGNALED,
		.window = index,
		.ends_chain = !below(4) || index % MOST_CHAIN == MOST_CHAIN - 1,
	};
	switch (opcode) {
	case IBV_WR_RDMA_READ:
		land(draft, request, 1 + below(8U << below(10)));
		request->remote = below(SOURCE_SIZE - request->length);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		land(draft, request, sizeof(uint64_t));
		request->remote = draft->counters + 8 * below(COUNTERS);
		break;
	case IBV_WR_BIND_MW:
		/* Each window is invalidated once at most: twice crashes rxe. */
		if (draft->bound != NO_WINDOW) {
			request->opcode = IBV_WR_LOCAL_INV;
			request->window = draft->bound;
		}
		draft->bound = draft->bound == NO_WINDOW ? index : NO_WINDOW;
		break;
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		/* Writes overlap, so their order shows in the bytes. */
		gather(draft, request);
		request->remote = draft->target + below(4096);
		break;
	default:
		gather(draft, request);
		request->remote =
			allot(draft->program, GRH_SIZE + request->length);
	}
	/* On siw later requests overtake a read, and a fence can kill the QP. */
	if (draft->iwarp && opcode == IBV_WR_RDMA_READ)
		request->flags |= IBV_SEND_SIGNALED;
	if (draft->lane->type == IBV_QPT_RC && !below(10) && !draft->iwarp)
		request->flags |= IBV_SEND_FENCE;
}

/* All before the fault must be seen to end, or a flush could overtake them. */
static void plant_fault(struct draft *draft)
{
	struct lane *lane = draft->lane;
	struct request *last_good, *failing;

	lane->good = 1 + below(lane->count - 1);
	last_good = &lane->requests[lane->good - 1];
	failing = last_good + 1;
	/* Windows that are bound ahead of the failure would depend on timing. */
	for (uint32_t i = lane->good + 1; i < lane->count; i++) {
		if (lane->requests[i].opcode == IBV_WR_BIND_MW ||
		    lane->requests[i].opcode == IBV_WR_LOCAL_INV)
			fill_request(draft, i, IBV_WR_SEND);
	}
	do
		fill_request(draft, lane->good,
			     lane->fault == FAULT_KILLED ? IBV_WR_SEND :
							   IBV_WR_RDMA_WRITE);
	while (!failing->length);
	last_good->flags |= IBV_SEND_SIGNALED;
}

static void generate_lane(struct program *program, struct lane *lane,
			  bool iwarp)
{
	static const enum ibv_qp_type types[] = {
		IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_RC,
		IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD,
	};
	struct draft draft = { .program = program,
			       .lane = lane,
			       .bound = NO_WINDOW,
			       .iwarp = iwarp };

	draft.target = allot(program, 4096 + LONGEST);
	draft.counters = allot(program, 8 * COUNTERS);
	lane->type = types[below(iwarp ? 1 : sizeof(types) / sizeof(*types))];
	lane->count = lane->good = 8 + below(MOST_REQUESTS - 7);
	/* siw claims sq_sig_all for every QP, so the layer cannot know of it. */
	lane->sq_sig_all = !below(4) && !iwarp;
	lane->real_depth = (2U << below(3)) - 1;
	lane->depth = below(3) ? 512 : 1 + below(16);
	lane->signal_every = below(2) ? 0 : 1 + below(9);
	for (uint32_t i = 0; i < lane->count; i++)
		fill_request(&draft, i, pick_opcode(&draft));
	if (lane->type == IBV_QPT_RC && !iwarp && below(2)) {
		lane->fault = below(2) ? FAULT_BAD_KEY : FAULT_KILLED;
		plant_fault(&draft);
	}
	/* Only a completion tells a program that its requests are over. */
	lane->requests[lane->count - 1].flags |= IBV_SEND_SIGNALED;
	lane->requests[lane->count - 1].ends_chain = true;
}

void generate_program(uint32_t seed, bool iwarp, struct program *program)
{
	srandom(seed);
	*program = (struct program){ .seed = seed, .used = SOURCE_SIZE };
	program->lane_count = 1 + below(MOST_LANES);
	program->shares_cq = below(2);
	program->uses_channel = below(2);
	program->max_sends = below(3) ? 0 : 1 + below(8);
	for (uint32_t i = 0; i < program->lane_count; i++)
		generate_lane(program, &program->lanes[i], iwarp);
}
