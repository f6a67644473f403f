// SPDX-License-Identifier: BSD-2-Clause
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "load.h"

#define SPINS_BEFORE_YIELD 4096U

void fail(const char *what)
{
	fprintf(stderr, "bench: %s failed\n", what);
	exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	require(memory, "calloc");
	return memory;
}

void *allocate_lines(size_t size)
{
	size_t lines = (size + CACHE_LINE - 1) / CACHE_LINE;
	void *memory = aligned_alloc(CACHE_LINE, lines * CACHE_LINE);

	require(memory, "aligned_alloc");
	return memset(memory, 0, size);
}

uint64_t clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint32_t random_below(uint64_t *state, uint32_t limit)
{
	*state = *state * UINT64_C(6364136223846793005) + 1;
	return (uint32_t)((*state >> 32) * limit >> 32);
}

uint32_t random_length(uint64_t *state)
{
	double fraction = random_below(state, UINT32_MAX) / (double)UINT32_MAX;

	return (uint32_t)(SHORTEST_MESSAGE *
			  pow((double)LONGEST_MESSAGE / SHORTEST_MESSAGE,
			      fraction));
}

static void *connection_at(const struct contender *contender,
			   const struct traffic *traffic, uint32_t index)
{
	return (char *)traffic->connections +
	       index * contender->connection_size;
}

struct traffic *traffic_open(const struct contender *contender, void *pool,
			     const struct load *load)
{
	struct traffic *traffic = allocate_lines(sizeof(*traffic));
	uint64_t seed = 1;

	traffic->load = *load;
	traffic->pool = pool;
	traffic->connections =
		allocate(load->connections, contender->connection_size);
	traffic->order = allocate(load->connections, sizeof(*traffic->order));
	for (uint32_t i = 0; i < load->connections; i++) {
		uint32_t other = random_below(&seed, i + 1);

		traffic->order[i] = traffic->order[other];
		traffic->order[other] = i;
		if (contender->connect)
			contender->connect(
				pool, connection_at(contender, traffic, i), i);
	}
	for (uint32_t i = 0; i < LENGTHS; i++)
		traffic->lengths[i] = load->length ? load->length :
						     random_length(&seed);
	contender->run(traffic, (uint64_t)load->connections + 64 * WINDOW,
		       true);
	return traffic;
}

void traffic_close(const struct contender *contender, struct traffic *traffic)
{
	contender->run(traffic, WINDOW, false);
	for (uint32_t i = 0;
	     contender->disconnect && i < traffic->load.connections; i++)
		contender->disconnect(connection_at(contender, traffic, i));
	free(traffic->order);
	free(traffic->connections);
	free(traffic);
}

void await_count(const struct counter *counter, uint32_t count)
{
	for (uint32_t spins = 1;
	     atomic_load_explicit(&counter->value, memory_order_acquire) <
	     count;
	     spins++) {
		/* The other thread may be waiting for this very CPU. */
		if (spins % SPINS_BEFORE_YIELD == 0)
			sched_yield();
	}
}

void traffic_end_relay(struct traffic *traffic, uint32_t sends)
{
	traffic->visit = (traffic->visit + sends) % traffic->load.connections;
	traffic->oldest += sends;
	traffic->posted.value = 0;
	traffic->polled.value = 0;
}
