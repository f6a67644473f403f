/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A pool and the provider's QPs on the rig. Each completion carries a digest of
 * the bytes that the device found by way of its own pages, and must match the
 * digest of the bytes that were posted.
 */
#ifndef HNS_CONNECTIONS_H
#define HNS_CONNECTIONS_H

#include <errno.h>

#include <libdca/dca.h>

#include "provider.h"
#include "runner.h"

#define QPS 1000
#define DEPTH 64
#define MAX_SGES 10
#define BUFFER_PAGES 3
/* Buffers do not fill it evenly, so they straddle mems. */
#define UNIT_SIZE (16 * DCA_PAGE_SIZE)
#define TICK_NS 50000000ULL
#define PATIENCE_TICKS 1200

struct connection {
	struct provider_qp qp;
	uint32_t digest;
};

extern struct connection connections[QPS];
extern struct dca_pool *pool;
extern uint64_t now_ns, checked;
extern uint32_t connected;

/* A test case with an open pool, that fails on a leak or a fault. */
TCase *connections_case(Suite *suite, const char *name);
struct dca_pool_stats pool_stats(void);
uint32_t pick(uint32_t count);

/* Add QPs until there are @count. */
void connect_qps(uint32_t count);
/* From RESET to RTS. */
void bring_up(struct connection *connection);

/* Send random pieces of a payload. A burst ends in a signaled send. */
int post(struct connection *connection, bool signaled);
int post_burst(struct connection *connection, uint32_t count);
/* These two fail the test at an error completion or a wrong digest. */
int poll_all(void);
void drain(void);
void assert_next_status(enum standin_cqe_status status);

/* Let TICK_NS pass for the kernel and the pool. */
void tick(void);
void wait_until_nothing_is_pinned(void);

#endif
