// SPDX-License-Identifier: BSD-2-Clause
/* A loop that has nothing but the pool's descriptor and dispatch. */
#include <fcntl.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loop.h"

#define IDLE (10 * MS)

TEST_EACH(the_pool_owns_one_descriptor, 2)
{
	int fd;

	open_pool(.min_size = MIB, .headroom_size = _i ? MIB : 0);
	fd = dca_pool_fd(pool);
	expect_eq(dca_pool_fd(pool), fd);
	expect_eq(fcntl(fd, F_GETFD), FD_CLOEXEC);
	new_qps(10);
	expect(!readable_within(20 * MS));
	close_pool();
	expect_eq(fcntl(fd, F_GETFD), -1);
}

TEST(a_refused_descriptor_can_be_had_later)
{
	struct rlimit before;
	int fd;

	open_pool();
	expect_ok(getrlimit(RLIMIT_NOFILE, &before));
	expect_ok(setrlimit(RLIMIT_NOFILE,
			    &(struct rlimit){ 0, before.rlim_max }));
	fd = dca_pool_fd(pool);
	expect_ok(setrlimit(RLIMIT_NOFILE, &before));
	expect_eq(fd, -EMFILE);
	expect_ge(dca_pool_fd(pool), 0);
}

TEST(dispatch_refuses_bad_arguments)
{
	struct dca_event event;

	open_pool();
	expect_eq(dca_pool_fd(NULL), -EINVAL);
	expect_eq(dca_pool_dispatch(NULL, 1, &event), -EINVAL);
	expect_eq(dca_pool_dispatch(pool, 1, NULL), -EINVAL);
	expect_eq(dca_pool_dispatch(pool, INT_MAX + 1U, &event), -EINVAL);
	expect_eq(dca_pool_dispatch(pool, 0, NULL), 0);
}

static void burst(void)
{
	struct dca_lease leases[60];

	for (uint32_t i = 0; i < 60; i++) {
		claim_bytes(nth_qp(i), 1 + random_below(SLOT_SIZE));
		leases[i] = lease_of(1 + random_below(100000));
	}
	drain_each(0, 60);
	for (uint32_t i = 0; i < 60; i++)
		put_lease(leases[i]);
}

/* Runs until the pool has shrunk and is silent. Gives how often it woke. */
static int run_until_asleep(int epoll, uint64_t floor)
{
	uint64_t end_ns = clock_ns() + PATIENCE;
	struct epoll_event ready;
	int wakeups = 0;

	for (; clock_ns() < end_ns;) {
		bool shrunk = device().pinned_bytes == floor;

		if (epoll_wait(epoll, &ready, 1, 10 * IDLE / MS) == 1) {
			expect_eq(next_event().kind, 0);
			wakeups++;
		} else if (shrunk) {
			return wakeups;
		}
	}
	return INT_MAX;
}

REGISTER_TEST(a_bare_loop_gets_all_memory_back_and_then_sleeps, 8, false)
{
	struct epoll_event watch = { .events = _i & 1 ? EPOLLIN | EPOLLET :
							EPOLLIN };
	uint64_t floor = _i & 4 ? MIB : 0;
	int epoll = epoll_create1(0);

	open_pool(.idle_ns = IDLE, .unit_size = 256 * KIB, .min_size = floor,
		  .flags = _i & 2 ? DCA_POOL_WORKER : 0);
	expect_ok(epoll_ctl(epoll, EPOLL_CTL_ADD, dca_pool_fd(pool), &watch));
	for (int i = 0; i < 60; i++)
		new_qp(.flags = qp_kinds[i % 3]);
	for (int round = 0; round < 2; round++) {
		uint64_t start_ns = clock_ns(), searches = 0;
		int wakeups;

		burst();
		wakeups = run_until_asleep(epoll, floor);
		report("asleep after %d wakeups", wakeups);
		/* Searches for stalls go on for as long as the worker is late. */
		if (_i & 2)
			searches = (clock_ns() - start_ns) / (IDLE / 2);
		expect_le(wakeups, 200 + searches);
	}
	close(epoll);
}

static void make_qp_1_wait(void)
{
	open_ring_pool(1, .idle_ns = AGES);
	new_qps(2);
	claim(nth_qp(0), 1);
	refuse_and_wait(nth_qp(1));
}

TEST(a_descriptor_that_is_made_late_knows_what_is_due)
{
	make_qp_1_wait();
	drain(nth_qp(0));
	expect(readable_within(SECOND));
	expect_eq(await_event(DCA_EVENT_TURN).user_data, 1);
}

