// SPDX-License-Identifier: BSD-2-Clause
/*
 * Threads that block, wait for turns and wait for leases share a short pool. No
 * timer of idle_ns runs out, so one wake-up that is lost stops the test.
 */
#include <sched.h>
#include <semaphore.h>

#include "loop.h"

#define ROUNDS 150
#define USERS 9

static const struct scene {
	uint64_t cap, dest_cap, pin_limit, flags;
} scenes[] = {
	{ .cap = 2 * RING },
	{ .cap = 2 * RING, .flags = DCA_POOL_DEFERRED_GROWTH },
	{ .cap = 3 * RING, .dest_cap = RING },
	{ .pin_limit = 2 * RING },
	{ .pin_limit = 2 * RING, .flags = DCA_POOL_DEFERRED_GROWTH },
};

/* A user's index is its QP's, and the user_data of its events. */
static sem_t told[USERS];
static atomic_int users_left;

static void await_telling(uint64_t index)
{
	struct timespec end;

	clock_gettime(CLOCK_REALTIME, &end);
	end.tv_sec += (time_t)(PATIENCE / SECOND);
	expect_ok(sem_timedwait(&told[index], &end));
}

static void send_blocking(uint64_t index, uint32_t length)
{
	uint64_t start_ns = clock_ns();
	struct dca_slot slot;

	expect_ok(dca_qp_claim_wait(nth_qp(index), SEND, length, PATIENCE,
				    &slot));
	/* As time runs out, it tries once more. */
	expect_le(clock_ns() - start_ns, PATIENCE - 1);
	sched_yield();
	drain(nth_qp(index));
}

static void send_in_turn(uint64_t index, uint32_t length)
{
	struct dca_slot slot;
	int ret;

	while ((ret = dca_qp_claim_bytes(nth_qp(index), SEND, length, &slot))) {
		expect(ret == -EAGAIN || ret == -ENOMEM);
		expect_ok(dca_qp_wait(nth_qp(index)));
		await_telling(index);
	}
	sched_yield();
	drain(nth_qp(index));
}

static void lease_in_turn(uint64_t index, uint32_t length)
{
	struct dca_lease lease;

	if (request_lease(&lease, .length = length, .user_data = index,
			  .flags = DCA_LEASE_WAIT))
		await_telling(index);
	expect_ok(lease_state(lease));
	sched_yield();
	put_lease(lease);
}

static void *use(void *qp)
{
	void (*const ways[])(uint64_t, uint32_t) = { send_blocking,
						     send_in_turn,
						     lease_in_turn };
	uint64_t index = dca_qp_user_data(qp);

	for (uint32_t round = 0; round < ROUNDS; round++)
		ways[index / 3](index, (uint32_t)RING >> (round + index) % 7);
	users_left--;
	return NULL;
}

REGISTER_TEST(every_user_of_a_short_pool_finishes, 2 * COUNT(scenes), false)
{
	const struct scene *scene = &scenes[_i / 2];
	pthread_t threads[USERS];

	open_mock(.max_pinned_bytes = scene->pin_limit);
	open_pool(.unit_size = RING, .max_size = scene->cap,
		  .dest_max_size = scene->dest_cap, .idle_ns = 10 * PATIENCE,
		  .flags = scene->flags | (_i % 2 ? DCA_POOL_WORKER : 0));
	for (int i = 0; i < USERS; i++) {
		new_qp(.send = { 1, RING }, .flags = qp_kinds[i % 3],
		       .dest_gid = { (uint8_t)(1 + i % 2) });
		expect_ok(sem_init(&told[i], 0, 0));
	}
	users_left = USERS;
	for (uint32_t i = 0; i < USERS; i++)
		threads[i] = start_thread(use, nth_qp(i));

	while (users_left) {
		struct dca_event event = event_within(MS);

		if (event.kind == DCA_EVENT_TURN ||
		    event.kind == DCA_EVENT_LEASE)
			expect_ok(sem_post(&told[event.user_data]));
	}
	for (int i = 0; i < USERS; i++) {
		join_thread(threads[i]);
		expect_ok(sem_destroy(&told[i]));
	}
}
