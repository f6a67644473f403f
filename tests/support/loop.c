// SPDX-License-Identifier: BSD-2-Clause
#include <poll.h>
#include <time.h>

#include "loop.h"

const uint32_t qp_kinds[3] = { 0, DCA_QP_DIRECT, DCA_QP_SPARSE };

#define TICK (100 * MS)

uint64_t pool_clock_ns;

uint64_t clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

void sleep_ns(uint64_t ns)
{
	nanosleep(&(struct timespec){ .tv_sec = (time_t)(ns / SECOND),
				      .tv_nsec = (long)(ns % SECOND) },
		  NULL);
}

pthread_t start_thread(void *(*run)(void *arg), void *arg)
{
	pthread_t thread;

	expect_ok(pthread_create(&thread, NULL, run, arg));
	return thread;
}

void join_thread(pthread_t thread)
{
	expect_ok(pthread_join(thread, NULL));
}

struct dca_lease lease_of(size_t length)
{
	struct dca_lease lease;

	expect_ok(dca_lease_get(pool, length, &lease));
	return lease;
}

void put_lease(struct dca_lease lease)
{
	expect_ok(dca_lease_put(pool, lease.id));
}

struct dca_lease queue_lease_with(struct dca_lease_attr attr)
{
	struct dca_lease lease;

	attr.flags |= DCA_LEASE_WAIT;
	expect_eq(dca_lease_request(pool, &attr, &lease), -EINPROGRESS);
	expect(lease.id);
	expect_eq(lease.length, attr.length);
	return lease;
}

int lease_state(struct dca_lease lease)
{
	return dca_lease_find(pool, lease.id, &lease);
}

bool readable_within(uint64_t ns)
{
	struct pollfd watch = { .fd = dca_pool_fd(pool), .events = POLLIN };
	int ready = poll(&watch, 1, (int)(ns / MS));

	expect_ge(watch.fd, 0);
	expect_ge(ready, 0);
	return ready;
}

struct dca_event next_event(void)
{
	struct dca_event event = { 0 };
	int count = dca_pool_dispatch(pool, 1, &event);

	expect_eq(count, event.kind != 0);
	return event;
}

struct dca_event event_within(uint64_t ns)
{
	return readable_within(ns) ? next_event() : (struct dca_event){ 0 };
}

struct dca_event await_event(enum dca_event_kind kind)
{
	uint64_t end_ns = clock_ns() + PATIENCE;

	for (;;) {
		struct dca_event event;

		expect(readable_within(PATIENCE) && clock_ns() < end_ns);
		event = next_event();
		if (event.kind == kind)
			return event;
		expect(!event.kind || event.kind == DCA_EVENT_STALLED);
	}
}

void pass_time(uint64_t ns)
{
	for (uint64_t passed = 0; passed < ns; passed += TICK)
		maintain(pool_clock_ns += TICK);
}
