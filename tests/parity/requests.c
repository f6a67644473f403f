// SPDX-License-Identifier: BSD-2-Clause
/* The random requests of one lane. */
#include "draft.h"

#define LONGEST (70U * 1024)
/* Stalled peers leave a short pool in pieces, so a message is a fortieth of it. */
#define LONGEST_IN_SHORTAGE (LEAST_ROOM / 40)
#define WRITTEN_SPAN 4096
#define COUNTERS 4
#define NO_WINDOW UINT32_MAX
/* A close waits for a second at most, so a lane that closes is kept short. */
#define MOST_BEFORE_CLOSE 24

/* Datagrams take the first two, UC the first four, and windows the last two. */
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
struct plan {
	struct draft *draft;
	struct lane *lane;
	uint32_t target, counters, bound;
	uint32_t signal_one_in;
	bool is_greedy; /* its copies would more than fill a short pool */
};

static uint64_t any_bits(struct draft *draft)
{
	const uint64_t high = below(draft, 1U << 22);
	const uint64_t middle = below(draft, 1U << 21);

	return high << 42 | middle << 21 | below(draft, 1U << 21);
}

static enum ibv_wr_opcode pick_opcode(const struct plan *plan, uint32_t index)
{
	const struct lane *lane = plan->lane;
	uint32_t choices = COUNT_OF(opcodes);

	if (device.is_iwarp)
		return opcodes[2 * below(plan->draft, 3)];
	if (is_datagram(lane))
		choices = 2;
	else if (lane->type == IBV_QPT_UC || plan->is_greedy)
		choices = 4;
	/* Whether a window is bound ahead of a stalled send depends on timing. */
	else if (!device.has_windows || index >= lane->good ||
		 lane->fate == CLOSED)
		choices -= 2;
	return opcodes[below(plan->draft, choices)];
}

static void gather(const struct plan *plan, struct request *request)
{
	struct draft *draft = plan->draft;
	uint32_t most = 8U << below(draft, 10);

	if ((one_in(draft, 40) || plan->is_greedy) &&
	    plan->lane->fate != CLOSED)
		most = has_hazard(draft->program, SHORTAGE) ?
			       LONGEST_IN_SHORTAGE :
			       LONGEST;
	/* These drop what the receiver has no time for. */
	if (plan->lane->type != IBV_QPT_RC && most > PATH_MTU)
		most = PATH_MTU;
	request->part_count =
		one_in(draft, 12) ? 0 : 1 + (int)below(draft, MOST_PARTS);
	request->carriage = one_in(draft, 2) || plan->is_greedy ? CARRY_INLINE :
								  CARRY_OWN;
	if (risks(draft, RESERVES, 2) && request->part_count)
		request->carriage = CARRY_RESERVED;
	for (int i = 0; i < request->part_count; i++) {
		struct part *part = &request->parts[i];
		const uint32_t share = most / (uint32_t)request->part_count;

		part->length =
			share -
			below(draft, plan->is_greedy ? share / 8 + 1 : share);
		part->offset = plan->lane->source +
			       below(draft, SOURCE_SIZE - part->length);
		request->length += part->length;
	}
}

static void land(const struct plan *plan, struct request *request,
		 uint32_t length)
{
	request->length = length;
	request->part_count = 1;
	request->parts[0] = (struct part){ allot(plan->draft, length), length };
}

static void fill_request(struct plan *plan, uint32_t index,
			 enum ibv_wr_opcode opcode)
{
	struct draft *draft = plan->draft;
	struct lane *lane = plan->lane;
	struct request *request = &lane->requests[index];

	*request = (struct request){ .opcode = opcode, .window = index };
	request->wr_id = any_bits(draft);
	request->operand = any_bits(draft);
	request->ends_chain = one_in(draft, 4) ||
			      index % USUAL_CHAIN == USUAL_CHAIN - 1;
	/* On siw later requests overtake a read. SRD wants every one signaled. */
	if (one_in(draft, plan->signal_one_in) ||
	    (device.is_iwarp && opcode == IBV_WR_RDMA_READ) || device.is_srd)
		request->flags = IBV_SEND_SIGNALED;
	/*
	 * On siw a fence can kill the QP. On Soft-RoCE one that is retried waits
	 * for ever for the reads behind it.
	 */
	if (one_in(draft, 10) && lane->type == IBV_QPT_RC && !device.is_iwarp &&
	    lane->fate != STALLED)
		request->flags |= IBV_SEND_FENCE;

