// SPDX-License-Identifier: BSD-2-Clause
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_lcore.h>
#include <rte_mempool.h>
#include <rte_ring.h>

#include "classes.h"

#define ELEMENTS 1023
#define CACHED_ELEMENTS 256
/* Enough for the window beside the full caches of two threads. */
#define CLASS_ELEMENTS 2047
#define ONE_THREAD (RTE_MEMPOOL_F_SP_PUT | RTE_MEMPOOL_F_SC_GET)

void dpdk_start(void)
{
	char *args[] = {
		"bench",	  "--no-huge",	   "--no-pci", "--no-shconf",
		"--no-telemetry", "--log-level=3", "-m",       "2048"
	};
	static bool started;
	cpu_set_t cpus;

	if (started)
		return;
	/* It pins the caller, whose threads would inherit that one CPU. */
	sched_getaffinity(0, sizeof(cpus), &cpus);
	require(rte_eal_init(RTE_DIM(args), args) >= 0, "rte_eal_init");
	sched_setaffinity(0, sizeof(cpus), &cpus);
	started = true;
}

void dpdk_enter_thread(void)
{
	require(!rte_thread_register(), "rte_thread_register");
}

void dpdk_leave_thread(void)
{
	rte_thread_unregister();
}

static struct rte_mempool *create(uint32_t elements, uint32_t size,
				  uint32_t cached, uint32_t flags)
{
	static uint32_t serial;
	struct rte_mempool *pool;
	char name[16];

	dpdk_start();
	snprintf(name, sizeof(name), "%u", serial++);
	pool = rte_mempool_create(name, elements, size, cached, 0, NULL, NULL,
				  NULL, NULL, SOCKET_ID_ANY,
				  flags | RTE_MEMPOOL_F_NO_IOVA_CONTIG);
	require(pool, "rte_mempool_create");
	return pool;
}

static void *open_pool(const struct load *load)
{
	return create(ELEMENTS, element_size(load), CACHED_ELEMENTS, 0);
}

static void close_pool(void *pool)
{
	rte_mempool_free(pool);
}

static always_inline void *get(void *pool)
{
	void *buffer;

	return rte_mempool_get(pool, &buffer) ? NULL : buffer;
}

static always_inline void put(void *pool, void *buffer)
{
	rte_mempool_put(pool, buffer);
}

DEFINE_RING_RUN(run_rings, 1, get, put)
DEFINE_BUFFER_RUN(run_buffers, get, put)

const struct contender dpdk_rings =
	PEER("rte_mempool", open_pool, close_pool, run_rings);
const struct contender dpdk_buffers =
	PEER("rte_mempool", open_pool, close_pool, run_buffers);

static void *open_classes(uint32_t flags)
{
	void **pools = allocate(CLASSES, sizeof(*pools));

	for (uint32_t i = 0; i < CLASSES; i++)
		pools[i] = create(CLASS_ELEMENTS, SHORTEST_MESSAGE << i,
				  CACHED_ELEMENTS, flags);
	return pools;
}

static void *open_single(const struct load *load)
{
	(void)load;
	return open_classes(ONE_THREAD);
}

static void *open_safe(const struct load *load)
{
	(void)load;
	return open_classes(0);
}

static void close_classes(void *pools)
{
	for (uint32_t i = 0; i < CLASSES; i++)
		rte_mempool_free(((void **)pools)[i]);
	free(pools);
}

DEFINE_CLASS_PEER(dpdk_sends, "rte_mempool", true, open_single, close_classes,
		  get, put);
DEFINE_CLASS_PEER(dpdk_sends_safe, "rte_mempool", true, open_safe,
		  close_classes, get, put);
DEFINE_CLASS_PEER(dpdk_leases, "rte_mempool", false, open_single, close_classes,
		  get, put);
DEFINE_CLASS_PEER(dpdk_leases_safe, "rte_mempool", false, open_safe,
		  close_classes, get, put);

/* It cannot grow, so it gets just the peak, with no padding and no cache. */
static void *open_for_peaks(const uint32_t *peaks)
{
	void **pools = allocate(CLASSES, sizeof(*pools));

	for (uint32_t i = 0; i < CLASSES; i++) {
		if (peaks[i])
			pools[i] = create(peaks[i], SHORTEST_MESSAGE << i, 0,
					  ONE_THREAD | RTE_MEMPOOL_F_NO_SPREAD);
	}
	return pools;
}

static uint64_t take(void *pools, uint32_t length)
{
	return take_buffer(pools, length, get);
}

static void give(void *pools, uint64_t ticket)
{
	give_buffer(pools, ticket, put);
}

/* The buffers with their headers, and the ring of those that are free. */
static uint64_t class_bytes(void *pools)
{
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < CLASSES; i++) {
		const struct rte_mempool *pool = ((void **)pools)[i];
		const struct rte_mempool_memhdr *chunk;

		if (!pool)
			continue;
		bytes += ((const struct rte_ring *)pool->pool_data)
				 ->memzone->len;
		for (chunk = STAILQ_FIRST(&pool->mem_list); chunk;
		     chunk = STAILQ_NEXT(chunk, next))
			bytes += chunk->len;
	}
	return bytes;
}

const struct class_peer dpdk_classes = { open_for_peaks, close_classes, take,
					 give, class_bytes };
