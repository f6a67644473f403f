/* SPDX-License-Identifier: BSD-2-Clause */
/* A context of the driver on that kernel, and the device's side of its queues. */
#ifndef DRIVER_UNIT_BENCH_H
#define DRIVER_UNIT_BENCH_H

#include "kernel.h"

/* The send and receive queues of a QP share the CQ. */
struct bench {
	struct rc_open_attr attr;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
};

extern struct bench bench;

/* A new kernel, and default settings that a test may then change. */
void prepare(void);
void open_bench(void);
/* Closes what is open, and requires that nothing leaked or went wrong. */
void finish(void);
bool was_logged(const char *text);
struct rc_summary summary(void);

struct ibv_qp *create_qp(struct ibv_qp_cap cap, struct ibv_srq *srq);
int move_to(struct ibv_qp *qp, enum ibv_qp_state state);
/* From RESET to RTS, at service level 5 and with an MTU of 512. */
struct ibv_qp *connected(struct ibv_qp *qp);
int post(struct ibv_qp *qp, struct ibv_send_wr *wr);
/* An empty send; an empty receive, to the SRQ if the QP has one. */
int post_send(struct ibv_qp *qp, uint64_t wr_id);
int post_recv(struct ibv_qp *qp, uint64_t wr_id);

uint32_t little_word(const uint8_t *bytes);
/* The last store to the doorbell, which this clears. */
uint64_t take_doorbell(void);
/* Where the device finds that byte of a QP's buffer; NULL if it has no pages. */
const uint8_t *buffer_at(const struct ibv_qp *qp, uint32_t offset);
/* @hex is in pairs of digits, among any spaces. */
void require_bytes(const uint8_t *bytes, const char *hex);

struct cqe {
	const struct ibv_qp *qp;
	bool is_receive;
	uint8_t opcode, status;
	uint32_t index;
};

/* Its other fields are always the same; see bench.c. */
void complete(struct ibv_cq *cq, struct cqe cqe);
struct ibv_wc polled(struct ibv_cq *cq);

void test_wqes(void);
void test_cqes(void);
void test_setup(void);
void test_upkeep(void);

#endif
