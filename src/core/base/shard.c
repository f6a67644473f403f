// SPDX-License-Identifier: BSD-2-Clause
#include <sys/mman.h>

#include "pages.h"
#include "shard.h"

/* An owner that takes the lock this often in a row gets its gate back. */
#define STREAK_TO_REOPEN 1024U

#define MAPPED_SIZE ((1 + SHARDS) * sizeof(struct shard))

static void start(struct shards *shards, struct shard *shard, uintptr_t owner)
{
	*shard = (struct shard){
		.intact = true, .unlocked = 1, .owner = owner, .shards = shards
	};
	if (!shards->threaded)
		shard->gate = GATE_OPEN_TO_ALL;
	else if (READ_ONCE(shards->has_membarrier))
		shard->gate = owner;
}

int dca__shards_init(struct shards *shards, bool threaded)
{
	*shards = (struct shards){ .all = dca__map(MAPPED_SIZE, 0),
				   .threaded = threaded };
	if (!shards->all)
		return -ENOMEM;
	/* Where this is unknown, a child is still caught before each op. */
	madvise(shards->all, MAPPED_SIZE, MADV_WIPEONFORK);
	shards->has_membarrier = threaded && fence_prepare();
	start(shards, shards_spare(shards), 0);
	return 0;
}

void dca__shards_free(struct shards *shards)
{
	munmap(shards->all, MAPPED_SIZE);
}

uint32_t dca__shards_find(const struct shards *shards)
{
	uint32_t count = __atomic_load_n(&shards->count, __ATOMIC_ACQUIRE);
	uintptr_t self = this_thread();

	for (uint32_t number = 0; number < count; number++) {
		if (shards->owners[number] == self || !shards->threaded)
			return number;
	}
	return count == SHARDS ? thread_hash(16) % SHARDS : SHARDS;
}

uint32_t dca__shards_assign(struct shards *shards)
{
	uint32_t number = dca__shards_find(shards);

	if (number < SHARDS)
		return number;
	number = shards->count;
	if (number)
		WRITE_ONCE(shards->used_by_several, true);
	shards->owners[number] = this_thread();
	start(shards, shard_at(shards, number), this_thread());
	__atomic_store_n(&shards->count, number + 1, __ATOMIC_RELEASE);
	return number;
}

void dca__shards_close(struct shards *shards)
{
	for (uint32_t number = 0; number < shards->count; number++) {
		struct shard *shard = shard_at(shards, number);

		dca__shard_lock(shard);
		WRITE_ONCE(shard->gate, GATE_SHUT);
		shard->closed = true;
		shard_unlock(shard);
	}
}

void dca__shards_revive(struct shards *shards)
{
	for (uint32_t i = 0; i <= shards->count; i++) {
		start(shards, &shards->all[i], 0);
		shards->all[i].gate = GATE_SHUT;
		shards->all[i].closed = true;
	}
}

static never_inline void shut_gate(struct shard *shard)
{
	uint32_t tries = 0;

	WRITE_ONCE(shard->shards->used_by_several, true);
	__atomic_store_n(&shard->gate, GATE_SHUT, __ATOMIC_SEQ_CST);
	/* After this, either the owner sees the gate shut or we see it inside. */
	if (!fence_all_threads())
		WRITE_ONCE(shard->shards->has_membarrier, false);
	while (__atomic_load_n(&shard->inside, __ATOMIC_ACQUIRE))
		back_off(&tries);
}

static void note_owner(struct shard *shard)
{
	if (++shard->owner_streak < STREAK_TO_REOPEN || shard->closed ||
	    !READ_ONCE(shard->shards->has_membarrier))
		return;
	shard->owner_streak = 0;
	WRITE_ONCE(shard->gate, shard->owner);
}

static void note_remote_thread(struct shard *shard)
{
	uintptr_t gate = READ_ONCE(shard->gate);

	if (gate != GATE_SHUT && gate != GATE_OPEN_TO_ALL)
		shut_gate(shard);
	else if (unlikely(!READ_ONCE(shard->shards->used_by_several)) &&
		 shard->owner && shard->shards->threaded)
		WRITE_ONCE(shard->shards->used_by_several, true);
	shard->owner_streak = 0;
}

bool dca__shard_lock(struct shard *shard)
{
	uint32_t tries = 0;

	if (unlikely(!shard->intact))
		return false;
	while (!__atomic_exchange_n(&shard->unlocked, 0, __ATOMIC_ACQUIRE)) {
		do
			back_off(&tries);
		while (!READ_ONCE(shard->unlocked));
	}
	if (shard->owner == this_thread())
		note_owner(shard);
	else
		note_remote_thread(shard);
	shard->entered_by_lock = true;
	return true;
}
