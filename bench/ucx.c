// SPDX-License-Identifier: BSD-2-Clause
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ucs/datastruct/mpool.h>

#include "classes.h"

#define ELEMENTS_PER_CHUNK 64

struct ucx_pool {
	ucs_mpool_t mpool;
	pthread_spinlock_t lock;
	uint64_t bytes;
	size_t chunk_size;
};

static ucs_status_t map_chunk(ucs_mpool_t *mpool, size_t *size, void **chunk)
{
	struct ucx_pool *pool = (struct ucx_pool *)mpool;
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	/* As in UCX's own allocators, the pool gets the whole of the last page. */
	*size = (*size + page - 1) / page * page;
	*chunk = mmap(NULL, *size, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(*chunk != MAP_FAILED, "mmap");
	pool->chunk_size = *size;
	pool->bytes += *size;
	return UCS_OK;
}

static void unmap_chunk(ucs_mpool_t *mpool, void *chunk)
{
	munmap(chunk, ((struct ucx_pool *)mpool)->chunk_size);
}

static void *open_pool(const struct load *load)
{
	static ucs_mpool_ops_t ops = { .chunk_alloc = map_chunk,
				       .chunk_release = unmap_chunk };
	struct ucx_pool *pool = allocate_lines(sizeof(*pool));

	pthread_spin_init(&pool->lock, PTHREAD_PROCESS_PRIVATE);
	require(ucs_mpool_init(&pool->mpool, 0, element_size(load), 0, 64,
			       ELEMENTS_PER_CHUNK, UINT32_MAX, &ops,
			       "bench") == UCS_OK,
		"ucs_mpool_init");
	return pool;
}

void *ucx_open_rings(void)
{
	return open_pool(&(struct load){ 0 });
}

void ucx_close(void *pool)
{
	ucs_mpool_cleanup(pool, 1);
	free(pool);
}

uint64_t ucx_bytes(const void *pool)
{
	return ((const struct ucx_pool *)pool)->bytes;
}

void *ucx_get(void *pool)
{
	return ucs_mpool_get(pool);
}

void ucx_put(void *pool, void *ring)
{
	(void)pool;
	ucs_mpool_put(ring);
}

static always_inline void *get_locked(void *pool)
{
	pthread_spinlock_t *lock = &((struct ucx_pool *)pool)->lock;
	void *buffer;

	pthread_spin_lock(lock);
	buffer = ucs_mpool_get(pool);
	pthread_spin_unlock(lock);
	return buffer;
}

static always_inline void put_locked(void *pool, void *buffer)
{
	pthread_spinlock_t *lock = &((struct ucx_pool *)pool)->lock;

	pthread_spin_lock(lock);
	ucs_mpool_put(buffer);
	pthread_spin_unlock(lock);
}

DEFINE_RING_RUN(run_rings, 1, ucx_get, ucx_put)
DEFINE_RING_RUN(run_rings_locked, 1, get_locked, put_locked)
DEFINE_RING_RUN(run_batch, load->batch, ucx_get, ucx_put)
DEFINE_BUFFER_RUN(run_buffers, ucx_get, ucx_put)
DEFINE_BUFFER_RUN(run_buffers_locked, get_locked, put_locked)

const struct contender ucx_rings =
	PEER("ucs_mpool", open_pool, ucx_close, run_rings);
const struct contender ucx_rings_locked =
	PEER("ucs_mpool, locked", open_pool, ucx_close, run_rings_locked);
const struct contender ucx_batch =
	PEER("ucs_mpool", open_pool, ucx_close, run_batch);
const struct contender ucx_buffers =
	PEER("ucs_mpool", open_pool, ucx_close, run_buffers);
const struct contender ucx_buffers_locked =
	PEER("ucs_mpool, locked", open_pool, ucx_close, run_buffers_locked);

static void *open_classes(const struct load *load)
{
	void **pools = allocate(CLASSES, sizeof(*pools));

	(void)load;
	for (uint32_t i = 0; i < CLASSES; i++)
		pools[i] = open_pool(
			&(struct load){ .length = SHORTEST_MESSAGE << i });
	return pools;
}

static void close_classes(void *pools)
{
	for (uint32_t i = 0; i < CLASSES; i++)
		ucx_close(((void **)pools)[i]);
	free(pools);
}

DEFINE_CLASS_PEER(ucx_sends, "ucs_mpool", true, open_classes, close_classes,
		  ucx_get, ucx_put);
DEFINE_CLASS_PEER(ucx_sends_locked, "ucs_mpool, locked", true, open_classes,
		  close_classes, get_locked, put_locked);
DEFINE_CLASS_PEER(ucx_leases, "ucs_mpool", false, open_classes, close_classes,
		  ucx_get, ucx_put);
DEFINE_CLASS_PEER(ucx_leases_locked, "ucs_mpool, locked", false, open_classes,
		  close_classes, get_locked, put_locked);

static void *open_growing(const uint32_t *peaks)
{
	(void)peaks;
	return open_classes(NULL);
}

static uint64_t take(void *pools, uint32_t length)
{
	return take_buffer(pools, length, ucx_get);
}

static void give(void *pools, uint64_t ticket)
{
	give_buffer(pools, ticket, ucx_put);
}

static uint64_t class_bytes(void *pools)
{
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < CLASSES; i++)
		bytes += ucx_bytes(((void **)pools)[i]);
	return bytes;
}

const struct class_peer ucx_classes = { open_growing, close_classes, take, give,
					class_bytes };
