/* SPDX-License-Identifier: BSD-2-Clause */
/* Connects QPs of one process and one port to each other. */
#ifndef TESTS_PARITY_CONNECT_H
#define TESTS_PARITY_CONNECT_H

#include <stdint.h>

#include <infiniband/verbs.h>

#define PATH_MTU 1024U
#define QKEY 0x11111111
#define RETRY_FOR_EVER 7

/* In the encodings of struct ibv_qp_attr. */
struct timers {
	uint8_t timeout, rnr_retry, min_rnr_timer;
};

/* connect.c. Takes an RC or UC QP from RESET to RTS, with all remote access. */
void connect_to(struct ibv_qp *qp, const struct ibv_qp *peer,
		struct timers timers);
void ready_for_datagrams(struct ibv_qp *qp);
/* The address of every QP here. */
struct ibv_ah *create_own_address(struct ibv_pd *pd);

/* cm.c, in a guest. The connection lasts until the process exits. */
void connect_with_cm(struct ibv_qp *active, struct ibv_qp *passive);
/* On RoCE, rdma_cm connects only QPs that it has made, on this context. */
struct ibv_context *cm_context(void);
/* Makes both QPs, the passive one first in @qps. That one must then accept. */
void cm_request(struct ibv_pd *pd, struct ibv_qp_init_attr *passive,
		struct ibv_qp_init_attr *active, struct ibv_qp **qps);
void cm_accept(const struct ibv_qp *passive);

#endif
