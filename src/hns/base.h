/* SPDX-License-Identifier: BSD-2-Clause */
/* Arithmetic, time and the lock of the data path. Nothing here knows RDMA. */
#ifndef DCA_RC_BASE_H
#define DCA_RC_BASE_H

#include <stdbool.h>
#include <stdint.h>

#define rc_unlikely(condition) __builtin_expect(!!(condition), 0)
#define rc_inline inline __attribute__((always_inline))
#define rc_out_of_line __attribute__((noinline))

#define RC_NS_PER_MS UINT64_C(1000000)
#define RC_NS_PER_SEC (1000 * RC_NS_PER_MS)

static inline uint32_t rc_min(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

static inline uint32_t rc_max(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

/* The least power of two that is no less than @count, which is under 2^31. */
static inline uint32_t rc_pow2(uint32_t count)
{
	return count <= 1 ? 1 : 2U << (31 - __builtin_clz(count - 1));
}

uint64_t dca__rc_now_ns(void);
/* Sleeps, and is no cancellation point: verbs calls are not. */
void dca__rc_nap(uint64_t ns);

/*
 * Taking it free costs one atomic exchange. A holder may be inside an ioctl, so
 * a thread that finds it taken spins only briefly, and then sleeps.
 */
struct rc_lock {
	uint32_t taken;
};

void dca__rc_lock_wait(struct rc_lock *lock);

static rc_inline bool rc_trylock(struct rc_lock *lock)
{
	return !__atomic_exchange_n(&lock->taken, 1, __ATOMIC_ACQUIRE);
}

static rc_inline void rc_lock(struct rc_lock *lock)
{
	if (rc_unlikely(!rc_trylock(lock)))
		dca__rc_lock_wait(lock);
}

static rc_inline void rc_unlock(struct rc_lock *lock)
{
	__atomic_store_n(&lock->taken, 0, __ATOMIC_RELEASE);
}

#endif
