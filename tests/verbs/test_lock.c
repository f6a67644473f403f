// SPDX-License-Identifier: BSD-2-Clause
/* The biased lock: who gets a seat, how it is closed, and that it excludes. */
#include <sched.h>

#include "../../src/verbs/base/lock.h"
#include "device.h"
#include "runner.h"

#define THREADS (LOCK_SEATS + 2)
/* Far more than the streak that earns a seat. */
#define LONG_RUN 4096

static struct lock lock;

static void setup(void)
{
	dca__lock_init(&lock);
}

static bool has_seat(void)
{
	if (!lock_take_seat(&lock))
		return false;
	lock_drop(&lock);
	return true;
}

/* Returns whether the lock is then biased to this thread. */
static bool take_many_times(void)
{
	for (int i = 0; i < LONG_RUN; i++) {
		lock_take(&lock);
		/* As if no seat had been closed lately. */
		lock.closed_ns = 0;
		lock_drop(&lock);
	}
	return has_seat();
}

static void *take_once(void *has_entered)
{
	lock_take(&lock);
	atomic_store((atomic_bool *)has_entered, true);
	lock_drop(&lock);
	return NULL;
}

START_TEST(a_seat_is_earned_and_is_closed_once_it_is_empty)
{
	const bool may_bias = lock.may_bias;
	atomic_bool has_entered = false;
	pthread_t other;

	ck_assert(!has_seat() && !dca__lock_was_held(&lock));
	ck_assert(take_many_times() == may_bias);
	lock_take(&lock);
	ck_assert(dca__lock_was_held(&lock));
	assert_ok(pthread_create(&other, NULL, take_once, &has_entered));
	while (__atomic_load_n(&lock.open, __ATOMIC_ACQUIRE) != &lock.nobody)
		sched_yield();
	nanosleep(&(struct timespec){ .tv_nsec = 5 * NS_PER_MS }, NULL);
	ck_assert(!has_entered);
	lock_drop(&lock);
	assert_ok(pthread_join(other, NULL));
	ck_assert(has_entered && !has_seat() && !dca__lock_was_held(&lock));

	/* It gets the same seat back. */
	ck_assert(take_many_times() == may_bias);
	ck_assert(!lock.seats[1].thread);
}
END_TEST

START_TEST(without_a_barrier_nobody_gets_a_seat)
{
	lock.may_bias = false;
	ck_assert(!take_many_times());
}
END_TEST

static pthread_barrier_t barrier;
static atomic_uint turn, seated;

/* All stay alive to the end, or one could inherit another's identity. */
static void *try_for_a_seat(void *number)
{
	while (turn != (uintptr_t)number)
		sched_yield();
	seated += take_many_times();
	turn++;
	pthread_barrier_wait(&barrier);
	return NULL;
}

static void run_threads(void *(*body)(void *))
{
	pthread_t threads[THREADS];

	assert_ok(pthread_barrier_init(&barrier, NULL, THREADS));
	for (uintptr_t i = 0; i < THREADS; i++)
		assert_ok(pthread_create(&threads[i], NULL, body, (void *)i));
	for (int i = 0; i < THREADS; i++)
		assert_ok(pthread_join(threads[i], NULL));
	assert_ok(pthread_barrier_destroy(&barrier));
}

START_TEST(threads_beyond_the_seats_take_the_mutex)
{
	turn = seated = 0;
	run_threads(try_for_a_seat);
	ck_assert_uint_eq(seated, lock.may_bias ? LOCK_SEATS : 0);
}
END_TEST

#define ROUNDS 40

static volatile uint64_t count;

/* Now and then it sleeps between its read and its write, in a seat or not. */
static void *count_up(void *unused)
{
	pthread_barrier_wait(&barrier);
	for (int i = 1; i <= ROUNDS * LONG_RUN; i++) {
		uint64_t before;

		lock_take(&lock);
		if (!lock.held)
			lock.closed_ns = 0;
		before = count;
		if (i % LONG_RUN == 0)
			nanosleep(&(struct timespec){ .tv_nsec = 1 }, NULL);
		count = before + 1;
		lock_drop(&lock);
	}
	return unused;
}

START_TEST(it_excludes_while_seats_open_and_close)
{
	count = 0;
	run_threads(count_up);
	ck_assert_uint_eq(count, (uint64_t)THREADS * ROUNDS * LONG_RUN);
	ck_assert(!dca__lock_was_held(&lock));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lock");
	TCase *tests = tcase_create("lock");

	tcase_set_timeout(tests, 100);
	tcase_add_checked_fixture(tests, setup, NULL);
	tcase_add_test(tests, a_seat_is_earned_and_is_closed_once_it_is_empty);
	tcase_add_test(tests, without_a_barrier_nobody_gets_a_seat);
	tcase_add_test(tests, threads_beyond_the_seats_take_the_mutex);
	tcase_add_test(tests, it_excludes_while_seats_open_and_close);
	suite_add_tcase(suite, tests);
	return suite;
}