TEST(the_loop_grows_the_headroom_and_for_deferred_claims)
{
	struct dca_qp *qp;

	open_pool(.unit_size = RING, .headroom_size = RING, .idle_ns = AGES,
		  .flags = DCA_POOL_DEFERRED_GROWTH);
	expect(readable_within(SECOND));
	expect_eq(next_event().kind, 0);
	expect_eq(device().pinned_bytes, RING);
	qp = new_qp(.send = { 8 * DEPTH, SLOT_SIZE });
	refuse_and_wait(qp);
	await_event(DCA_EVENT_TURN);
	claim(qp, 1);
}

TEST(events_that_are_left_over_give_a_new_edge)
{
	struct epoll_event watch = { .events = EPOLLIN | EPOLLET };
	int epoll = epoll_create1(0);
	struct dca_lease all;

	open_pool(.unit_size = 8 * RING, .max_size = 8 * RING, .idle_ns = AGES);
	expect_ok(epoll_ctl(epoll, EPOLL_CTL_ADD, dca_pool_fd(pool), &watch));
	all = lease_of(8 * RING);
	for (int i = 0; i < 8; i++)
		refuse_and_wait(new_qp());
	put_lease(all);
	expect_eq(dca_pool_dispatch(pool, 0, NULL), 0);
	for (uint64_t i = 0; i < 8; i++) {
		struct dca_event event;

		expect_eq(epoll_wait(epoll, &watch, 1, PATIENCE / MS), 1);
		event = next_event();
		expect_eq(event.kind, DCA_EVENT_TURN);
		expect_eq(event.user_data, i);
		expect(!event.lease_id && !event.reserved);
	}
	expect_eq(next_event().kind, 0);
	expect(!next_ready());
	close(epoll);
}

TEST_EACH(no_event_is_given_for_a_qp_that_no_longer_waits, 4)
{
	open_ring_pool(1, .idle_ns = AGES);
	new_qps(3);
	claim(nth_qp(0), 1);
	refuse_and_wait(nth_qp(1));
	refuse_and_wait(nth_qp(2));
	drain(nth_qp(0));
	if (_i == 0)
		destroy_qp(nth_qp(1));
	else if (_i == 1)
		expect_ok(dca_qp_reset(nth_qp(1)));
	else if (_i == 2)
		expect_ok(dca_qp_quiesce(nth_qp(1)));
	else
		expect_ok(dca_qp_cancel_wait(nth_qp(1)));
	expect_eq(await_event(DCA_EVENT_TURN).user_data, 2);
	expect_eq(next_event().kind, 0);
}

REGISTER_TEST(a_quiet_tail_is_an_event_as_soon_as_another_waits, 6, false)
{
	uint64_t least_ns = UINT64_MAX;

	/* The best of five is only reported. Waiting for idle_ns would fail each. */
	for (int try = 0; try < 5; try++) {
		uint64_t start_ns, took_ns;

		open_ring_pool(1, .idle_ns = AGES,
			       .flags = _i & 1 ? DCA_POOL_WORKER : 0);
		new_qps(2, .send = { 1, RING }, .flags = qp_kinds[_i / 2]);
		/* The loop has settled, and has not seen the tail yet. */
		claim(nth_qp(1), 1);
		while (readable_within(5 * MS))
			expect_eq(next_event().kind, 0);
		drain(nth_qp(1));
		claim(nth_qp(0), 1);
		start_ns = clock_ns();
		refuse_and_wait(nth_qp(1));
		expect_eq(await_event(DCA_EVENT_STALLED).user_data, 0);
		took_ns = clock_ns() - start_ns;
		least_ns = took_ns < least_ns ? took_ns : least_ns;
		drain(nth_qp(0));
		expect_eq(await_event(DCA_EVENT_TURN).user_data, 1);
		close_pool();
	}
	report("told after %.1f ms", (double)least_ns / MS);
}

static void settle(void)
{
	for (int wakeups = 0; readable_within(30 * MS); wakeups++) {
		expect_eq(next_event().kind, 0);
		expect_le(wakeups, 5);
	}
}

TEST(a_tail_that_begins_while_another_waits_is_an_event_soon)
{
	struct dca_lease bulk;

	open_ring_pool(2, .control_size = RING, .idle_ns = AGES);
	bulk = lease_of(RING);
	refuse_and_wait(new_qp());
	settle();
	claim(new_qp(.flags = DCA_QP_CONTROL), 1);
	expect_eq(await_event(DCA_EVENT_STALLED).user_data, 1);
	put_lease(bulk);
}

/* The memory is of the floor, of the headroom, or grown by the loop. */
TEST_EACH(a_stall_is_an_event_with_nobody_waiting_too, 3)
{
	open_pool(.idle_ns = IDLE, .min_size = _i ? 0 : MIB,
		  .headroom_size = _i == 1 ? MIB : 0,
		  .flags = _i == 2 ? DCA_POOL_DEFERRED_GROWTH : 0);
	new_qps(2);
	while (try_claim(nth_qp(1), 1))
		expect_eq(next_event().kind, 0);
	expect_eq(await_event(DCA_EVENT_STALLED).user_data, 1);
	expect_eq(await_event(DCA_EVENT_STALLED).user_data, 1);
}

