/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Peers that keep a pool for each power of two and take one buffer for each
 * message, as programs on UCX and DPDK do.
 */
#ifndef BENCH_CLASSES_H
#define BENCH_CLASSES_H

#include "peers.h"

#define SMALLEST_CLASS_BITS 6
#define CLASSES 11U

_Static_assert(SHORTEST_MESSAGE == 1U << SMALLEST_CLASS_BITS &&
		       LONGEST_MESSAGE == SHORTEST_MESSAGE << (CLASSES - 1),
	       "the classes span the messages");

/* A send also counts against its connection's depth, and a lease does not. */
extern const struct contender ucx_sends, ucx_sends_locked, ucx_leases,
	ucx_leases_locked, dpdk_sends, dpdk_sends_safe, dpdk_leases,
	dpdk_leases_safe;

/* The same pools, single-threaded, for measuring memory. */
struct class_peer {
	/* @peaks has the most buffers of each class that will be out at once. */
	void *(*open)(const uint32_t *peaks);
	void (*close)(void *pools);
	uint64_t (*take)(void *pools, uint32_t length);
	void (*give)(void *pools, uint64_t ticket);
	uint64_t (*bytes)(void *pools);
};

extern const struct class_peer ucx_classes, dpdk_classes;

static always_inline uint32_t class_of(uint32_t length)
{
	return 32 - SMALLEST_CLASS_BITS -
	       (uint32_t)__builtin_clz((length - 1) | (SHORTEST_MESSAGE - 1));
}

/*
 * @pools is an array with a pool for each class. The class rides in the low bits
 * of the ticket, so that giving a buffer back reads nothing to find its pool.
 */
static always_inline uint64_t take_buffer(void **pools, uint32_t length,
					  get_fn *get)
{
	uint32_t class = class_of(length);
	union ticket ticket = { .value = 0 };

	ticket.buffer = get(pools[class]);
	require(ticket.buffer, "a peer's get");
	return ticket.value | class;
}

static always_inline void give_buffer(void **pools, uint64_t ticket,
				      put_fn *put)
{
	uint64_t class = ticket % SHORTEST_MESSAGE;

	put(pools[class], (union ticket){ .value = ticket - class }.buffer);
}

/* The poster writes the head, and the poller the tail. */
struct credits {
	uint32_t head;
	atomic_uint tail;
};

static always_inline void take_credit(struct credits *credits)
{
	uint32_t tail =
		atomic_load_explicit(&credits->tail, memory_order_relaxed);

	require(credits->head++ - tail < RING_DEPTH, "a peer's claim");
}

static always_inline void give_credit(struct credits *credits)
{
	uint32_t tail =
		atomic_load_explicit(&credits->tail, memory_order_relaxed);

	atomic_store_explicit(&credits->tail, tail + 1, memory_order_relaxed);
}

/* Defines the contender @id, which counts its sends if @is_send. */
#define DEFINE_CLASS_PEER(id, title, is_send, open, close, get, put)         \
	static always_inline uint64_t id##_start(                            \
		const struct load *load, void *pools, void *connection)      \
	{                                                                    \
		if (is_send)                                                 \
			take_credit(connection);                             \
		return take_buffer(pools, load->length, get);                \
	}                                                                    \
	static always_inline void id##_finish(void *pools, void *connection, \
					      uint64_t ticket)               \
	{                                                                    \
		if (is_send)                                                 \
			give_credit(connection);                             \
		give_buffer(pools, ticket, put);                             \
	}                                                                    \
	DEFINE_RUN(id##_run, struct credits, id##_start, id##_finish)        \
	DEFINE_RELAY(id##_relay, struct credits, id##_start, id##_finish)    \
	const struct contender id = {                                        \
		.name = (title),                                             \
		.open_pool = (open),                                         \
		.close_pool = (close),                                       \
		.connection_size = sizeof(struct credits),                   \
		.run = id##_run,                                             \
		.relay = id##_relay,                                         \
	}

#endif
