/* SPDX-License-Identifier: BSD-2-Clause */
/* Destinations: one record and one small index for each GID that a QP names. */
#ifndef DCA_CORE_DEST_H
#define DCA_CORE_DEST_H

#include <libdca/stats.h>

#include "../device/device.h"

/* In dest::charge: some of its QPs wait, so every change needs the pool's lock. */
#define DEST_HAS_WAITERS (UINT64_C(1) << 63)
/* A cap that no charge reaches, and that the bit above still exceeds. */
#define DEST_NO_CAP (DEST_HAS_WAITERS - 1)

/* The waiter that upkeep has seen at the front of a list, and since when. */
struct front {
	uint64_t rank; /* 0 if there is none */
	uint64_t since_ns;
};

/* It lives while a QP names it. The pool's lock guards all but @charge. */
struct dest {
	/*
	 * The bytes that its QPs hold. While they are all on one shard, that
	 * guards it; otherwise @shard is NULL and it changes atomically.
	 */
	_Alignas(8) uint64_t charge;
	struct shard *shard;

	uint64_t digest; /* of its GID, and its key in dests::by_digest */
	uint8_t gid[DCA_GID_SIZE];
	uint32_t index;
	uint32_t qps;

	/* The waiting queue's own: see queue.h. */
	struct list parked; /* waiters that its cap holds back, by rank */
	struct list parked_node; /* listed while there are any */
	struct waiter *unparked; /* the one that was let back into line */
	struct front front;
	uint32_t waiters;
	bool has_parked; /* also read without the lock */
	bool lets_pass; /* the first has timed out, so others may pass it */
};

/* The pool's lock guards it. */
struct dests {
	struct map by_digest;
	struct table by_index;
	/* Hard to guess, since peers choose their GIDs and must not make them collide. */
	uint64_t seed;
};

void dca__dests_init(struct dests *dests, struct device *device);
struct dest *dca__dest_find(const struct dests *dests, const uint8_t *gid);
/* Takes a reference. No GID gives NULL, which the calls below all accept. */
int dca__dest_get(struct dests *dests, const uint8_t *gid, struct dest **dest);
void dca__dest_put(struct dests *dests, struct dest *dest);
/* One of its QPs, which is on the slow path, will send on @shard. */
void dca__dest_join(struct dest *dest, struct shard *shard);
/* Adds to @charge, with wrapping, unless the bytes would then be over @cap. */
bool dca__dest_add(struct dest *dest, uint64_t amount, uint64_t cap);
/* NULL and all zeros name no destination. */
bool dca__gid_is_set(const uint8_t *gid);

/* Takes half of a GID into a digest, which starts as dests::seed. */
static inline uint64_t digest_step(uint64_t digest, uint64_t half)
{
	digest = (digest ^ half) * UINT64_C(0x9e3779b97f4a7c15);
	return digest ^ digest >> 32;
}

static inline struct dest *dest_at(const struct dests *dests, uint32_t index)
{
	return table_record(&dests->by_index, struct dest, index);
}

static inline uint64_t dest_bytes(const struct dest *dest)
{
	return READ_ONCE(dest->charge) & ~DEST_HAS_WAITERS;
}

/*
 * As dca__dest_add(), in the shard of one of its QPs and without the pool's lock. It also
 * fails if the destination has waiters.
 */
static always_inline bool dest_try_add(struct dest *dest, uint64_t amount,
				       uint64_t cap)
{
	uint64_t old = READ_ONCE(dest->charge);

	if (likely(dest->shard)) {
		if (unlikely(old + amount > cap))
			return false;
		WRITE_ONCE(dest->charge, old + amount);
		return true;
	}
	while (old + amount <= cap) {
		if (__atomic_compare_exchange_n(
			    &dest->charge, &old, old + amount, true,
			    __ATOMIC_RELAXED, __ATOMIC_RELAXED))
			return true;
	}
	return false;
}

#endif
