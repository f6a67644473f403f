/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A seeded random verbs program. It has a few connections, its lanes. The near
 * end of each is the program under test, and the far end is always plain verbs.
 *
 * Its outcome does not depend on timing. Requests read only their lane's source,
 * which never changes; and all that they write is private to the lane.
 */
#ifndef TESTS_PARITY_PROGRAM_H
#define TESTS_PARITY_PROGRAM_H

#include <stdlib.h>

#include "device.h"

#define MOST_LANES 5
#define MOST_CQS (2 * MOST_LANES)
#define USUAL_REQUESTS 64
/* In a deep program. It is more than the 127 that some make of a queue of 64. */
#define MOST_REQUESTS 150
#define MOST_PARTS 3
#define USUAL_CHAIN 12
#define ROOMY_CQ 1023
#define GRH_SIZE 40U

/* Offsets are into one arena, which begins with a source for each lane. */
#define SOURCE_SIZE (80U * 1024)
#define SOURCES_SIZE (MOST_LANES * SOURCE_SIZE)
#define ARENA_SIZE (16 * MIB)
/* The low bits of each byte of a source are its lane's index, plus 1. */
#define LANE_MARK 7

/* Each program takes its chances with a random few of these. */
enum hazard {
	FAILURES, /* a bad key, a QP that is moved to ERR, a peer that dies */
	STALLS, /* a peer that posts no receive for long, or ever */
	NAPS, /* it waits for its peers, and does not poll */
	TIGHT_CQS, /* with not one entry more than plain verbs need */
	CLOSES, /* a lane is closed as soon as it has posted, or is done */
	CANCELS, /* calls are made by threads with a cancellation pending */
	RESERVES,
	SHORTAGE, /* a cap on the pool, or a limit on locked memory */
	SIG_ALL,
	SHALLOW, /* real queues that are shorter than the depth */
	SETTINGS, /* created, max_sends, signal_every and the pool's threads */
	SHARED_RECEIVES,
	PRIVATE_RECEIVES,
	ELASTIC, /* fewer receives at rest */
	FIT,
	MID_MESSAGE, /* a peer dies with half a message sent */
	HAZARDS
};

extern const char *const hazard_names[HAZARDS];

/* What becomes of a lane's requests, from the one at index `good` on. */
enum fate {
	COMPLETES,
	BAD_KEY, /* the peer refuses a write */
	KILLED, /* a send finds no receive, and the QP is moved to ERR */
	PEER_DIES, /* a send finds no receive, and then no peer */
	STALLED, /* a send finds no receive until the other lanes are done */
	ABANDONED, /* a send never finds one */
	CLOSED, /* all are good, but the program does not wait for them */
};

/* How libdca is given a request's bytes. Plain verbs send from the arena. */
enum carriage {
	CARRY_OWN,
	CARRY_INLINE,
	CARRY_RESERVED, /* the first part is filled in place */
	CARRY_SAME_RESERVE, /* the same, in the reserve of the request before */
};

struct part {
	uint32_t offset, length;
};

struct request {
	uint64_t wr_id, operand;
	enum ibv_wr_opcode opcode;
	enum carriage carriage;
	unsigned int flags;
	struct part parts[MOST_PARTS];
	int part_count;
	uint32_t length;
	/* What it writes or reads at the peer, or its receive. */
	uint32_t remote;
	uint32_t window; /* the request whose window it names */
	bool ends_chain;
};

/* From the far end to the near one. */
struct message {
	struct part text;
	uint32_t immediate; /* 0 is none */
	bool is_held; /* its lease is read and put only at the end */
};

struct lane {
	struct request requests[MOST_REQUESTS];
	struct message messages[USUAL_REQUESTS];
	uint32_t count, good, message_count;
	enum fate fate;
	enum ibv_qp_type type;
	uint32_t source;
	uint32_t send_cq, receive_cq;
	uint32_t inline_size;
	uint8_t peers_rnr_retry;
	bool sq_sig_all;
	bool closes_early; /* once it is done, while others go on */
	bool peer_dies_midway; /* once it is done */
	/* For libdca alone. */
	uint32_t real_depth, depth, signal_every;
	bool passes_created;
};

enum receiving {
	RECEIVE_OWN, /* with ibv_post_recv(), also through libdca */
	RECEIVE_SHARED,
	RECEIVE_PRIVATE,
};

struct program {
	struct lane lanes[MOST_LANES];
	uint32_t seed, hazards, lane_count;
	uint32_t depth; /* of each plain send queue, and the most for a lane */
	uint32_t used; /* bytes of the arena */
	uint32_t cq_count, cq_sizes[MOST_CQS];
	enum receiving receiving;
	uint32_t receives; /* on the SRQ, or on each QP */
	uint32_t buffer_size, buffers; /* of plain receives, and their offset */
	/* Peers send whatever is posted, as they all retry for ever. */
	bool floods;
	bool uses_channel, rests;
	/* For libdca alone. */
	uint32_t max_sends, receives_at_rest;
	uint64_t pool_flags, cap, memory_room;
	bool leaves_receives_default;
};

static inline bool has_hazard(const struct program *program, enum hazard hazard)
{
	return program->hazards & 1U << hazard;
}

static inline bool is_datagram(const struct lane *lane)
{
	return lane->type == IBV_QPT_UD || lane->type == IBV_QPT_DRIVER;
}

/* Whether the requests from `good` on are reported as failures. */
static inline bool fails(const struct lane *lane)
{
	return lane->fate == BAD_KEY || lane->fate == KILLED ||
	       lane->fate == PEER_DIES;
}

static inline bool takes_receive(const struct request *request)
{
	return request->opcode == IBV_WR_SEND ||
	       request->opcode == IBV_WR_SEND_WITH_IMM ||
	       request->opcode == IBV_WR_SEND_WITH_INV ||
	       request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* What comes before a message in its receive. */
static inline uint32_t header_size(const struct lane *lane)
{
	return lane->type == IBV_QPT_UD ? GRH_SIZE : 0;
}

/* The size of the peer's receive. Datagrams may land in one another's. */
static inline uint32_t receive_size(const struct lane *lane,
				    const struct request *request)
{
	return is_datagram(lane) ? GRH_SIZE + PATH_MTU : request->length + 1;
}

struct dice {
	unsigned short state[3];
};

static inline struct dice dice_from(uint32_t seed)
{
	uint64_t mixed = seed;

	/* Neighbouring seeds would otherwise begin with much the same rolls. */
	for (int i = 0; i < 3; i++)
		mixed = ((mixed ^ mixed >> 29) + 1) *
			UINT64_C(0x9e3779b97f4a7c15);
	return (struct dice){ { (unsigned short)(mixed >> 16),
				(unsigned short)(mixed >> 32),
				(unsigned short)(mixed >> 48) } };
}

static inline uint32_t roll(struct dice *dice, uint32_t sides)
{
	return (uint32_t)((uint64_t)nrand48(dice->state) * sides >> 31);
}

/*
 * It keeps to what the device can do, and to the hazards that are @allowed. A deep
 * one is for plain verbs alone.
 */
void generate_program(uint32_t seed, uint32_t allowed, bool is_deep,
		      struct program *program);
/* How many completions the first @count requests of a lane are due. */
uint32_t completions_due(const struct lane *lane, uint32_t count);
/* How many of them take a receive of the peer's. */
uint32_t receives_due(const struct lane *lane, uint32_t count);

#endif
