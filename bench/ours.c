// SPDX-License-Identifier: BSD-2-Clause
#include "ours.h"
#include "placing.h"

#define UNIT_SIZE (2U << 20)
#define SGE_SIZE 16U
#define DESTINATIONS 256U
/* Every send counts against it, and none comes near it. */
#define DEST_CAP (64U << 20)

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

static struct dca_pool *open_on(struct dca_backend *backend,
				struct dca_pool_attr attr)
{
	struct dca_pool *pool;

	attr.struct_size = sizeof(attr);
	if (!attr.unit_size)
		attr.unit_size = UNIT_SIZE;
	require(!dca_pool_create(backend, &attr, &pool), "dca_pool_create");
	return pool;
}

static struct dca_backend *open_backend(void)
{
	struct dca_backend_ops ops = {
		.struct_size = sizeof(ops),
		.name = "bench",
		.reg_mem = reg_mem,
		.dereg_mem = dereg_mem,
	};
	struct dca_backend *backend;

	require(!dca_backend_create(&ops, NULL, &backend),
		"dca_backend_create");
	return backend;
}

struct dca_pool *ours_open_pool(uint64_t unit_size, uint64_t flags)
{
	return open_on(open_backend(),
		       (struct dca_pool_attr){ .unit_size = unit_size,
					       .flags = flags });
}

void ours_close_pool(void *pool)
{
	struct dca_backend *backend = dca_pool_backend(pool);

	require(!dca_pool_destroy(pool), "dca_pool_destroy");
	require(!dca_backend_destroy(backend), "dca_backend_destroy");
}

static struct dca_qp_attr qp_attr(uint32_t slot_size, uint32_t flags)
{
	return (struct dca_qp_attr){
		.struct_size = sizeof(struct dca_qp_attr),
		.send = { RING_DEPTH, slot_size },
		.flags = flags,
	};
}

static struct dca_qp *open_qp(struct dca_pool *pool, struct dca_qp_attr attr)
{
	struct dca_qp *qp;

	require(!dca_qp_create(pool, &attr, &qp), "dca_qp_create");
	return qp;
}

