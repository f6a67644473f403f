// SPDX-License-Identifier: BSD-2-Clause
#include <sched.h>
#include <stdio.h>

#include <rte_eal.h>
#include <rte_mempool.h>

#include "peers.h"

#define ELEMENTS 1023
#define CACHED_ELEMENTS 256

static void start_dpdk(void)
{
	char *args[] = {
		"bench",	  "--no-huge",	   "--no-pci", "--no-shconf",
		"--no-telemetry", "--log-level=3", "-m",       "256"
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

static void *open_pool(const struct load *load)
{
	struct rte_mempool *pool;

	start_dpdk();
	pool = rte_mempool_create("bench", ELEMENTS, element_size(load),
				  CACHED_ELEMENTS, 0, NULL, NULL, NULL, NULL,
				  SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
	require(pool, "rte_mempool_create");
	return pool;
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
