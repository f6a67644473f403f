/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The lock of a CQ or an SRQ: a futex mutex, inlined. Free, it costs one atomic
 * each way, where a pthread mutex costs two calls.
 *
 * Whoever comes first takes it, even past a sleeper. Were it handed to the
 * sleeper, a poster and a poller would go on waking each other for every call.
 */
#ifndef DCA_VERBS_LOCK_H
#define DCA_VERBS_LOCK_H

#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Looks before a thread sleeps: a few microseconds, which most holds are under. */
#define LOCK_SPINS 4096

enum lock_state {
	LOCK_FREE,
	LOCK_HELD,
	LOCK_WANTED, /* held, and a thread may be asleep on it */
};

struct lock {
	atomic_int state;
};

static inline void lock_init(struct lock *lock)
{
	atomic_init(&lock->state, LOCK_FREE);
}

static inline bool lock_try_as(struct lock *lock, enum lock_state state)
{
	int expected = LOCK_FREE;

	return atomic_compare_exchange_strong(&lock->state, &expected, state);
}

static inline bool lock_try(struct lock *lock)
{
	return lock_try_as(lock, LOCK_HELD);
}

static inline void lock_futex(struct lock *lock, int operation, int value)
{
	int saved = errno;

	syscall(SYS_futex, &lock->state, operation, value, NULL);
	errno = saved;
}

static __attribute__((cold, noinline, unused)) void lock_wait(struct lock *lock)
{
	/* A thread that has slept cannot know that it was the only one. */
	for (enum lock_state state = LOCK_HELD;; state = LOCK_WANTED) {
		for (int i = 0; i < LOCK_SPINS; i++) {
			if (atomic_load_explicit(&lock->state,
						 memory_order_relaxed) ==
				    LOCK_FREE &&
			    lock_try_as(lock, state))
				return;
		}
		if (atomic_exchange(&lock->state, LOCK_WANTED) == LOCK_FREE)
			return;
		lock_futex(lock, FUTEX_WAIT_PRIVATE, LOCK_WANTED);
	}
}

static __attribute__((cold, noinline, unused)) void lock_wake(struct lock *lock)
{
	atomic_store(&lock->state, LOCK_FREE);
	lock_futex(lock, FUTEX_WAKE_PRIVATE, 1);
}

static inline void lock_take(struct lock *lock)
{
	if (!lock_try(lock))
		lock_wait(lock);
}

static inline void lock_drop(struct lock *lock)
{
	if (__builtin_expect(atomic_fetch_sub(&lock->state, 1) != LOCK_HELD, 0))
		lock_wake(lock);
}

#endif
