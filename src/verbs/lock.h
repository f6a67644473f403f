/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The lock of a CQ or an SRQ. Free, it costs one atomic each way, where a mutex
 * costs two calls. It is handed to a sleeper directly, so a thread that polls
 * without pause cannot starve one that posts.
 */
#ifndef DCA_VERBS_LOCK_H
#define DCA_VERBS_LOCK_H

#include <semaphore.h>
#include <stdatomic.h>

/* Looks before a thread sleeps: a few microseconds, which most holds are under. */
#define LOCK_SPINS 4096

struct lock {
	atomic_int users; /* the holder and the sleepers */
	sem_t handed_over;
};

static inline void lock_init(struct lock *lock)
{
	atomic_init(&lock->users, 0);
	sem_init(&lock->handed_over, 0, 0);
}

static inline void lock_destroy(struct lock *lock)
{
	sem_destroy(&lock->handed_over);
}

static inline int lock_try(struct lock *lock)
{
	int nobody = 0;

	return atomic_compare_exchange_strong(&lock->users, &nobody, 1);
}

static __attribute__((cold, noinline, unused)) void lock_wait(struct lock *lock)
{
	for (int i = 0; i < LOCK_SPINS; i++) {
		if (!atomic_load_explicit(&lock->users, memory_order_relaxed) &&
		    lock_try(lock))
			return;
	}
	if (atomic_fetch_add(&lock->users, 1)) {
		while (sem_wait(&lock->handed_over))
			; /* A signal came. */
	}
}

static inline void lock_take(struct lock *lock)
{
	if (!lock_try(lock))
		lock_wait(lock);
}

static inline void lock_drop(struct lock *lock)
{
	if (__builtin_expect(atomic_fetch_sub(&lock->users, 1) != 1, 0))
		sem_post(&lock->handed_over);
}

#endif
