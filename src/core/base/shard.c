// SPDX-License-Identifier: BSD-2-Clause
#include <sched.h>
#include <sys/mman.h>

#include "pages.h"
#include "shard.h"

#define SPINS 1000U
#define YIELDS 100U
#define NAP_NS 50000

static_assert(sizeof(struct shards) == DCA_PAGE_SIZE, "found by masking");

struct shards *dca__shards_new(void)
{
	struct shards *shards = dca__map_aligned(sizeof(*shards), 1);

	if (!shards)
		return NULL;
	/* Where this is unknown, a child is still caught before each op. */
	madvise(shards, sizeof(*shards), MADV_WIPEONFORK);
	dca__shards_reset(shards);
	return shards;
}

void dca__shards_free(struct shards *shards)
{
	munmap(shards, sizeof(*shards));
}

void dca__shards_reset(struct shards *shards)
{
	for (int i = 0; i < SHARDS; i++)
		shard_unlock(&shards->of_threads[i]);
	shard_unlock(&shards->of_qp_nums);
	shards->intact = true;
}

uint32_t dca__shards_assign(struct shards *shards)
{
	uintptr_t self = (uintptr_t)pthread_self();
	uint32_t index;

	for (index = 0; index < min_u32(shards->assigned, SHARDS); index++) {
		if (shards->of_threads[index].thread == self)
			return index;
	}
	/* Once all are taken, the oldest has most likely lost its thread. */
	index = shards->assigned++ % SHARDS;
	WRITE_ONCE(shards->of_threads[index].thread, self);
	return index;
}

static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

bool dca__shard_spin(struct shard *shard)
{
	size_t offset = (uintptr_t)shard % sizeof(struct shards);
	const struct shards *shards = (void *)((char *)shard - offset);
	uint32_t tries = 0;

	if (!shards->intact)
		return false;
	while (!READ_ONCE(shard->unlocked) || !shard_trylock(shard)) {
		/* Yielding does not let an owner of lower priority run. */
		if (tries == SPINS + YIELDS)
			nanosleep(&(struct timespec){ .tv_nsec = NAP_NS },
				  NULL);
		else if (tries++ >= SPINS)
			sched_yield();
		else
			relax();
	}
	return true;
}