	switch (opcode) {
	case IBV_WR_RDMA_READ:
		land(plan, request, 1 + below(draft, 8U << below(draft, 10)));
		request->remote = lane->source +
				  below(draft, SOURCE_SIZE - request->length);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		land(plan, request, sizeof(uint64_t));
		request->remote = plan->counters + 8 * below(draft, COUNTERS);
		break;
	case IBV_WR_BIND_MW:
		/* Each window is invalidated once at most: twice crashes rxe. */
		if (plan->bound != NO_WINDOW) {
			request->opcode = IBV_WR_LOCAL_INV;
			request->window = plan->bound;
		}
		plan->bound = plan->bound == NO_WINDOW ? index : NO_WINDOW;
		break;
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		/* Writes overlap, so their order shows in the bytes. */
		gather(plan, request);
		request->remote = plan->target + below(draft, WRITTEN_SPAN);
		break;
	default:
		gather(plan, request);
		request->remote = allot(draft, receive_size(lane, request));
	}
}

static void fill_with_bytes(struct plan *plan, uint32_t index,
			    enum ibv_wr_opcode opcode)
{
	do
		fill_request(plan, index, opcode);
	while (!plan->lane->requests[index].length);
}

/* The requests on each side of the point where the lane's fate strikes. */
static void fill_turning_point(struct plan *plan)
{
	struct lane *lane = plan->lane;
	struct request *last_good = &lane->requests[lane->good - 1];

	fill_with_bytes(plan, lane->good,
			lane->fate == BAD_KEY ? IBV_WR_RDMA_WRITE :
						IBV_WR_SEND);
	/* Half of a reserve then completes, and the other half waits. */
	if (risks(plan->draft, RESERVES, 2) &&
	    last_good->carriage == CARRY_RESERVED) {
		last_good->ends_chain = lane->good % USUAL_CHAIN == 0;
		last_good[1].carriage = last_good->ends_chain ?
						CARRY_RESERVED :
						CARRY_SAME_RESERVE;
	}
	/* The good ones must be seen to end, or a flush could overtake them. */
	last_good->flags |= IBV_SEND_SIGNALED;
}

void generate_requests(struct draft *draft, struct lane *lane)
{
	const bool waits = lane->fate == STALLED || lane->fate == ABANDONED;
	/* Others drop what the receiver has no time for. */
	const uint32_t most = lane->type == IBV_QPT_RC ? draft->program->depth :
							 USUAL_REQUESTS;
	/* One post fills the queue, which overfills a shallower one at any speed. */
	const bool is_one_chain = most > USUAL_REQUESTS &&
				  lane->fate != CLOSED && one_in(draft, 3);
	struct plan plan = { draft, lane, .bound = NO_WINDOW };
	struct request *last;

	plan.target = allot(draft, WRITTEN_SPAN + LONGEST);
	plan.counters = allot(draft, 8 * COUNTERS);
	plan.signal_one_in = one_in(draft, 2) ? 3 : USUAL_REQUESTS;
	plan.is_greedy = waits && has_hazard(draft->program, SHORTAGE);
	lane->count = lane->fate == CLOSED ?
			      1 + below(draft, MOST_BEFORE_CLOSE) :
			      8 + below(draft, most - 7);
	if (plan.is_greedy || is_one_chain)
		lane->count = most;
	lane->good = lane->count;
	if (fails(lane))
		lane->good = 1 + below(draft, lane->count - 1);
	else if (waits)
		lane->good = 1 + below(draft, 6);

	for (uint32_t i = 0; i < lane->count; i++) {
		struct request *request = &lane->requests[i];

		if (i == lane->good) {
			fill_turning_point(&plan);
			continue;
		}
		fill_request(&plan, i, pick_opcode(&plan, i));
		if (i && one_in(draft, 2) && !request[-1].ends_chain &&
		    request->carriage == CARRY_RESERVED &&
		    request[-1].carriage >= CARRY_RESERVED && !plan.is_greedy)
			request->carriage = CARRY_SAME_RESERVE;
	}

	for (uint32_t i = 0; is_one_chain && i < lane->count; i++)
		lane->requests[i].ends_chain = false;

	/* A completion, or else the peer, tells a program that all is over. */
	last = &lane->requests[lane->count - 1];
	last->ends_chain = true;
	if (lane->fate != CLOSED &&
	    (last->opcode != IBV_WR_SEND || lane->type != IBV_QPT_RC))
		last->flags |= IBV_SEND_SIGNALED;
}

uint32_t completions_due(const struct lane *lane, uint32_t count)
{
	uint32_t due = 0;

	for (uint32_t i = 0; i < count; i++)
		due += lane->sq_sig_all ||
		       lane->requests[i].flags & IBV_SEND_SIGNALED ||
		       (fails(lane) && i >= lane->good);
	return due;
}

uint32_t receives_due(const struct lane *lane, uint32_t count)
{
	uint32_t due = 0;

	for (uint32_t i = 0; i < count; i++)
		due += takes_receive(&lane->requests[i]);
	return due;
}
