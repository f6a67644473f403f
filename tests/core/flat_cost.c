// SPDX-License-Identifier: BSD-2-Clause
/*
 * The work whose instructions flat_cost.sh counts: 10,000 calls of each kind,
 * in a pool of any size.
 */
#include <stdlib.h>
#include <string.h>

#include <libdca/dca.h>
#include <libdca/mock.h>

#include "../../examples/must.h"

enum {
	CALLS = 10000,
	PEERS_PER_MEM = 10,
	UNIT = 65536
};

static struct dca_pool *pool;

static struct dca_qp_attr peer_attr(uint32_t index)
{
	struct dca_qp_attr attr = {
		.struct_size = sizeof(attr),
		.send = { 1, UNIT },
		.qp_num = index * 167 % DCA_MAX_QP_NUM + 1,
	};
	const uint8_t link_local[] = { 0xfe, 0x80 };

	memcpy(attr.dest_gid, link_local, sizeof(link_local));
	memcpy(attr.dest_gid + DCA_GID_SIZE - sizeof(index), &index,
	       sizeof(index));
	return attr;
}

static void fill_pool(uint32_t peers)
{
	for (uint32_t i = 0; i < peers; i++) {
		struct dca_qp_attr attr = peer_attr(i);
		struct dca_qp *qp;

		MUST(dca_qp_create(pool, &attr, &qp));
		if (i % PEERS_PER_MEM == 0)
			MUST(dca_qp_attach(qp));
	}
}

static void make_calls(uint32_t index)
{
	struct dca_dest_info dest = { .struct_size = sizeof(dest) };
	struct dca_qp_attr attr = peer_attr(index);
	struct dca_slot slot;
	struct dca_qp *qp;

	MUST(dca_pool_query_dest(pool, attr.dest_gid, &dest));
	MUST(dca_pool_find_qp(pool, attr.qp_num, &qp));
	MUST(dca_pool_grow(pool, UNIT));
	MUST(dca_qp_claim(qp, DCA_RING_SEND, 1, &slot));
	MUST(dca_qp_complete(qp, DCA_RING_SEND, slot.seq));
	if (dca_pool_shrink(pool, 0, NULL) != 1)
		errx(EXIT_FAILURE, "the new mem was not released");
}

int main(int argc, char **argv)
{
	const struct dca_pool_attr attr = { .struct_size = sizeof(attr),
					    .unit_size = UNIT };
	uint32_t peers = argc == 2 ? (uint32_t)strtoul(argv[1], NULL, 10) : 0;
	struct dca_backend *backend;

	if (!peers)
		errx(EXIT_FAILURE, "usage: flat_cost PEERS");
	MUST(dca_mock_backend_create(NULL, &backend));
	MUST(dca_pool_create(backend, &attr, &pool));
	fill_pool(peers);
	for (uint32_t i = 0; i < CALLS; i++)
		make_calls(i * 7919 % peers);
	return EXIT_SUCCESS;
}
