/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An ordinary verbs program, which knows nothing of libdca. Its RC QPs talk to
 * one another on the device $DEVICE, or the first, at $GID_INDEX, or 1.
 */
#ifndef DRIVER_LOOP_H
#define DRIVER_LOOP_H

#include <infiniband/verbs.h>

#include "require.h"

#define MESSAGE_SIZE 1024
#define MAX_SGES 8
#define INBOXES 16

/* All that is registered. */
struct memory {
	uint8_t out[2 * MESSAGE_SIZE];
	uint8_t in[INBOXES][MESSAGE_SIZE];
	uint64_t counter, fetched;
};

struct loop {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_comp_channel *channel; /* Of recv_cq. */
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_srq *srq; /* If asked for. Every inbox is posted to it. */
	struct memory *memory;
	struct ibv_qp_cap cap; /* For new QPs. */
	uint8_t rnr_retry;
};

struct pair {
	struct ibv_qp *from, *to;
};

enum receives {
	OWN_QUEUES,
	SHARED_QUEUE
};

/* Whether the command line says that it runs on the DCA driver. */
extern bool on_dca;

void loop_open(struct loop *loop, enum receives receives);
void loop_close(struct loop *loop);
/* From RESET to RTS. */
void loop_connect(struct loop *loop, struct ibv_qp *qp, uint32_t peer);
struct pair loop_pair(struct loop *loop);
void destroy_pair(struct pair pair);
int move_to(struct ibv_qp *qp, enum ibv_qp_state state);
enum ibv_qp_state state_of(struct ibv_qp *qp);

struct ibv_sge sge_of(const struct loop *loop, const void *addr,
		      uint32_t length);
int post(struct ibv_qp *qp, struct ibv_send_wr *wr);
/* Of the first bytes of memory->out. A write goes to the first inbox. */
int post_bytes(struct loop *loop, struct ibv_qp *qp, enum ibv_wr_opcode opcode,
	       uint64_t wr_id, unsigned int flags);
/* To the SRQ if there is one. The inbox is the wr_id. */
int post_inbox(struct loop *loop, struct ibv_qp *qp, uint64_t inbox);
/* Waits for one completion, whatever its status. */
struct ibv_wc next_wc(struct ibv_cq *cq);
/* Waits for one that succeeded. */
struct ibv_wc good_wc(struct ibv_cq *cq);
/* Sends new bytes, in a form that follows from @serial, and checks them. */
void exchange(struct loop *loop, struct pair pair, uint32_t serial);

uint64_t now_ns(void);
void sleep_ms(unsigned int ms);
uint64_t pinned_kib(void);
uint64_t resident_kib(void);
/* Fails unless the process comes to pin no more than this. */
void await_pinned(uint64_t kib);
/* Writes a control of the stand-in device. */
void set_control(const char *name, const char *value);

/* The scenarios. For any hns device; for the stand-in; for Soft-RoCE. */
void run_opcodes(void);
void run_errors(void);
void run_many(void);
void run_rotation(void);
void run_tails(void);
void run_cap(void);
void run_losses(void);
void run_churn(void);
void run_refusals(void);
void run_fork(void);

void run_events(void);
void run_warnings(void);
void run_sizes(void);
void run_threads(void);
void run_removal(void);
void run_reset(void);
void run_cost(void);

void run_others(void);

#endif
