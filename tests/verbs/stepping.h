/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Real QPs that are stalled, so that a request runs only when the test says so and
 * reads its bytes only then. The library's private QPs run at once.
 */
#ifndef TESTS_VERBS_STEPPING_H
#define TESTS_VERBS_STEPPING_H

#include "device.h"

#define NIC_ENTRIES 3
#define LONGEST_MESSAGE (8 * MIB)

/* What the device's hooks do, and what they have seen. */
struct nic {
	/* Sees each request of a stalled QP as it runs, and its bytes. */
	void (*on_wire)(struct ibv_qp *qp, const struct ibv_send_wr *wr,
			const uint8_t *bytes, uint32_t length);
	unsigned int refuse_in; /* 1 refuses the next request */
	unsigned int refused_opcodes; /* a bit for each */
	int refusal; /* the errno of those two; EINVAL at first */
	unsigned int signals, empty_writes;
};

extern struct nic nic;
/* If a thread sets this, its polls are counted there. */
extern _Thread_local _Atomic unsigned int *nic_polls;
/* Memory of the test's own, registered on the first PD. */
extern uint8_t own[256 * KIB];
extern uint32_t own_lkey;
extern struct ibv_ah *sink_ah;

void open_stepped_device(void);
void close_stepped_device(void);
/* It sends to the sink; or if it can receive, to a peer that can send to it. */
struct ibv_qp *create_stalled_qp(struct ibv_pd *pd,
				 struct ibv_qp_init_attr init);
void destroy_stalled_qp(struct ibv_qp *qp);

/* Runs the request at @place in the queue, or fails it. False if there is none. */
bool nic_run(struct ibv_qp *qp, uint32_t place, enum ibv_wc_status status);
uint32_t nic_run_all(struct ibv_qp *qp);
/* The oldest goes on the wire and succeeds, though the device could not run it. */
void nic_pretend(struct ibv_qp *qp);
uint32_t nic_pending(struct ibv_qp *qp);
/* Adds a completion of the test's own. */
void nic_complete(struct ibv_cq *cq, struct ibv_wc wc);
uint32_t nic_posted(struct ibv_srq *srq);

/* The QP's peer begins a message, which takes a receive. False if there is none. */
bool nic_begin_receive(struct ibv_qp *qp, uint32_t text);
void nic_end_receive(struct ibv_qp *qp);
/* It begins and ends. */
bool nic_receive(struct ibv_qp *qp, uint32_t text);
/* A message of no bytes. */
void nic_receive_nothing(struct ibv_qp *qp);
/* The peer writes to @own, which takes no receive. */
void nic_take_write(struct ibv_qp *qp, uint32_t length);
/* That receive gets IBV_WC_LOC_LEN_ERR, and the QP fails. */
void nic_receive_too_much(struct ibv_qp *qp);

#endif
