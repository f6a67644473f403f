// SPDX-License-Identifier: BSD-2-Clause
/* Traffic from a small provider, run on the model and in a guest. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "connections.h"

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
	TCase *tcase = connections_case(suite, "provider");

	tcase_add_test(tcase, a_thousand_qps_send_sleep_and_send_again);
	tcase_add_test(tcase, qps_come_and_go_while_the_kernel_ages_others);
	/* Last, because in a guest the device stays away. */
	tcase_add_test(tcase, the_device_goes_under_load);
	return suite;
}
