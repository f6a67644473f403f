/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The traffic that every contender carries. Connections are visited in a fixed
 * random order; each visit starts a send, and finishes the one that was started
 * a window earlier. With more connections than the window every send is cold,
 * and with fewer no connection ever drains.
 */
#ifndef BENCH_LOAD_H
#define BENCH_LOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RING_DEPTH 512U
#define SLOT_SIZE 64U
#define RING_SIZE (RING_DEPTH * SLOT_SIZE)
#define WINDOW 256U
#define MAX_BATCH 16U
#define SHORTEST_MESSAGE 64U
#define LONGEST_MESSAGE 65536U
/* A prime, so that a connection sends another length at each visit. */
#define LENGTHS 16381U

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define always_inline inline __attribute__((__always_inline__))

struct load {
	uint32_t connections;
	uint32_t batch; /* slots in each send */
	uint32_t length; /* bytes in each message; 0 is a log-uniform mix */
};

/* Every send finds its connection drained. */
#define COLD_LOAD ((struct load){ .connections = 16384 })
/* No connection ever drains. */
#define WARM_LOAD ((struct load){ .connections = WINDOW / 4 })

struct flight {
	void *connection;
	uint64_t ticket;
};

/* One thread's share of a load, on one contender. */
struct traffic {
	struct load load;
	void *pool;
	void *connections;
	uint32_t *order;
	uint32_t visit;
	uint32_t oldest;
	struct flight flights[WINDOW];
	uint32_t lengths[LENGTHS];
};

struct contender {
	const char *name;
	void *(*open_pool)(const struct load *load);
	void (*close_pool)(void *pool);
	size_t connection_size;
	/* These two are optional. Connections start zeroed. */
	void (*connect)(void *pool, void *connection, uint32_t index);
	void (*disconnect)(void *connection);
	/* Without @more, it finishes what is in flight and starts nothing. */
	void (*run)(struct traffic *traffic, uint64_t sends, bool more);
};

/* @load has the length of this very message. */
typedef uint64_t start_fn(const struct load *load, void *pool,
			  void *connection);
typedef void finish_fn(void *pool, void *connection, uint64_t ticket);

/* Inlined into each contender, so that the loop itself calls nothing. */
static always_inline void drive(struct traffic *traffic, uint64_t sends,
				bool more, size_t connection_size,
				start_fn *start, finish_fn *finish)
{
	struct load load = traffic->load;
	const uint32_t *order = traffic->order;
	char *connections = traffic->connections;
	uint32_t visit = traffic->visit, oldest = traffic->oldest;
	void *pool = traffic->pool;

	for (; sends; sends--) {
		struct flight *flight = &traffic->flights[oldest++ % WINDOW];
		void *connection = connections + order[visit] * connection_size;

		if (__builtin_expect(!!flight->connection, 1))
			finish(pool, flight->connection, flight->ticket);
		flight->connection = NULL;
		if (__builtin_expect(more, 1)) {
			load.length = traffic->lengths[oldest % LENGTHS];
			flight->ticket = start(&load, pool, connection);
			flight->connection = connection;
		}
		if (++visit == load.connections)
			visit = 0;
	}
	traffic->visit = visit;
	traffic->oldest = oldest;
}

#define DEFINE_RUN(name, connection_type, start, finish)                     \
	static void name(struct traffic *traffic, uint64_t sends, bool more) \
	{                                                                    \
		drive(traffic, sends, more, sizeof(connection_type), start,  \
		      finish);                                               \
	}

/* Has the address computed, as a caller that writes there would. */
static always_inline void use(const void *addr)
{
	__asm__ volatile("" : : "r"(addr));
}

/* Connects everything, and sends until the pool is in a steady state. */
struct traffic *traffic_open(const struct contender *contender, void *pool,
			     const struct load *load);
void traffic_close(const struct contender *contender, struct traffic *traffic);

__attribute__((noreturn)) void fail(const char *what);
void *allocate(size_t count, size_t size);
uint64_t clock_ns(void);
uint32_t random_below(uint64_t *state, uint32_t limit);
/* Log-uniform, from SHORTEST_MESSAGE to LONGEST_MESSAGE. */
uint32_t random_length(uint64_t *state);

static always_inline void require(bool condition, const char *what)
{
	if (__builtin_expect(!condition, 0))
		fail(what);
}

#endif
