// SPDX-License-Identifier: BSD-2-Clause
#include "base.h"

/* Some tens of microseconds: far longer than a post or a poll holds a lock. */
#define SPINS 50000
#define LOCK_NAP_NS 20000

void dca__rc_lock_wait(struct rc_lock *lock)
{
	unsigned int spins = 0;

	while (__atomic_load_n(&lock->taken, __ATOMIC_RELAXED) ||
	       !rc_trylock(lock)) {
		if (spins < SPINS)
			spins++;
		else
			nap(LOCK_NAP_NS);
	}
}
