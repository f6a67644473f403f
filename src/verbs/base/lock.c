// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <linux/futex.h>

#include "lock.h"
#include "util.h"

/* Looks before a thread sleeps: a few microseconds, which most holds are under. */
#define MUTEX_SPINS 32U
#define STREAK_TO_BIAS 256U
/* Closing a seat interrupts every running thread, so it must stay rare. */
#define LEAST_UNBIASED_NS (8 * NS_PER_MS)

enum mutex_state {
	MUTEX_FREE,
	MUTEX_HELD,
	MUTEX_WANTED, /* held, and a thread may be asleep on it */
};

void dca__lock_init(struct lock *lock)
{
	*lock = (struct lock){ .open = &lock->nobody,
			       .may_bias = fence_prepare() };
}

static void futex(struct lock *lock, int operation, int value)
{
	int saved = errno;

	syscall(SYS_futex, &lock->mutex, operation, value, NULL);
	errno = saved;
}

static bool try_mutex(struct lock *lock, enum mutex_state state)
{
	int expected = MUTEX_FREE;

	return atomic_load_explicit(&lock->mutex, memory_order_relaxed) ==
		       MUTEX_FREE &&
	       atomic_compare_exchange_strong(&lock->mutex, &expected, state);
}

/*
 * Whoever comes first takes it, even past a sleeper. Were it handed to the
 * sleeper, a poster and a poller would go on waking each other for every call.
 */
static never_inline void await_mutex(struct lock *lock)
{
	/* A thread that has slept cannot know that it was the only one. */
	for (enum mutex_state state = MUTEX_HELD;; state = MUTEX_WANTED) {
		for (uint32_t tries = 0; tries < MUTEX_SPINS;) {
			back_off(&tries);
			if (try_mutex(lock, state))
				return;
		}
		if (atomic_exchange(&lock->mutex, MUTEX_WANTED) == MUTEX_FREE)
			return;
		futex(lock, FUTEX_WAIT_PRIVATE, MUTEX_WANTED);
	}
}

static never_inline void close_seat(struct lock *lock)
{
	const struct seat *seat = lock->open;
	uint32_t tries = 0;

	__atomic_store_n(&lock->open, &lock->nobody, __ATOMIC_SEQ_CST);
	/* After this, either its thread sees it closed or we see it taken. */
	lock->may_bias = fence_all_threads();
	while (__atomic_load_n(&seat->taken, __ATOMIC_ACQUIRE))
		back_off(&tries);
	lock->held = NULL;
	lock->closed_ns = coarse_ns();
}

static never_inline void open_seat(struct lock *lock)
{
	if (!lock->may_bias ||
	    coarse_ns() - lock->closed_ns < LEAST_UNBIASED_NS)
		return;
	for (struct seat *seat = lock->seats; seat < lock->seats + LOCK_SEATS;
	     seat++) {
		if (!seat->thread)
			WRITE_ONCE(seat->thread, this_thread());
		if (seat->thread == this_thread()) {
			lock->held = seat;
			__atomic_store_n(&lock->open, seat, __ATOMIC_RELEASE);
			return;
		}
	}
}

void dca__lock_take_mutex(struct lock *lock)
{
	if (!try_mutex(lock, MUTEX_HELD))
		await_mutex(lock);
	if (unlikely(lock->open != &lock->nobody))
		close_seat(lock);
	lock->streak = lock->last_thread == this_thread() ? lock->streak + 1 :
							    1;
	lock->last_thread = this_thread();
}

void dca__lock_drop_mutex(struct lock *lock)
{
	if (unlikely(lock->streak % STREAK_TO_BIAS == 0))
		open_seat(lock);
	if (atomic_exchange(&lock->mutex, MUTEX_FREE) == MUTEX_WANTED)
		futex(lock, FUTEX_WAKE_PRIVATE, 1);
}

bool dca__lock_was_held(const struct lock *lock)
{
	return atomic_load(&lock->mutex) != MUTEX_FREE || lock->open->taken;
}
