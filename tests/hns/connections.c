// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "connections.h"

struct connection connections[QPS];
static struct dca_backend *backend;
struct dca_pool *pool;
uint64_t now_ns, checked;
uint32_t connected;
static uint32_t awaited, payload_key;
static unsigned int seed;
static uint8_t payload[4096];

uint32_t pick(uint32_t count)
{
	return (uint32_t)rand_r(&seed) % count;
}

static void setup(void)
{
	const struct dca_pool_attr attr = { .struct_size = sizeof(attr),
					    .unit_size = UNIT_SIZE,
					    .idle_ns = 2 * TICK_NS };

	for (size_t i = 0; i < sizeof(payload); i++)
		payload[i] = (uint8_t)pick(256);
	connected = awaited = 0;
	checked = 0;
	rig_open();
	payload_key = rig_register(payload, sizeof(payload));
	ck_assert_int_eq(dca_hns_backend_create_fd(rig.fd, &rig.attr, &backend),
			 0);
	ck_assert_int_eq(dca_pool_create(backend, &attr, &pool), 0);
}

static void teardown(void)
{
	while (connected)
		ck_assert_int_eq(
			provider_destroy_qp(&connections[--connected].qp), 0);
	ck_assert_int_eq(dca_pool_destroy(pool), 0);
	ck_assert_int_eq(dca_backend_destroy(backend), 0);
	/* Before the close, which would unpin whatever had leaked. */
	ck_assert_uint_eq(rig_pinned_bytes(), 0);
	rig_close();
}

TCase *connections_case(Suite *suite, const char *name)
{
	TCase *tcase = tcase_create(name);

	tcase_add_checked_fixture(tcase, setup, teardown);
	tcase_set_timeout(tcase, 200);
	suite_add_tcase(suite, tcase);
	return tcase;
}

struct dca_pool_stats pool_stats(void)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };

	ck_assert_int_eq(dca_pool_query(pool, &stats), 0);
	return stats;
}

void bring_up(struct connection *connection)
{
	connection->digest = STANDIN_EMPTY_DIGEST;
	for (int state = STANDIN_INIT; state <= STANDIN_RTS; state++)
		ck_assert_int_eq(provider_modify_qp(&connection->qp,
						    (enum standin_state)state),
				 0);
}

void connect_qps(uint32_t count)
{
	for (; connected < count; connected++) {
		ck_assert_int_eq(provider_create_qp(pool, DEPTH, MAX_SGES,
						    &connections[connected].qp),
				 0);
		bring_up(&connections[connected]);
	}
}

/* The wr_id is the digest to expect. */
int post(struct connection *connection, bool signaled)
{
	struct provider_sge sges[MAX_SGES];
	struct provider_send send = { .sges = sges,
				      .sge_count = 1 + pick(MAX_SGES),
				      .signaled = signaled };
	uint32_t digest = connection->digest;
	int ret;

	for (uint32_t i = 0; i < send.sge_count; i++) {
		sges[i] = (struct provider_sge){
			.addr = payload + pick(sizeof(payload) - 32),
			.length = 1 + pick(32),
			.lkey = payload_key,
		};
		digest = standin_digest(digest, sges[i].addr, sges[i].length);
	}
	send.wr_id = digest;
	ret = provider_post_send(&connection->qp, &send);
	if (ret)
		return ret;
	connection->digest = digest;
	awaited += signaled;
	return 0;
}

int post_burst(struct connection *connection, uint32_t count)
{
	int ret = 0;

	while (count-- && !ret) {
		const bool signaled = !count || !pick(4);

		/* The kernel's ageing may hold the lock bit for a moment. */
		for (int ticks = 0; ticks < PATIENCE_TICKS; ticks++) {
			ret = post(connection, signaled);
			if (ret != -EAGAIN)
				break;
			rig_wait(TICK_NS);
		}
	}
	return ret;
}

/* Check's own assertions make a system call each, which a guest feels. */
int poll_all(void)
{
	struct provider_completion done;
	int ret;

	while (!(ret = provider_poll_cq(pool, &done))) {
		if (done.status || done.digest != done.wr_id)
			ck_abort_msg("QP %u: status %u, digest %x, not %x",
				     done.qp->qp_num, done.status, done.digest,
				     (uint32_t)done.wr_id);
		awaited--;
		checked++;
	}
	return ret == -EAGAIN ? 0 : ret;
}

void drain(void)
{
	ck_assert_int_eq(poll_all(), 0);
	ck_assert_uint_eq(awaited, 0);
}

void tick(void)
{
	rig_wait(TICK_NS);
	now_ns += TICK_NS;
	ck_assert_int_eq(dca_pool_maintain(pool, now_ns, NULL), 0);
}

void wait_until_nothing_is_pinned(void)
{
	for (int ticks = 0; ticks < PATIENCE_TICKS && rig_pinned_bytes();
	     ticks++)
		tick();
	ck_assert_uint_eq(rig_pinned_bytes(), 0);
}

void assert_next_status(enum standin_cqe_status status)
{
	struct provider_completion done;

	ck_assert_int_eq(provider_poll_cq(pool, &done), 0);
	ck_assert_uint_eq(done.status, status);
}
