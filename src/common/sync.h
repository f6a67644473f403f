/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What biased locks are made of. Their owner enters with plain stores. Another
 * thread revokes that, and pays for the memory barrier that the owner left out.
 */
#ifndef DCA_COMMON_SYNC_H
#define DCA_COMMON_SYNC_H

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util.h"

/* For a field that is read without its lock. These are plain moves. */
#define READ_ONCE(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define WRITE_ONCE(field, value) \
	__atomic_store_n(&(field), value, __ATOMIC_RELAXED)

/* The same, in order with what follows or precedes. */
#define READ_ACQUIRE(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define WRITE_RELEASE(field, value) \
	__atomic_store_n(&(field), value, __ATOMIC_RELEASE)

/*
 * READ_ONCE(field) == value, and a change by a field's only writer. On x86 each is one
 * instruction, which gcc misses.
 */
#if defined(__x86_64__) && !defined(__clang__)
#define READS_AS(field, value)                                        \
	__extension__({                                               \
		bool equal_;                                          \
		__asm__ volatile("cmp%z1 %2, %1"                      \
				 : "=@ccz"(equal_)                    \
				 : "m"(field),                        \
				   "er"((__typeof__(field))(value))); \
		equal_;                                               \
	})
#define ADD_ONCE(field, value)  \
	__asm__("add%z0 %1, %0" \
		: "+m"(field)   \
		: "er"((__typeof__(field))(value)))
#else
#define READS_AS(field, value) (READ_ONCE(field) == (value))
#define ADD_ONCE(field, value) \
	WRITE_ONCE(field, (field) + (__typeof__(field))(value))
#endif

/* Kernel ABI that libc leaves to the kernel's own headers. */
#define MEMBARRIER_PRIVATE_EXPEDITED (1 << 3)
#define MEMBARRIER_REGISTER_PRIVATE_EXPEDITED (1 << 4)

/* Each look takes the lock's line from its holder, so a waiter looks seldom. */
#define PAUSES_IN_A_SPIN 8U
#define SPINS 128U
#define YIELDS 100U
#define BACK_OFF_NAP_NS 50000

/* Tells live threads apart. A new thread may get the value of a dead one. */
static always_inline uintptr_t this_thread(void)
{
#if defined(__clang__) || __GNUC__ >= 11
	/* One load, where pthread_self() is a call. */
	return (uintptr_t)__builtin_thread_pointer();
#else
	return (uintptr_t)pthread_self();
#endif
}

static inline void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/* One step of a wait for another thread. *@tries starts at 0. */
static inline void back_off(uint32_t *tries)
{
	/* Yielding does not let a holder of lower priority run. */
	if (*tries == SPINS + YIELDS) {
		nap(BACK_OFF_NAP_NS);
	} else if ((*tries)++ >= SPINS) {
		sched_yield();
	} else {
		for (uint32_t i = 0; i < PAUSES_IN_A_SPIN; i++)
			relax();
	}
}

/* Returns whether fence_all_threads() is cheap enough to bias a lock. */
static inline bool fence_prepare(void)
{
	return !syscall(SYS_membarrier, MEMBARRIER_REGISTER_PRIVATE_EXPEDITED,
			0U, 0);
}

/*
 * Runs a memory barrier on every thread. A seccomp filter that came later may
 * refuse that. It then waits two scheduler ticks instead, and returns false.
 */
static inline bool fence_all_threads(void)
{
	uint64_t until_ns;

	if (!syscall(SYS_membarrier, MEMBARRIER_PRIVATE_EXPEDITED, 0U, 0))
		return true;
	until_ns = monotonic_ns() + 20 * NS_PER_MS;
	while (monotonic_ns() < until_ns)
		nap(NS_PER_MS);
	return false;
}

#endif
