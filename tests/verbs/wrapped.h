/* SPDX-License-Identifier: BSD-2-Clause */
/* A pool, a wrapped CQ and its QPs, on the mock NIC. */
#ifndef TESTS_VERBS_WRAPPED_H
#define TESTS_VERBS_WRAPPED_H

#include "stepping.h"

#define REAL_DEPTH 4
#define REST_NS (20 * NS_PER_MS)

struct link {
	struct ibv_qp *real;
	struct dca_verbs_qp *qp;
};

extern struct ibv_cq *real_cq;
extern struct dca_verbs_cq *cq;
/* How open_link() makes a real QP. A test may change it. */
extern struct ibv_qp_init_attr link_init;
/* Whether open_cq() leaves the pool its standby thread. */
extern bool has_standby;
/* The events that dispatch() has seen, by user_data. */
extern unsigned int turns[8], drains[8];

/* A suite of one case. Each test opens its CQ, and must leave nothing out. */
Suite *wrapped_suite(const char *name, TCase **tests);
/* These fill in struct_size. */
void open_cq(struct dca_pool_attr attr, int size, uint32_t max_sends);
struct link open_link(struct dca_verbs_qp_attr attr);
void close_link(struct link link);
/* The same, but its requests fail first, so that the close need not wait for them. */
void abandon_link(struct link link);
struct dca_verbs_cq_stats cq_stats(void);
struct dca_verbs_qp_stats qp_stats(struct link link);
/* Posts @length bytes inline. */
int post_bytes(struct link link, uint64_t wr_id, uint32_t length,
	       unsigned int flags);
/* The next completion must be this. */
struct ibv_wc expect(uint64_t wr_id, enum ibv_wc_status status);
void expect_none(void);
void dispatch(void);
/* Sleeps until the pool's descriptor is readable, which it must become. */
void await_and_dispatch(void);

#endif
