// SPDX-License-Identifier: BSD-2-Clause
#include "ours.h"

#define UNIT_SIZE (2U << 20)

static int reg_mem(void *priv, struct dca_mem *mem)
{
	(void)priv;
	mem->lkey = (uint32_t)mem->key;
	return 0;
}

static int dereg_mem(void *priv, const struct dca_mem *mem)
{
	(void)priv;
	(void)mem;
	return 0;
}

struct dca_pool *ours_open_pool(uint64_t unit_size, uint64_t flags)
{
	struct dca_backend_ops ops = {
		.struct_size = sizeof(ops),
		.name = "bench",
		.reg_mem = reg_mem,
		.dereg_mem = dereg_mem,
	};
	struct dca_pool_attr attr = {
		.struct_size = sizeof(attr),
		.unit_size = unit_size ? unit_size : UNIT_SIZE,
		.flags = flags,
	};
	struct dca_backend *backend;
	struct dca_pool *pool;

	require(!dca_backend_create(&ops, NULL, &backend),
		"dca_backend_create");
	require(!dca_pool_create(backend, &attr, &pool), "dca_pool_create");
	return pool;
}

void ours_close_pool(void *pool)
{
	struct dca_backend *backend = dca_pool_backend(pool);

	require(!dca_pool_destroy(pool), "dca_pool_destroy");
	require(!dca_backend_destroy(backend), "dca_backend_destroy");
}

struct dca_qp *ours_open_qp(struct dca_pool *pool, uint32_t flags)
{
	struct dca_qp_attr attr = {
		.struct_size = sizeof(attr),
		.send = { RING_DEPTH, SLOT_SIZE },
		.flags = flags,
	};
	struct dca_qp *qp;

	require(!dca_qp_create(pool, &attr, &qp), "dca_qp_create");
	return qp;
}

struct dca_pool_stats ours_stats(struct dca_pool *pool)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };

	require(!dca_pool_query(pool, &stats), "dca_pool_query");
	return stats;
}

static void *open_single(const struct load *load)
{
	(void)load;
	return ours_open_pool(0, DCA_POOL_SINGLE_THREADED);
}

static void *open_safe(const struct load *load)
{
	(void)load;
	return ours_open_pool(0, 0);
}

struct connection {
	struct dca_qp *qp;
};

static struct dca_qp *qp_of(void *connection)
{
	return ((struct connection *)connection)->qp;
}

static void connect_paged(void *pool, void *connection)
{
	((struct connection *)connection)->qp = ours_open_qp(pool, 0);
}

static void connect_sparse(void *pool, void *connection)
{
	((struct connection *)connection)->qp =
		ours_open_qp(pool, DCA_QP_SPARSE);
}

static void connect_to_dest(void *pool, void *connection)
{
	uint8_t gid[DCA_GID_SIZE] = { 0xfe, 0x80 };

	gid[DCA_GID_SIZE - 1] = (uint8_t)((uintptr_t)connection >> 3);
	connect_paged(pool, connection);
	require(!dca_qp_set_dest(qp_of(connection), gid), "dca_qp_set_dest");
}

static void disconnect(void *connection)
{
	dca_qp_destroy(qp_of(connection));
}

static always_inline uint64_t claim_one(const struct load *load, void *pool,
					void *connection)
{
	struct dca_slot slot;

	(void)load;
	(void)pool;
	require(!dca_qp_claim(qp_of(connection), DCA_RING_SEND, 1, &slot),
		"dca_qp_claim");
	use(slot.addr);
	return slot.seq;
}

static always_inline uint64_t claim_batch(const struct load *load, void *pool,
					  void *connection)
{
	struct dca_slot slots[MAX_BATCH];

	(void)pool;
	require(!dca_qp_claim(qp_of(connection), DCA_RING_SEND, load->batch,
			      slots),
		"dca_qp_claim");
	for (uint32_t i = 0; i < load->batch; i++)
		use(slots[i].addr);
	return slots[load->batch - 1].seq;
}

static always_inline void complete(void *pool, void *connection, uint64_t seq)
{
	(void)pool;
	require(!dca_qp_complete(qp_of(connection), DCA_RING_SEND,
				 (uint32_t)seq),
		"dca_qp_complete");
}

static always_inline uint64_t claim_token(const struct load *load, void *pool,
					  void *connection)
{
	return dca_qp_token(qp_of(connection), DCA_RING_SEND,
			    (uint32_t)claim_one(load, pool, connection));
}

static always_inline void complete_token(void *pool, void *connection,
					 uint64_t token)
{
	(void)connection;
	require(!dca_pool_complete(pool, token, NULL), "dca_pool_complete");
}

static always_inline uint64_t get_lease(const struct load *load, void *pool,
					void *connection)
{
	struct dca_lease lease;

	(void)connection;
	require(!dca_lease_get(pool, load->length, &lease), "dca_lease_get");
	use(lease.addr);
	return lease.id;
}

static always_inline void put_lease(void *pool, void *connection, uint64_t id)
{
	(void)connection;
	require(!dca_lease_put(pool, id), "dca_lease_put");
}

DEFINE_RUN(run_one, struct connection, claim_one, complete)
DEFINE_RUN(run_batch, struct connection, claim_batch, complete)
DEFINE_RUN(run_tokens, struct connection, claim_token, complete_token)
DEFINE_RUN(run_leases, struct connection, get_lease, put_lease)

#define OURS(name, open_pool, connect, disconnect, run)                      \
	{                                                                    \
		name, open_pool, ours_close_pool, sizeof(struct connection), \
			connect, disconnect, run                             \
	}

const struct contender ours_single =
	OURS("libdca", open_single, connect_paged, disconnect, run_one);
const struct contender ours_safe = OURS("libdca, thread-safe", open_safe,
					connect_paged, disconnect, run_one);
const struct contender ours_batch =
	OURS("libdca", open_single, connect_paged, disconnect, run_batch);
const struct contender ours_tokens = OURS(
	"libdca, tokens", open_single, connect_paged, disconnect, run_tokens);
const struct contender ours_sparse = OURS("libdca, sparse", open_single,
					  connect_sparse, disconnect, run_one);
const struct contender ours_dest = OURS("libdca, destinations", open_single,
					connect_to_dest, disconnect, run_one);
const struct contender ours_leases_single =
	OURS("libdca", open_single, NULL, NULL, run_leases);
const struct contender ours_leases_safe =
	OURS("libdca, thread-safe", open_safe, NULL, NULL, run_leases);
