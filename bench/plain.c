// SPDX-License-Identifier: BSD-2-Clause
/* Peers that are no pool: mimalloc, and rings that are never given back. */
#include <stdlib.h>

#include <mimalloc.h>

#include "peers.h"

struct plain {
	size_t size;
	char *rings;
	uint32_t rings_used;
};

static void *open_plain(const struct load *load)
{
	struct plain *plain = allocate(1, sizeof(*plain));

	plain->size = element_size(load);
	if (!load->length)
		plain->rings = allocate(load->connections, RING_SIZE);
	return plain;
}

static void close_plain(void *plain)
{
	free(((struct plain *)plain)->rings);
	free(plain);
}

static always_inline void *get_buffer(void *plain)
{
	return mi_malloc(((struct plain *)plain)->size);
}

static always_inline void put_buffer(void *plain, void *buffer)
{
	(void)plain;
	mi_free(buffer);
}

static always_inline void *next_ring(void *pool)
{
	struct plain *plain = pool;

	return plain->rings + plain->size * plain->rings_used++;
}

DEFINE_BUFFER_RUN(run_mimalloc, get_buffer, put_buffer)
DEFINE_RING_RUN(run_static, 1, next_ring, NULL)

const struct contender mimalloc_buffers =
	PEER("mimalloc", open_plain, close_plain, run_mimalloc);
const struct contender static_rings =
	PEER("static ring", open_plain, close_plain, run_static);
