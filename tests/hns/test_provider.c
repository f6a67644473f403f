// SPDX-License-Identifier: BSD-2-Clause
/*
 * A small provider on the backend, run on the model and in a guest. Each
 * completion carries a digest of the bytes that the device found by way of its
 * own pages, and must match the digest of the bytes that were posted.
 */
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libdca/dca.h>

#include "provider.h"
#include "runner.h"

#define QPS 1000
#define DEPTH 64
#define MAX_SGES 10
#define BUFFER_PAGES 3
/* Buffers do not fill it evenly, so they straddle mems. */
#define UNIT_SIZE (16 * DCA_PAGE_SIZE)
#define TICK_NS 50000000ULL
#define PATIENCE_TICKS 1200

struct connection {
	struct provider_qp qp;
	uint32_t digest;
};

static struct connection connections[QPS];
static struct dca_backend *backend;
static struct dca_pool *pool;
static uint64_t now_ns, checked;
static uint32_t connected, awaited, payload_key;
static unsigned int seed;
static uint8_t payload[4096];

static uint32_t pick(uint32_t count)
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

static void bring_up(struct connection *connection)
{
	connection->digest = STANDIN_EMPTY_DIGEST;
	for (int state = STANDIN_INIT; state <= STANDIN_RTS; state++)
		ck_assert_int_eq(provider_modify_qp(&connection->qp,
						    (enum standin_state)state),
				 0);
}

static void connect_qps(uint32_t count)
{
	for (; connected < count; connected++) {
		ck_assert_int_eq(provider_create_qp(pool, DEPTH, MAX_SGES,
						    &connections[connected].qp),
				 0);
		bring_up(&connections[connected]);
	}
}

/* Posts random pieces of the payload. The wr_id is the digest to expect. */
static int post(struct connection *connection, bool signaled)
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

static int post_burst(struct connection *connection, uint32_t count)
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
static int poll_all(void)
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

static void drain(void)
{
	ck_assert_int_eq(poll_all(), 0);
	ck_assert_uint_eq(awaited, 0);
}

static void tick(void)
{
	rig_wait(TICK_NS);
	now_ns += TICK_NS;
	ck_assert_int_eq(dca_pool_maintain(pool, now_ns, NULL), 0);
}

static void wait_until_nothing_is_pinned(void)
{
	for (int ticks = 0; ticks < PATIENCE_TICKS && rig_pinned_bytes();
	     ticks++)
		tick();
	ck_assert_uint_eq(rig_pinned_bytes(), 0);
}

/* The key of the mem that has this page of the QP, or 0. */
static uint64_t mem_of(const struct connection *connection, uint32_t page)
{
	struct wire_call query = { STANDIN_QUERY,
				   .handle = connection->qp.handle,
				   .in = { page } };

	return wire_execute(rig.fd, rig_numbering(), &query) ? 0 : query.out[0];
}

static uint32_t count_straddlers(void)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < connected; i++)
		count += mem_of(&connections[i], 0) !=
			 mem_of(&connections[i], BUFFER_PAGES - 1);
	return count;
}

START_TEST(a_thousand_qps_send_sleep_and_send_again)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };
	uint32_t straddlers = 0;

	connect_qps(QPS);
	ck_assert_uint_eq(rig_pinned_bytes(), 0);
	/* Each later round resumes mid-ring, on pages that were another's. */
	for (uint32_t round = 0; round < 3; round++) {
		for (uint32_t i = 0; i < QPS; i++) {
			int ret =
				post_burst(&connections[(i * 7 + round) % QPS],
					   1 + pick(DEPTH));

			ck_assert_int_eq(ret, 0);
		}
		ck_assert_int_eq(dca_pool_query(pool, &stats), 0);
		ck_assert_uint_eq(stats.attached_qps, QPS);
		ck_assert_uint_eq(rig_pinned_bytes(), stats.registered_bytes);
		straddlers = count_straddlers();
		ck_assert_uint_gt(straddlers, 0);
		drain();
		wait_until_nothing_is_pinned();
	}
	printf("%d QPs: %" PRIu64 " completions checked; %" PRIu64
	       " KiB pinned in %" PRIu64
	       " mems, %u buffers across two; %" PRIu64
	       " KiB pinned once idle\n",
	       QPS, checked, stats.registered_bytes / 1024, stats.mems,
	       straddlers, rig_pinned_bytes() / 1024);
}
END_TEST

START_TEST(qps_come_and_go_while_the_kernel_ages_others)
{
	uint32_t freed = 0;

	connect_qps(200);
	for (int ticks = 0; ticks < 80 || (!freed && ticks < PATIENCE_TICKS);
	     ticks++) {
		for (int i = 0; i < 8; i++) {
			struct connection *connection = &connections[pick(200)];

			freed += connection->digest != STANDIN_EMPTY_DIGEST &&
				 !mem_of(connection, 0);
			ck_assert_int_eq(post_burst(connection, 1 + pick(8)),
					 0);
		}
		/* Pages must stay put under sends that the device has not read. */
		tick();
		drain();
	}
	ck_assert_uint_gt(freed, 0);
}
END_TEST

