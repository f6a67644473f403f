/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A seeded random verbs program: a list of requests for each of a few QPs.
 *
 * Its outcome does not depend on timing. Requests read only the source, which
 * never changes; and all that they write is private to one QP, and so ordered.
 */
#ifndef TESTS_VERBS_PROGRAM_H
#define TESTS_VERBS_PROGRAM_H

#include "loopback.h"

#define MOST_LANES 3
#define MOST_REQUESTS 64
#define MOST_PARTS 3
#define MOST_CHAIN 12
#define GRH_SIZE 40

/* Offsets are into one arena, which begins with the source. */
#define SOURCE_SIZE (128 * KIB)
#define ARENA_SIZE (4 * MIB)

enum fault {
	FAULT_NONE,
	FAULT_BAD_KEY, /* the peer refuses a write */
	FAULT_KILLED, /* a send finds no receive, and the QP is moved to ERR */
};

enum carriage {
	CARRY_OWN, /* registered memory of the caller's */
	CARRY_INLINE,
	CARRY_RESERVED, /* the first part is filled in place */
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

struct lane {
	struct request requests[MOST_REQUESTS];
	uint32_t count;
	enum fault fault;
	uint32_t good; /* requests before the one that fails */
	enum ibv_qp_type type;
	bool sq_sig_all;
	uint32_t real_depth, depth, signal_every; /* for the layer's run */
};

struct program {
	struct lane lanes[MOST_LANES];
	uint32_t seed, lane_count;
	uint32_t used; /* bytes of the arena */
	uint32_t max_sends;
	bool shares_cq, uses_channel;
};

/* What one end of a lane polled, in order. */
struct record {
	struct ibv_wc completions[MOST_REQUESTS];
	uint32_t count;
};

struct outcome {
	struct record sends[MOST_LANES], receives[MOST_LANES];
	uint32_t partial_posts;
};

/* run_program.c. On plain verbs and deep queues, or the layer and shallow ones. */
void run_program(const struct program *program, struct ibv_mr *arena,
		 bool layered, struct outcome *outcome);

/* program.c. For iWARP it keeps to sends, writes and reads that succeed. */
void generate_program(uint32_t seed, bool iwarp, struct program *program);
bool takes_receive(const struct request *request);

#endif
