/* SPDX-License-Identifier: BSD-2-Clause */
/* RC QPs of one process that connect to each other, on the guest's device. */
#ifndef TESTS_VERBS_LOOPBACK_H
#define TESTS_VERBS_LOOPBACK_H

#include "../helpers.h"

#define QUEUE_DEPTH 64
#define SINK_SIZE (4 * MIB)

struct pair {
	struct ibv_qp *near, *far;
};

struct loopback {
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *sink; /* the test's own memory, open to every peer */
	uint8_t *sink_bytes;
	uint64_t pinned_at_start;
	unsigned int reg_mr_calls, alloc_mw_calls; /* after the start */
};

extern struct loopback net;

void add_traffic_tests(TCase *tests);
void add_lifecycle_tests(TCase *tests);
void add_exposure_tests(TCase *tests);
void add_memlock_tests(TCase *tests);
void add_memfd_tests(TCase *tests);
void add_two_pd_tests(TCase *tests);
void add_iwarp_traffic_tests(TCase *tests);
void add_iwarp_tests(TCase *tests);
void add_load_tests(TCase *tests);
void add_heavy_load_tests(TCase *tests);
void add_srq_tests(TCase *tests);
void add_rest_tests(TCase *tests);

/* The kernel's VmPin, over what it was before the backend was created. */
uint64_t pinned_bytes(void);
/* From smaps_rollup, as VmRSS lags on Linux 6.1. */
uint64_t resident_bytes(void);
struct pair connect_pair(void);
/* The near QP is on @pd. */
struct pair connect_pair_on(struct ibv_pd *pd);
/* connect.c. Brings both QPs to RTS, in the way that the transport needs. */
void connect_qps(struct pair pair);
void destroy_pair(struct pair pair);
void post(struct ibv_qp *qp, struct ibv_send_wr *wr);
void post_rdma(struct ibv_qp *qp, struct ibv_send_wr wr, struct ibv_sge local,
	       const void *remote, uint32_t rkey);
/* A signaled send, which stays in flight until the peer posts a receive. */
void post_slot(struct ibv_qp *qp, const struct dca_slot *slot, uint32_t length);
/* Into the start of the sink. */
void post_receive(struct ibv_qp *qp);
struct ibv_wc await(void);
struct ibv_wc await_success(void);
/* A peer's read or write of @remote, to or from the start of the sink. */
enum ibv_wc_status peer_access(struct ibv_qp *qp, enum ibv_wr_opcode opcode,
			       const void *remote, size_t length,
			       uint32_t rkey);
/* Posts a bind of the lease, and reports its completion. */
struct ibv_send_wr expose(struct ibv_qp *qp, const struct dca_lease *lease,
			  uint32_t access);
/* Reports the next completion, a success, to the windows. */
void complete_next(void);
/* The far end reads or writes the whole lease, and the bytes are checked. */
void peer_moves(struct pair pair, enum ibv_wr_opcode opcode,
		const struct dca_lease *lease, uint32_t rkey, uint32_t seed);
struct dca_qp *new_ring(struct dca_pool *from, struct dca_qp_attr attr);

void fill(void *bytes, size_t length, uint32_t seed);
void assert_filled(const void *bytes, size_t length, uint32_t seed);

bool is_iwarp(void);
/* Replaces the backend with one that has @attr, and the pool with a plain one. */
void reopen(const struct dca_verbs_attr *attr);

#endif
