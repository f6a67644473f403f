/* SPDX-License-Identifier: BSD-2-Clause */
/* CQs and QPs that are used alike whether or not libdca wraps them. */
#ifndef TESTS_PARITY_ENDS_H
#define TESTS_PARITY_ENDS_H

#include "device.h"

struct queue {
	struct ibv_cq *real;
	struct dca_verbs_cq *wrapped;
};

struct end {
	struct ibv_qp *real;
	struct dca_verbs_qp *wrapped;
};

/* The mapping is zeroed, and open to all that the device's peers can do. */
struct ibv_mr *open_region(size_t length);
void close_region(struct ibv_mr *region);
struct ibv_sge part_of(const struct ibv_mr *region, size_t offset,
		       uint32_t length);

/* Gives 0 or a negative errno. */
int end_post(struct end end, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
void post_own_receive(struct ibv_qp *qp, uint64_t wr_id, struct ibv_sge buffer);
int queue_poll(struct queue queue, int max, struct ibv_wc *wc);
void queue_close(struct queue queue);

/* Makes the call on a thread with a cancellation pending. False if that cut it. */
bool survives_cancellation(int (*call)(void *argument), void *argument,
			   int *result);

#endif
