/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Queues for the fake device. A request runs only when the test says so, and
 * reads its bytes only then. Overrunning any queue fails the test.
 */
#ifndef TESTS_VERBS_NIC_H
#define TESTS_VERBS_NIC_H

#include "fake.h"

#define NIC_ENTRIES 3
#define NIC_DEPTH 64
#define LONGEST_MESSAGE (8 * MIB)
/* Stands for a region of the test's own. */
#define OWN_LKEY 1

struct nic {
	/* Sees each request as it runs, and its bytes. */
	void (*on_wire)(struct ibv_qp *qp, const struct ibv_send_wr *wr,
			const uint8_t *bytes, uint32_t length);
	unsigned int refuse_in; /* 1 refuses the next request */
	unsigned int refused_opcodes; /* a bit for each */
	int refusal; /* the errno of those two; EINVAL at first */
	bool refuses_in_err; /* as iWARP does */
	bool drops_flushes;
	bool delays_flushes; /* until the test runs each request */
	bool claims_sig_all; /* of every QP, as siw does */
	bool port_is_down;
	int modify_error, query_error;
	bool fails_polls;
	uint32_t last_qp_num; /* lower it to have a number used again */
	unsigned int signals, empty_writes, objects;
	unsigned int wakes; /* events that armed CQs have raised */
};

extern struct nic nic;
/* If a thread sets this, its polls are counted there. */
extern _Thread_local _Atomic unsigned int *nic_polls;

/* After fake_reset(). */
void nic_reset(void);
/* Runs the request at @place in the queue, if there is one. */
bool nic_run(struct ibv_qp *qp, uint32_t place, enum ibv_wc_status status);
/* Completes the oldest, whose bytes were read long ago. */
void nic_finish(struct ibv_qp *qp, enum ibv_wc_status status);
uint32_t nic_run_all(struct ibv_qp *qp);
uint32_t nic_pending(struct ibv_qp *qp);
/* Adds a completion of the test's own. */
void nic_complete(struct ibv_cq *cq, struct ibv_wc wc);
uint32_t nic_posted(struct ibv_srq *srq);
/* A message begins, and takes the oldest receive. False if there is none. */
bool nic_begin_receive(struct ibv_qp *qp, struct ibv_wc *wc, uint32_t text);
/* It begins and completes. */
bool nic_receive(struct ibv_qp *qp, uint32_t text, enum ibv_wc_status status);

#endif
