/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The hub: what one pool's wrapped CQs and SRQs share. It is their one service,
 * so the core's upkeep costs the same however many they are.
 *
 * Locks are taken in this order: verbs_wrappers::hubs_lock, hub::upkeep_lock,
 * exposures::lock, a CQ's, hub::srqs_lock, an SRQ's, hub::lock or
 * verbs_wrappers::lock, the core's.
 */
#ifndef DCA_VERBS_HUB_H
#define DCA_VERBS_HUB_H

#include <sys/types.h>

#include <libdca/dca.h>

#include "../../core/base/table.h"
#include "lock.h"
#include "util.h"

/* How closely upkeep watches a CQ. */
enum watch {
	WATCH_BUSY, /* its requests move, or just did */
	WATCH_SLOW, /* it waits for something that takes long */
	WATCH_NONE,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it parts cache lines. */
struct hub {
	/* Every post or poll reads these, with no lock. They seldom change. */
	uint32_t hungry; /* receive queues that wait for leases */
	bool has_reserves; /* one has ever been made */
	bool has_srqs;
	bool lost; /* the device is */

	/* Constant */
	struct dca_pool *pool;
	struct dca_service *service;
	struct verbs_device *device;
	struct dca_service_info info;
	struct exposures *exposures;
	pid_t owner;

	struct list qps; /* for dumps; under verbs_wrappers::lock */
	void (*on_hunger)(struct hub *hub); /* as @hungry leaves 0 */
	/* In each call, until it is 0 again. */
	void (*feed_hungry)(struct hub *hub);

	/* Under verbs_wrappers::hubs_lock */
	struct list node;
	uint32_t users; /* CQs and SRQs */

	/* Atomic */
	_Alignas(8) uint64_t pin_limit; /* as last looked up */
	_Alignas(8) uint64_t receive_bytes; /* that stay posted for good */
	uint32_t probes; /* in flight, on all CQs: see post/submit.c */
	bool has_had_sig_all; /* one has completed */

	/* Upkeep holds it throughout, so no CQ, QP or SRQ goes under its hands. */
	_Alignas(64) pthread_mutex_t upkeep_lock;
	struct list cqs;
	uint64_t slow_visit_ns; /* when CQs of WATCH_SLOW are next visited */
	bool loss_told;

	/* To change the list takes upkeep_lock too. */
	pthread_mutex_t srqs_lock;
	struct list srqs;

	pthread_mutex_t lock; /* for the rest */
	struct list watched[WATCH_NONE]; /* CQs */
	uint32_t watched_count[WATCH_NONE];
	struct table wrappers; /* of QPs */
	struct list with_events; /* QPs */
	struct list tended; /* receive queues that have asked for upkeep */
	uint32_t tended_count;
};

/* What each of many leases of @length pins: its size class, and its part of a mem's end. */
uint64_t dca__hub_lease_cost(const struct hub *hub, uint32_t length);
/* The most that the pool's cap and RLIMIT_MEMLOCK let leases hold. */
uint64_t dca__hub_budget(struct hub *hub, bool control);
/* Whether a loan can never be had beside the receives. It logs the limit. */
bool dca__hub_can_never_lend(struct hub *hub, uint32_t length, bool control,
			     bool was_refused_pinning);
/* Gives @error back. If it is -ENODEV, upkeep will end every wait. */
int dca__hub_note_error(struct hub *hub, int error);

/* A forked child may only destroy. It can trust no lock, and owns no queue. */
static inline bool hub_is_inherited(const struct hub *hub)
{
	return getpid() != hub->owner;
}

#endif
