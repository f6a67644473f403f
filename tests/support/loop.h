/* SPDX-License-Identifier: BSD-2-Clause */
/* Leases, events and threads, on the fixture's pool. */
#ifndef TESTS_LOOP_H
#define TESTS_LOOP_H

#include <pthread.h>

#include "fixture.h"

/* What is due comes far sooner, even on a loaded machine under Valgrind. */
#define PATIENCE (60 * SECOND)
/* So long that no timer of the pool runs out during a test. */
#define AGES (3600 * SECOND)

/* The flags of a paged, a direct and a sparse QP. */
extern const uint32_t qp_kinds[3];

/* On CLOCK_MONOTONIC. */
uint64_t clock_ns(void);
void sleep_ns(uint64_t ns);
pthread_t start_thread(void *(*run)(void *arg), void *arg);
void join_thread(pthread_t thread);
/* Sleeps until the condition holds, which another thread must bring about. */
#define await(condition)                                          \
	for (uint64_t end_ = clock_ns() + PATIENCE; !(condition); \
	     sleep_ns(MS))                                        \
	expect(clock_ns() < end_)

struct dca_lease lease_of(size_t length);
void put_lease(struct dca_lease lease);
#define request_lease(lease, ...) \
	dca_lease_request(pool, &SIZED(dca_lease_attr, __VA_ARGS__), lease)
/* A request that has to wait. */
#define queue_lease(...) queue_lease_with(SIZED(dca_lease_attr, __VA_ARGS__))
struct dca_lease queue_lease_with(struct dca_lease_attr attr);
/* The result of dca_lease_find(). */
int lease_state(struct dca_lease lease);

/* Whether the pool's descriptor becomes readable within that time. */
bool readable_within(uint64_t ns);
/* One dispatch. The kind is 0 if it gives no event. */
struct dca_event next_event(void);
/* The same, if the descriptor becomes readable in time. */
struct dca_event event_within(uint64_t ns);
/* Polls and dispatches until an event of that kind. Only stalls may come first. */
struct dca_event await_event(enum dca_event_kind kind);

/* The fixture's own clock. This calls maintain on it, ten times a second. */
extern uint64_t pool_clock_ns;
void pass_time(uint64_t ns);

#endif
