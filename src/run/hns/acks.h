/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef DCA_RC_ACKS_H
#define DCA_RC_ACKS_H

#include <pthread.h>

#include "base.h"

/*
 * An object outlives its destroy command until the program has acknowledged its
 * events; libibverbs counts those in @acked. The kernel says how many it has
 * @reported, unless the device is gone. Then our own count of those @given out
 * has to do.
 */
static inline void rc_await_acks(pthread_mutex_t *mutex, pthread_cond_t *cond,
				 const uint32_t *acked, uint32_t reported,
				 const uint32_t *given)
{
	pthread_mutex_lock(mutex);
	while (*acked !=
	       (reported ? reported : __atomic_load_n(given, __ATOMIC_RELAXED)))
		pthread_cond_wait(cond, mutex);
	pthread_mutex_unlock(mutex);
}

#endif
