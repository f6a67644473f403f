/* SPDX-License-Identifier: BSD-2-Clause */
/* The pools that middleware uses today, each doing libdca's job inline. */
#ifndef BENCH_PEERS_H
#define BENCH_PEERS_H

#include "load.h"

extern const struct contender ucx_rings, ucx_rings_locked, ucx_batch,
	ucx_buffers, ucx_buffers_locked, dpdk_rings, dpdk_buffers,
	mimalloc_buffers, static_rings;

/* A ucs_mpool of rings, and the bytes that it has taken from the system. */
void *ucx_open_rings(void);
void ucx_close(void *pool);
void *ucx_get(void *pool);
void ucx_put(void *pool, void *ring);
uint64_t ucx_bytes(const void *pool);

/* The first thread starts DPDK. Any other enters it, to have caches of its own. */
void dpdk_start(void);
void dpdk_enter_thread(void);
void dpdk_leave_thread(void);

typedef void *get_fn(void *pool);
typedef void put_fn(void *pool, void *buffer);

struct peer_connection {
	char *ring;
	uint32_t head, tail;
};

static always_inline uint64_t peer_claim(void *pool, void *connection,
					 uint32_t count, get_fn *get)
{
	struct peer_connection *peer = connection;

	if (!peer->ring)
		peer->ring = get(pool);
	require(peer->ring && peer->head - peer->tail + count <= RING_DEPTH,
		"a peer's claim");
	for (uint32_t i = 0; i < count; i++)
		use(peer->ring + peer->head++ % RING_DEPTH * SLOT_SIZE);
	return peer->head;
}

static always_inline void peer_complete(void *pool, void *connection,
					uint64_t ticket, put_fn *put)
{
	struct peer_connection *peer = connection;

	peer->tail = (uint32_t)ticket;
	if (put && peer->tail == peer->head) {
		put(pool, peer->ring);
		peer->ring = NULL;
	}
}

/* Sends of @count slots, on rings that come from @get and go back to @put. */
#define DEFINE_RING_RUN(name, count, get, put)                                \
	static always_inline uint64_t name##_start(                           \
		const struct load *load, void *pool, void *connection)        \
	{                                                                     \
		(void)load;                                                   \
		return peer_claim(pool, connection, count, get);              \
	}                                                                     \
	static always_inline void name##_finish(void *pool, void *connection, \
						uint64_t ticket)              \
	{                                                                     \
		peer_complete(pool, connection, ticket, put);                 \
	}                                                                     \
	DEFINE_RUN(name, struct peer_connection, name##_start, name##_finish)

/* A plain get and put. The connection plays no part. */
#define DEFINE_BUFFER_RUN(name, get, put)                                     \
	static always_inline uint64_t name##_start(                           \
		const struct load *load, void *pool, void *connection)        \
	{                                                                     \
		union ticket ticket = { .buffer = get(pool) };                \
                                                                              \
		(void)load;                                                   \
		(void)connection;                                             \
		require(ticket.buffer, "a peer's get");                       \
		return ticket.value;                                          \
	}                                                                     \
	static always_inline void name##_finish(void *pool, void *connection, \
						uint64_t ticket)              \
	{                                                                     \
		(void)connection;                                             \
		put(pool, (union ticket){ .value = ticket }.buffer);          \
	}                                                                     \
	DEFINE_RUN(name, struct peer_connection, name##_start, name##_finish)

union ticket {
	uint64_t value;
	void *buffer;
};

#define PEER(title, open, close, run_fn)                                     \
	{                                                                    \
		.name = (title), .open_pool = (open), .close_pool = (close), \
		.connection_size = sizeof(struct peer_connection),           \
		.run = (run_fn)                                              \
	}

static inline uint32_t element_size(const struct load *load)
{
	return load->length ? load->length : RING_SIZE;
}

#endif