TEST(a_waiter_that_cannot_be_served_does_not_spin_the_loop)
{
	struct dca_lease all;

	open_ring_pool(1, .idle_ns = AGES);
	all = lease_of(RING);
	refuse_and_wait(new_qp());
	settle();
	put_lease(all);
}

TEST(a_tiny_idle_ns_does_not_spin_the_loop)
{
	uint64_t start_ns = clock_ns();
	struct dca_lease lease;

	open_pool(.idle_ns = 1);
	lease = lease_of(1);
	for (int wakeups = 0; wakeups < 40; wakeups++) {
		expect(readable_within(PATIENCE));
		expect_eq(next_event().kind, 0);
	}
	expect_ge(clock_ns() - start_ns, 10 * MS);
	put_lease(lease);
}

TEST(dispatch_goes_on_from_a_clock_that_ran_ahead)
{
	open_pool(.idle_ns = IDLE);
	put_lease(lease_of(1));
	expect_eq(next_event().kind, 0);
	maintain(0);
	maintain(AGES);
	put_lease(lease_of(1));
	for (uint64_t end_ns = clock_ns() + PATIENCE; device().pinned_bytes;) {
		expect(readable_within(PATIENCE) && clock_ns() < end_ns);
		expect_eq(next_event().kind, 0);
	}
}

TEST(loss_is_told_once_and_before_the_turns)
{
	struct dca_event events[8];
	struct dca_lease lease;

	make_qp_1_wait();
	lease = queue_lease(.length = 100);
	expect_ok(dca_backend_set_lost(backend));

	expect(readable_within(SECOND));
	expect_eq(dca_pool_dispatch(pool, 8, events), 3);
	expect_eq(events[0].kind, DCA_EVENT_LOST);
	expect_eq(events[1].kind, DCA_EVENT_TURN);
	expect_eq(events[2].lease_id, lease.id);
	expect_eq(try_claim(nth_qp(1), 1), -ENODEV);
	expect_eq(lease_state(lease), -ENODEV);
	put_lease(lease);
	expect_eq(next_event().kind, 0);
	expect(!readable_within(20 * MS));
}

TEST(a_forked_child_leaves_the_descriptor_alone)
{
	struct dca_event event;
	pid_t child;
	int status;

	make_qp_1_wait();
	drain(nth_qp(0));
	expect(readable_within(SECOND));
	child = fork();
	if (!child)
		_exit(dca_pool_fd(pool) != -ENODEV ||
		      dca_pool_dispatch(pool, 1, &event) != -ENODEV ||
		      dca_qp_destroy(nth_qp(1)));
	expect_eq(waitpid(child, &status, 0), child);
	expect_ok(status);
	expect(readable_within(0));
	expect_eq(next_event().user_data, 1);
}

static atomic_int churners;
static atomic_bool told;

/* It goes on until the loop has caught an event, however late that runs. */
static void *churn(void *arg)
{
	uint64_t end_ns = clock_ns() + PATIENCE;

	for (uint32_t i = 0; i < 500 || (!told && clock_ns() < end_ns); i++) {
		struct dca_lease lease;
		struct dca_slot slot;
		struct dca_qp *qp;

		expect_ok(dca_qp_create(pool,
					&SIZED(dca_qp_attr, .send = { 1, RING },
					       .flags = qp_kinds[i % 3],
					       .user_data = 7),
					&qp));
		if (dca_qp_claim(qp, SEND, 1, &slot))
			expect_ok(dca_qp_wait(qp));
		(void)request_lease(&lease, .length = 1 + i % 500 * 100,
				    .user_data = 7, .flags = DCA_LEASE_WAIT);
		sleep_ns(i % 8 ? 1 : MS);
		expect_ok(dca_qp_destroy(qp));
		put_lease(lease);
	}
	churners--;
	return arg;
}

REGISTER_TEST(dispatch_runs_beside_the_destruction_of_qps, 2, false)
{
	pthread_t threads[3];

	open_ring_pool(2, .idle_ns = MS, .flags = _i ? DCA_POOL_WORKER : 0);
	churners = COUNT(threads);
	told = false;
	for (int i = 0; i < COUNT(threads); i++)
		threads[i] = start_thread(churn, NULL);
	while (churners) {
		struct dca_event event = event_within(MS);

		expect(!event.kind || event.user_data == 7);
		if (event.kind)
			told = true;
	}
	for (int i = 0; i < COUNT(threads); i++)
		join_thread(threads[i]);
	expect(told);
	expect_eq(stats().attached_bytes + stats().leased_bytes, 0);
	/* The worker may be in the middle of giving a mem back. */
	await(!stats().stale_bytes);
	expect_eq(next_event().kind, 0);
}