struct dca_qp *ours_open_qp(struct dca_pool *pool, uint32_t slot_size,
			    uint32_t flags)
{
	return open_qp(pool, qp_attr(slot_size, flags));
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

static void *open_capped(const struct load *load)
{
	(void)load;
	return open_on(open_backend(),
		       (struct dca_pool_attr){ .dest_max_size = DEST_CAP });
}

static void *open_placed(const struct load *load)
{
	(void)load;
	return open_on(placing_open_backend(), (struct dca_pool_attr){ 0 });
}

struct connection {
	struct dca_qp *qp;
};

static struct dca_qp *qp_of(void *connection)
{
	return ((struct connection *)connection)->qp;
}

static void set_qp(void *connection, struct dca_qp *qp)
{
	((struct connection *)connection)->qp = qp;
}

static void set_dest(void *connection, uint32_t index)
{
	uint8_t gid[DCA_GID_SIZE] = { 0xfe, 0x80 };

	gid[DCA_GID_SIZE - 1] = (uint8_t)(index % DESTINATIONS);
	require(!dca_qp_set_dest(qp_of(connection), gid), "dca_qp_set_dest");
}

static void connect_paged(void *pool, void *connection, uint32_t index)
{
	(void)index;
	set_qp(connection, ours_open_qp(pool, SLOT_SIZE, 0));
}

static void connect_paged_dest(void *pool, void *connection, uint32_t index)
{
	connect_paged(pool, connection, index);
	set_dest(connection, index);
}

static void connect_sparse(void *pool, void *connection, uint32_t index)
{
	(void)index;
	set_qp(connection, ours_open_qp(pool, LONGEST_MESSAGE, DCA_QP_SPARSE));
}

static void connect_sparse_dest(void *pool, void *connection, uint32_t index)
{
	connect_sparse(pool, connection, index);
	set_dest(connection, index);
}

static void connect_two_rings(void *pool, void *connection, uint32_t index)
{
	struct dca_qp_attr attr = qp_attr(SLOT_SIZE, 0);

	(void)index;
	attr.sge = (struct dca_ring_attr){ RING_DEPTH, SGE_SIZE };
	set_qp(connection, open_qp(pool, attr));
}

static void connect_placed(void *pool, void *connection, uint32_t index)
{
	struct dca_qp_attr attr = qp_attr(SLOT_SIZE, 0);

	(void)index;
	set_qp(connection, placing_open_qp(pool, &attr));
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

static always_inline uint64_t claim_bytes(const struct load *load, void *pool,
					  void *connection)
{
	struct dca_slot slot;

	(void)pool;
	require(!dca_qp_claim_bytes(qp_of(connection), DCA_RING_SEND,
				    load->length, &slot),
		"dca_qp_claim_bytes");
	use(slot.addr);
	return slot.seq;
}

/* The rings advance in step, so one seq serves for both. */
static always_inline uint64_t claim_two_rings(const struct load *load,
					      void *pool, void *connection)
{
	uint64_t seq = claim_one(load, pool, connection);
	struct dca_slot slot;

	require(!dca_qp_claim(qp_of(connection), DCA_RING_SGE, 1, &slot),
		"dca_qp_claim");
	use(slot.addr);
	return seq;
}

static always_inline void complete_two_rings(void *pool, void *connection,
					     uint64_t seq)
{
	require(!dca_qp_complete(qp_of(connection), DCA_RING_SGE,
				 (uint32_t)seq),
		"dca_qp_complete");
	complete(pool, connection, seq);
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

static always_inline void finish_batch(struct traffic *traffic, uint32_t first,
				       uint32_t batch)
{
	uint64_t tokens[MAX_BATCH];
	uint32_t count = 0;

	for (uint32_t i = 0; i < batch; i++) {
		struct flight *flight = &traffic->flights[(first + i) % WINDOW];

		tokens[count] = flight->ticket;
		count += flight->connection != NULL;
		flight->connection = NULL;
	}
	require(dca_pool_complete_many(traffic->pool, count, tokens, NULL,
				       NULL) == (int)count,
		"dca_pool_complete_many");
}

static always_inline void start_batch(struct traffic *traffic, uint32_t batch)
{
	struct connection *connections = traffic->connections;
	struct dca_slot slots[MAX_BATCH];
	struct dca_qp *qps[MAX_BATCH];
	int results[MAX_BATCH];

	for (uint32_t i = 0; i < batch; i++) {
		struct connection *connection =
			&connections[traffic->order[traffic->visit]];

		traffic->flights[(traffic->oldest + i) % WINDOW].connection =
			connection;
		qps[i] = connection->qp;
		if (++traffic->visit == traffic->load.connections)
			traffic->visit = 0;
	}
	require(dca_qp_claim_many(qps, batch, NULL, slots, results) ==
			(int)batch,
		"dca_qp_claim_many");
	for (uint32_t i = 0; i < batch; i++) {
		use(slots[i].addr);
		traffic->flights[(traffic->oldest + i) % WINDOW].ticket =
			dca_qp_token(qps[i], DCA_RING_SEND, slots[i].seq);
	}
}

/* As run_tokens(), but it starts and finishes as many at a time as one poll gives. */
static void run_token_batches(struct traffic *traffic, uint64_t sends,
			      bool more)
{
	for (uint32_t batch; sends; sends -= batch) {
		batch = sends < MAX_BATCH ? (uint32_t)sends : MAX_BATCH;
		finish_batch(traffic, traffic->oldest, batch);
		if (more)
			start_batch(traffic, batch);
		traffic->oldest += batch;
	}
}

static void relay_token_batches(struct traffic *traffic, uint32_t sends,
				enum role role)
{
	if (role == POSTER) {
		post_all(traffic, sends, sizeof(struct connection),
			 claim_token);
		return;
	}
	for (uint32_t done = RELAY_BATCH; done <= sends; done += RELAY_BATCH) {
		await_posted(traffic, done);
		finish_batch(traffic, traffic->oldest + done - RELAY_BATCH,
			     RELAY_BATCH);
		tell_polled(traffic, done);
	}
}

DEFINE_RUN(run_one, struct connection, claim_one, complete)
DEFINE_RUN(run_batch, struct connection, claim_batch, complete)
DEFINE_RUN(run_bytes, struct connection, claim_bytes, complete)
DEFINE_RUN(run_two_rings, struct connection, claim_two_rings,
	   complete_two_rings)
DEFINE_RUN(run_tokens, struct connection, claim_token, complete_token)
DEFINE_RUN(run_leases, struct connection, get_lease, put_lease)
DEFINE_RELAY(relay_one, struct connection, claim_one, complete)
DEFINE_RELAY(relay_bytes, struct connection, claim_bytes, complete)
DEFINE_RELAY(relay_leases, struct connection, get_lease, put_lease)

#define OURS(title, open, ...)                                            \
	{                                                                 \
		.name = (title), .open_pool = (open),                     \
		.close_pool = ours_close_pool,                            \
		.connection_size = sizeof(struct connection), __VA_ARGS__ \
	}
#define ON_QPS(how) .connect = (how), .disconnect = disconnect

const struct contender ours_single =
	OURS("libdca", open_single, ON_QPS(connect_paged), .run = run_one);
const struct contender ours_safe = OURS("libdca, thread-safe", open_safe,
					ON_QPS(connect_paged), .run = run_one,
					.relay = relay_one);
const struct contender ours_batch =
	OURS("libdca", open_single, ON_QPS(connect_paged), .run = run_batch);
const struct contender ours_tokens = OURS("libdca, tokens", open_single,
					  ON_QPS(connect_paged),
					  .run = run_tokens);
const struct contender ours_token_batches =
	OURS("libdca, 16 at a time", open_single, ON_QPS(connect_paged),
	     .run = run_token_batches);
const struct contender ours_token_batches_safe =
	OURS("libdca, 16 tokens at a time", open_safe, ON_QPS(connect_paged),
	     .run = run_token_batches, .relay = relay_token_batches);
const struct contender ours_dest = OURS("libdca, destination cap", open_capped,
					ON_QPS(connect_paged_dest),
					.run = run_one);
const struct contender ours_two_rings = OURS("libdca, two rings", open_safe,
					     ON_QPS(connect_two_rings),
					     .run = run_two_rings);
const struct contender ours_placed = OURS("libdca, device-placed", open_placed,
					  ON_QPS(connect_placed),
					  .run = run_one);
const struct contender ours_sparse_single =
	OURS("libdca", open_single, ON_QPS(connect_sparse), .run = run_bytes);
const struct contender ours_sparse_safe =
	OURS("libdca, thread-safe", open_safe, ON_QPS(connect_sparse),
	     .run = run_bytes, .relay = relay_bytes);
const struct contender ours_sparse_dest =
	OURS("libdca, destination cap", open_capped,
	     ON_QPS(connect_sparse_dest), .run = run_bytes);
const struct contender ours_leases_single =
	OURS("libdca", open_single, .run = run_leases);
const struct contender ours_leases_safe = OURS("libdca, thread-safe", open_safe,
					       .run = run_leases,
					       .relay = relay_leases);
