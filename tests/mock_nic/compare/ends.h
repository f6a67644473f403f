/* SPDX-License-Identifier: BSD-2-Clause */
/* Two QPs of the first RDMA device, and a transcript of all that they report. */
#ifndef TESTS_MOCK_NIC_ENDS_H
#define TESTS_MOCK_NIC_ENDS_H

#include <stdbool.h>

#include <infiniband/verbs.h>

#include "../../../examples/verbs/must.h"

#define DEPTH 15
#define MOST_SGES 3
#define MOST_INLINE 64
#define SLOT_SIZE 5120
#define HEADER_SIZE 40
#define QKEY 0x1234
#define REMOTE_ACCESS                                       \
	(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | \
	 IBV_ACCESS_REMOTE_ATOMIC)

/* Each request of a chain has slots of its own, so its timing cannot matter. */
struct memory {
	uint8_t local[DEPTH][SLOT_SIZE];
	uint8_t target[DEPTH][SLOT_SIZE];
	uint8_t inbox[DEPTH][SLOT_SIZE];
};

struct end {
	char name;
	struct end *peer;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct memory *memory;
	uint32_t receives; /* Posted, and not polled. */
	uint32_t window_key; /* Of the window that was bound last. */
};

extern struct ibv_pd *pd;
extern struct ibv_ah *ah;
extern struct end ends[2];

void seed_dice(uint64_t seed);
uint32_t below(uint32_t limit);

void open_device(void);
void close_device(void);
/* The dice choose whether each has an SRQ and sq_sig_all. */
void open_ends(enum ibv_qp_type type);
/* From RESET. A short @timeout is for a peer that will not answer. */
void connect_ends(uint8_t rnr_retry, uint8_t timeout);
void close_ends(void);
int move_to(const struct end *end, enum ibv_qp_state state);

/* These wait, and print what they get. */
void await_send(struct end *end, uint64_t wr_id);
void await_receives(struct end *end, uint32_t count);
void await_err(const struct end *end);
/* Prints both states, what else has completed, and a hash of all memory. */
void print_state(void);

#endif
