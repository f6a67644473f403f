/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The lock of a CQ or an SRQ: a futex mutex that can be biased to one thread.
 *
 * A thread that takes it many times in a row is given a *seat*, and from then on
 * enters with plain loads and stores. Any other thread takes the mutex, closes
 * the seat, and waits until it is empty. A seat belongs to one thread for good,
 * because a thread that was preempted on its way in may write to it at any time.
 */
#ifndef DCA_VERBS_LOCK_H
#define DCA_VERBS_LOCK_H

#include <stdatomic.h>

#include "../../common/sync.h"

/* Further threads always take the mutex. */
#define LOCK_SEATS 4

struct seat {
	uintptr_t thread; /* 0 until it is given out */
	bool taken; /* only that thread writes it */
};

/* To change it takes the mutex. Whoever holds the lock may read @held. */
struct lock {
	struct seat *open; /* or &@nobody */
	/* The last to open; NULL once that is closed and empty. */
	struct seat *held;
	struct seat seats[LOCK_SEATS], nobody;
	atomic_int mutex;
	bool may_bias;
	uint32_t streak; /* times in a row that @last_thread took the mutex */
	uintptr_t last_thread;
	uint64_t closed_ns; /* when a seat was last closed */
};

void dca__lock_init(struct lock *lock);
void dca__lock_take_mutex(struct lock *lock);
void dca__lock_drop_mutex(struct lock *lock);
/* For a forked child: whether a thread had it at the fork. */
bool dca__lock_was_held(const struct lock *lock);

/* Takes the lock if it is biased to this thread. */
static always_inline bool lock_take_seat(struct lock *lock)
{
	struct seat *seat = __atomic_load_n(&lock->open, __ATOMIC_ACQUIRE);

	if (unlikely(!READS_AS(seat->thread, this_thread())))
		return false;
	WRITE_ONCE(seat->taken, true);
	/* A thread that closes the seat supplies the processor's barrier. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (unlikely(!READS_AS(lock->open, seat))) {
		__atomic_store_n(&seat->taken, false, __ATOMIC_RELEASE);
		return false;
	}
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	return true;
}

static always_inline void lock_take(struct lock *lock)
{
	if (!lock_take_seat(lock))
		dca__lock_take_mutex(lock);
}

/* For a lock that was taken by lock_take_seat(), and has not been dropped since. */
static always_inline void lock_drop_seat(struct lock *lock)
{
	__atomic_store_n(&lock->held->taken, false, __ATOMIC_RELEASE);
}

static always_inline void lock_drop(struct lock *lock)
{
	if (likely(lock->held))
		lock_drop_seat(lock);
	else
		dca__lock_drop_mutex(lock);
}

#endif
