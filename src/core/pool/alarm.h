/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Telling whoever tends the pool that there is work: the wake hook, the
 * descriptor, the worker, and threads that sleep in a claim.
 */
#ifndef DCA_CORE_ALARM_H
#define DCA_CORE_ALARM_H

#include "../qp/qp.h"

/* A thread that sleeps with the pool's lock dropped. It lies on that thread's stack. */
struct sleeper {
	struct list node;
	pthread_cond_t cond; /* from cond_init_monotonic() */
	uint64_t upkeep_ns; /* when that was due as it fell asleep */
	bool does_upkeep; /* so it must wake when that is due sooner */
	/* What a claim waits for: room in @ring, or else a turn. NULL for the worker. */
	const struct dca_qp *qp;
	enum dca_ring ring;
	bool wants_room;
};

/* The pool's lock guards it. Times are on CLOCK_MONOTONIC, with 0 for at once. */
struct alarm {
	uint64_t maintain_ns;
	uint64_t services_ns; /* the soonest of them */
	uint64_t stalls_ns; /* when dispatch next looks for stalled QPs */
	uint64_t stalls_earliest_ns; /* even if urgent, which bounds its cost */
	struct list sleepers;
	int fd; /* a timerfd, or -1 before its first use */
	uint64_t armed_ns; /* what @fd is set for; 0 if it must be set again */
	uint64_t fires_ns; /* which is sooner if that is very far off */
	uint32_t services_with_events;
	uint32_t rounds; /* of upkeep that found something due */
	bool resting; /* at the floor with nothing out, when maintain last looked */
	bool has_promised; /* maintain gave a next_ns, so changes need a wake */
	bool promise_omits_services; /* that next_ns did, as they were running */
	bool asked; /* a wake for maintain has been given, and not yet answered */
	bool crowded_out; /* services filled the last dispatch with their events */
	bool loss_told;
};

void dca__alarm_init(struct dca_pool *pool);
void dca__alarm_free(struct alarm *alarm);
/* Passes on what has changed during a call. It never drops the lock. */
void dca__alarm_update(struct dca_pool *pool);
/* Runs the wake hook for upkeep, unless the worker does that. */
void dca__alarm_wake_for_upkeep(struct dca_pool *pool);

/* Drops the lock until @until_ns or what the sleeper waits for, or a little sooner. */
void dca__sleep(struct dca_pool *pool, struct sleeper *sleeper,
		uint64_t until_ns);

static inline uint64_t alarm_upkeep_ns(const struct alarm *alarm)
{
	return min_u64(alarm->maintain_ns, alarm->services_ns);
}

#endif
