/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The traffic that every contender carries. Connections are visited in a fixed
 * random order; each visit starts a send, and finishes the one that was started
 * a window earlier. With more connections than the window every send is cold,
 * and with fewer no connection ever drains.
 */
#ifndef BENCH_LOAD_H
#define BENCH_LOAD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RING_DEPTH 512U
#define SLOT_SIZE 64U
#define RING_SIZE (RING_DEPTH * SLOT_SIZE)
#define WINDOW 256U
#define MAX_BATCH 16U
#define CACHE_LINE 64
/* A poster and a poller tell each other of this many sends at a time. */
#define RELAY_BATCH 16U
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

/* One thread writes it while another spins on it. */
struct counter {
	_Alignas(CACHE_LINE) atomic_uint value;
};

/* One thread's share of a load, on one contender. */
struct traffic {
	struct load load;
	void *pool;
	void *connections;
	uint32_t *order;
	uint32_t visit;
	uint32_t oldest;
	uint32_t lengths[LENGTHS];
	_Alignas(CACHE_LINE) struct flight flights[WINDOW];
	/* Sends started and finished so far in a relay; 0 between relays. */
	struct counter posted, polled;
};

enum role {
	POSTER,
	POLLER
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
	/* Optional: one thread's half of @sends, a multiple of RELAY_BATCH. */
	void (*relay)(struct traffic *traffic, uint32_t sends, enum role role);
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

/* Spins until the other thread of a relay has counted to @count. */
void await_count(const struct counter *counter, uint32_t count);

/* The starting half of drive(). A flight is free once it has been polled. */
static always_inline void post_all(struct traffic *traffic, uint32_t sends,
				   size_t connection_size, start_fn *start)
{
	struct load load = traffic->load;
	const uint32_t *order = traffic->order;
	char *connections = traffic->connections;
	uint32_t visit = traffic->visit, next = traffic->oldest;
	void *pool = traffic->pool;

	for (uint32_t done = RELAY_BATCH; done <= sends; done += RELAY_BATCH) {
		await_count(&traffic->polled, done);
		for (uint32_t i = 0; i < RELAY_BATCH; i++) {
			struct flight *flight =
				&traffic->flights[next++ % WINDOW];
			void *connection =
				connections + order[visit] * connection_size;

			load.length = traffic->lengths[next % LENGTHS];
			flight->ticket = start(&load, pool, connection);
			flight->connection = connection;
			if (++visit == load.connections)
				visit = 0;
		}
		atomic_store_explicit(&traffic->posted.value, done,
				      memory_order_release);
	}
}

/* These two bracket the poller's batch that ends at @done. */
static always_inline void await_posted(struct traffic *traffic, uint32_t done)
{
	if (done > WINDOW)
		await_count(&traffic->posted, done - WINDOW);
}

static always_inline void tell_polled(struct traffic *traffic, uint32_t done)
{
	atomic_store_explicit(&traffic->polled.value, done,
			      memory_order_release);
}

/* The finishing half. It begins with the window that is in flight already. */
static always_inline void poll_all(struct traffic *traffic, uint32_t sends,
				   finish_fn *finish)
{
	uint32_t oldest = traffic->oldest;
	void *pool = traffic->pool;

	for (uint32_t done = RELAY_BATCH; done <= sends; done += RELAY_BATCH) {
		await_posted(traffic, done);
		for (uint32_t i = 0; i < RELAY_BATCH; i++) {
			struct flight *flight =
				&traffic->flights[oldest++ % WINDOW];

			finish(pool, flight->connection, flight->ticket);
		}
		tell_polled(traffic, done);
	}
}

#define DEFINE_RELAY(name, connection_type, start, finish)                \
	static void name(struct traffic *traffic, uint32_t sends,         \
			 enum role role)                                  \
	{                                                                 \
		if (role == POSTER)                                       \
			post_all(traffic, sends, sizeof(connection_type), \
				 start);                                  \
		else                                                      \
			poll_all(traffic, sends, finish);                 \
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
/* Moves on by @sends, once both threads of a relay have finished. */
void traffic_end_relay(struct traffic *traffic, uint32_t sends);

__attribute__((noreturn)) void fail(const char *what);
void *allocate(size_t count, size_t size);
/* Zeroed too, and on cache lines of its own. */
void *allocate_lines(size_t size);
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
