/* SPDX-License-Identifier: BSD-2-Clause */
/* Compiler hints, arithmetic, the system clock, and threads and their waits. */
#ifndef DCA_COMMON_UTIL_H
#define DCA_COMMON_UTIL_H

#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
/* Unoptimized, one copy is easier to debug, and its branches are counted once. */
#ifdef __OPTIMIZE__
#define always_inline inline __attribute__((__always_inline__))
#else
#define always_inline inline
#endif
#define never_inline __attribute__((__noinline__))

#ifdef DCA_CHECKS
#define CHECKING true
#define CHECK(condition) assert(condition)
#else
#define CHECKING false
#define CHECK(condition) ((void)(false && (condition)))
#endif

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define NEVER UINT64_MAX /* as a time */
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SEC UINT64_C(1000000000)

static inline uint32_t min_u32(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

static inline uint32_t max_u32(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t sub_or_zero(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* Stops short of NEVER. */
static inline uint64_t time_after(uint64_t time_ns, uint64_t delay_ns)
{
	uint64_t last = NEVER - 1;

	return delay_ns > sub_or_zero(last, time_ns) ? last :
						       time_ns + delay_ns;
}

static inline uint64_t div_round_up(uint64_t value, uint64_t step)
{
	return value / step + (value % step != 0);
}

static inline uint64_t round_up(uint64_t value, uint64_t step)
{
	return div_round_up(value, step) * step;
}

static inline uint64_t round_down(uint64_t value, uint64_t step)
{
	return value - value % step;
}

static inline bool is_power_of_two(uint64_t value)
{
	return value && !(value & (value - 1));
}

static inline unsigned int log2_round_up(uint64_t value)
{
	return value > 1 ? 64U - (unsigned int)__builtin_clzll(value - 1) : 0;
}

/* A word whose lowest @count bits are set, for 1 to 64. */
static inline uint64_t low_bits(uint32_t count)
{
	return UINT64_MAX >> (64 - count);
}

/*
 * These bracket a wait, or a backend's code. A thread that was cancelled there
 * would leave a lock or a job taken for good.
 */
static inline int defer_cancel(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

static inline void allow_cancel(int state)
{
	pthread_setcancelstate(state, &state);
}

static inline struct timespec timespec_of(uint64_t time_ns)
{
	return (struct timespec){ .tv_sec = (time_t)(time_ns / NS_PER_SEC),
				  .tv_nsec = (long)(time_ns % NS_PER_SEC) };
}

static inline void nap(uint64_t ns)
{
	const struct timespec span = timespec_of(ns);
	int state = defer_cancel();

	nanosleep(&span, NULL);
	allow_cancel(state);
}

static inline void cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
	int state = defer_cancel();

	pthread_cond_wait(cond, mutex);
	allow_cancel(state);
}

/* Its deadlines are then times of monotonic_ns(). */
static inline void cond_init_monotonic(pthread_cond_t *cond)
{
	pthread_condattr_t clock;

	pthread_condattr_init(&clock);
	pthread_condattr_setclock(&clock, CLOCK_MONOTONIC);
	pthread_cond_init(cond, &clock);
	pthread_condattr_destroy(&clock);
}

#define THREAD_NAME "libdca"

/* As pthread_create(). Signals are for the program's own threads. */
static inline int start_thread_without_signals(pthread_t *thread,
					       void *(*run)(void *), void *arg)
{
	sigset_t all, before;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!error)
		pthread_setname_np(*thread, THREAD_NAME);
	return error;
}

static inline uint64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_SEC + (uint64_t)now.tv_nsec;
}

#endif
