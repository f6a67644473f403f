/* SPDX-License-Identifier: BSD-2-Clause */
/* The lock of the data path, and the sizes of rings. Nothing here knows RDMA. */
#ifndef DCA_RC_BASE_H
#define DCA_RC_BASE_H

#include <assert.h>

#include "../../common/util.h"

/* An invariant, which -Dchecks=enabled tests. */
#ifdef DCA_CHECKS
#define rc_check(condition) assert(condition)
#else
#define rc_check(condition) ((void)sizeof(condition))
#endif

/* The least power of two that is no less than @count, which is under 2^31. */
static inline uint32_t rc_pow2(uint32_t count)
{
	return (uint32_t)(UINT64_C(1) << log2_round_up(count));
}

/*
 * Taking it free costs one atomic exchange. A holder may be inside an ioctl, so
 * a thread that finds it taken spins only briefly, and then sleeps.
 */
struct rc_lock {
	uint32_t taken;
};

void dca__rc_lock_wait(struct rc_lock *lock);

static always_inline bool rc_trylock(struct rc_lock *lock)
{
	return !__atomic_exchange_n(&lock->taken, 1, __ATOMIC_ACQUIRE);
}

static always_inline void rc_lock(struct rc_lock *lock)
{
	if (unlikely(!rc_trylock(lock)))
		dca__rc_lock_wait(lock);
}

static always_inline void rc_unlock(struct rc_lock *lock)
{
	__atomic_store_n(&lock->taken, 0, __ATOMIC_RELEASE);
}

#endif
