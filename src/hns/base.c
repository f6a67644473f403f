// SPDX-License-Identifier: BSD-2-Clause
#include <pthread.h>
#include <time.h>

#include "base.h"

/* Some tens of microseconds: far longer than a post or a poll holds a lock. */
#define SPINS 50000
#define LOCK_NAP_NS 20000

uint64_t dca__rc_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * RC_NS_PER_SEC + (uint64_t)now.tv_nsec;
}

void dca__rc_nap(uint64_t ns)
{
	const struct timespec time = { .tv_sec = (time_t)(ns / RC_NS_PER_SEC),
				       .tv_nsec = (long)(ns % RC_NS_PER_SEC) };
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	nanosleep(&time, NULL);
	pthread_setcancelstate(cancel_state, NULL);
}

void dca__rc_lock_wait(struct rc_lock *lock)
{
	unsigned int spins = 0;

	while (__atomic_load_n(&lock->taken, __ATOMIC_RELAXED) ||
	       !rc_trylock(lock)) {
		if (spins < SPINS)
			spins++;
		else
			dca__rc_nap(LOCK_NAP_NS);
	}
}