static void assert_next_status(enum standin_cqe_status status)
{
	struct provider_completion done;

	ck_assert_int_eq(provider_poll_cq(pool, &done), 0);
	ck_assert_uint_eq(done.status, status);
}

START_TEST(err_flushes_and_reset_starts_afresh)
{
	struct connection *connection = &connections[0];

	connect_qps(2);
	ck_assert_int_eq(post_burst(connection, 5), 0);
	drain();
	for (int i = 0; i < 8; i++)
		ck_assert_int_eq(post(connection, false), 0);
	ck_assert_int_eq(provider_modify_qp(&connection->qp, STANDIN_ERR), 0);
	for (int i = 0; i < 8; i++)
		assert_next_status(STANDIN_CQE_FLUSHED);
	ck_assert_int_eq(post_burst(&connections[1], DEPTH), 0);

	ck_assert_int_eq(provider_modify_qp(&connection->qp, STANDIN_RESET), 0);
	bring_up(connection);
	for (int lap = 0; lap < 3; lap++) {
		ck_assert_int_eq(post_burst(connection, DEPTH), 0);
		ck_assert_int_eq(post(connection, true), -ENOSPC);
		drain();
	}
}
END_TEST

/* This also shows that the device's checks of the other tests can fail. */
START_TEST(a_spoiled_wqe_stops_its_qp_alone)
{
	/* The owner bit, the QP number's two parts, the direct WQE's bit. */
	static const uint32_t bits[] = { 7, 5, 30, 31 };
	struct dca_slot slot;

	connect_qps(2);
	for (int i = 0; i < 2; i++)
		ck_assert_int_eq(post(&connections[0], false), 0);
	ck_assert_int_eq(dca_qp_find_slot(connections[0].qp.rings,
					  DCA_RING_SEND, 0, &slot, NULL),
			 0);
	*(uint32_t *)slot.addr ^= htole32(1U << bits[_i]);
	assert_next_status(STANDIN_CQE_BAD_WQE);
	assert_next_status(STANDIN_CQE_FLUSHED);
	ck_assert_uint_eq(rig_take_faults(), 1);

	ck_assert_int_eq(post(&connections[0], false), 0);
	assert_next_status(STANDIN_CQE_FLUSHED);
	ck_assert_int_eq(post_burst(&connections[1], DEPTH), 0);
	drain();
}
END_TEST

static void *remove_device(void *result)
{
	*(int *)result = rig_remove_device();
	return NULL;
}

START_TEST(the_device_goes_under_load)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };
	int ret = 0, removal = -1;
	pthread_t remover;

	connect_qps(QPS);
	for (uint32_t i = 0; !ret; i++) {
		if (i == QPS / 2)
			ck_assert_int_eq(pthread_create(&remover, NULL,
							remove_device,
							&removal),
					 0);
		ret = post_burst(&connections[i % QPS], 1 + pick(8));
		if (!ret && i % 16 == 0)
			ret = poll_all();
		ck_assert(!ret || i >= QPS / 2);
	}
	ck_assert_int_eq(pthread_join(remover, NULL), 0);
	ck_assert_int_eq(removal, 0);
	/* A cleared bit, the pool's own ioctl, or the poll: whichever is first. */
	ck_assert_msg(ret == -EPIPE || ret == -ENODEV || ret == -EIO, "%d",
		      ret);

	ck_assert_int_eq(dca_pool_grow(pool, UNIT_SIZE), -ENODEV);
	for (uint32_t i = 0; i < QPS; i++)
		ck_assert_int_eq(post(&connections[i], true), -ENODEV);
	ck_assert_int_eq(dca_pool_query(pool, &stats), 0);
	ck_assert_uint_eq(stats.device_lost, 1);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hns provider");
	TCase *tcase = tcase_create("provider");

	tcase_add_checked_fixture(tcase, setup, teardown);
	tcase_set_timeout(tcase, 200);
	tcase_add_test(tcase, a_thousand_qps_send_sleep_and_send_again);
	tcase_add_test(tcase, qps_come_and_go_while_the_kernel_ages_others);
	tcase_add_test(tcase, err_flushes_and_reset_starts_afresh);
	tcase_add_loop_test(tcase, a_spoiled_wqe_stops_its_qp_alone, 0, 4);
	/* Last, because in a guest the device stays away. */
	tcase_add_test(tcase, the_device_goes_under_load);
	suite_add_tcase(suite, tcase);
	return suite;
}
