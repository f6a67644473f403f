// SPDX-License-Identifier: BSD-2-Clause
/* What each kind of error does to a QP and its pages, on the model and in a guest. */
#include <endian.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include <libdca/backend.h>

#include "connections.h"

static struct connection *const first = &connections[0];

static bool has_pages(const struct connection *connection)
{
	struct wire_call query = { STANDIN_QUERY,
				   .handle = connection->qp.handle };

	return !wire_execute(rig.fd, rig_numbering(), &query);
}

static void spoil_first_wqe(uint32_t bit)
{
	struct dca_slot slot;

	ck_assert_int_eq(dca_qp_find_slot(first->qp.rings, DCA_RING_SEND, 0,
					  &slot, NULL),
			 0);
	*(uint32_t *)slot.addr ^= htole32(1U << bit);
}

START_TEST(err_flushes_and_reset_starts_afresh)
{
	connect_qps(2);
	ck_assert_int_eq(post_burst(first, 5), 0);
	drain();
	for (int i = 0; i < 8; i++)
		ck_assert_int_eq(post(first, false), 0);
	ck_assert_int_eq(provider_modify_qp(&first->qp, STANDIN_ERR), 0);
	for (int i = 0; i < 8; i++)
		assert_next_status(STANDIN_CQE_FLUSHED);
	ck_assert_int_eq(post_burst(&connections[1], DEPTH), 0);

	ck_assert_int_eq(provider_modify_qp(&first->qp, STANDIN_RESET), 0);
	bring_up(first);
	for (int lap = 0; lap < 3; lap++) {
		ck_assert_int_eq(post_burst(first, DEPTH), 0);
		ck_assert_int_eq(post(first, true), -ENOSPC);
		drain();
	}
}
END_TEST

/* This also shows that the device's checks of the other tests can fail. */
START_TEST(a_spoiled_wqe_stops_its_qp_alone)
{
	/* The owner bit, the QP number's two parts, the direct WQE's bit. */
	static const uint32_t bits[] = { 7, 5, 30, 31 };

	connect_qps(2);
	for (int i = 0; i < 2; i++)
		ck_assert_int_eq(post(first, false), 0);
	spoil_first_wqe(bits[_i]);
	assert_next_status(STANDIN_CQE_BAD_WQE);
	assert_next_status(STANDIN_CQE_FLUSHED);
	ck_assert_uint_eq(rig_take_faults(), 1);

	ck_assert_int_eq(post(first, false), 0);
	assert_next_status(STANDIN_CQE_FLUSHED);
	ck_assert_int_eq(post_burst(&connections[1], DEPTH), 0);
	drain();
}
END_TEST

START_TEST(an_error_completion_frees_and_flushes_nothing)
{
	struct standin_cqe cqe;

	connect_qps(1);
	for (int i = 0; i < 2; i++)
		ck_assert_int_eq(post(first, false), 0);
	spoil_first_wqe(7);
	/* Past the provider, which would modify the QP to ERR at once. */
	ck_assert_int_eq(rig_poll(&cqe), 0);
	ck_assert_uint_eq(cqe.status, STANDIN_CQE_BAD_WQE);
	ck_assert_uint_eq(rig_take_faults(), 1);
	ck_assert_int_eq(rig_poll(&cqe), -EAGAIN);
	ck_assert(has_pages(first));

	ck_assert_int_eq(provider_modify_qp(&first->qp, STANDIN_ERR), 0);
	ck_assert(!has_pages(first));
	assert_next_status(STANDIN_CQE_FLUSHED);
	wait_until_nothing_is_pinned();
}
END_TEST

START_TEST(a_qp_survives_a_general_error)
{
	struct provider_completion done;

	connect_qps(1);
	rig_fail_wqe(first->qp.handle);
	ck_assert_int_eq(post(first, false), 0);
	ck_assert_int_eq(provider_poll_cq(pool, &done), 0);
	ck_assert_uint_eq(done.status, STANDIN_CQE_GENERAL);
	first->digest = done.digest;
	ck_assert_int_eq(post_burst(first, DEPTH), 0);
	drain();
}
END_TEST

START_TEST(posts_in_err_are_flushed_and_take_no_pages)
{
	connect_qps(1);
	ck_assert_int_eq(provider_modify_qp(&first->qp, STANDIN_ERR), 0);
	for (int i = 0; i < 2 * DEPTH + 3; i++) {
		ck_assert_int_eq(post(first, false), 0);
		assert_next_status(STANDIN_CQE_FLUSHED);
	}
	ck_assert_uint_eq(rig_pinned_bytes(), 0);
}
END_TEST

START_TEST(a_firmware_failure_costs_one_post)
{
	connect_qps(1);
	rig_fail_firmware();
	ck_assert_int_eq(post(first, true), -EIO);
	ck_assert_uint_eq(pool_stats().device_lost, 0);
	ck_assert_int_eq(post_burst(first, DEPTH), 0);
	drain();
}
END_TEST

START_TEST(the_kernels_own_err_strands_the_pages)
{
	const uint64_t buffer_size = BUFFER_PAGES * DCA_PAGE_SIZE;

	connect_qps(2);
	ck_assert_int_eq(post(first, false), 0);
	rig_fail_qp(first->qp.handle);
	assert_next_status(STANDIN_CQE_FLUSHED);
	ck_assert_uint_eq(pool_stats().stranded_bytes, buffer_size);
	ck_assert_int_eq(provider_modify_qp(&first->qp, STANDIN_RESET), 0);
	ck_assert_int_eq(dca_pool_shrink(pool, 0, NULL), 0);
	ck_assert_uint_eq(rig_pinned_bytes(), UNIT_SIZE);

	bring_up(first);
	ck_assert_int_eq(post_burst(first, DEPTH), 0);
	ck_assert_int_eq(post_burst(&connections[1], DEPTH), 0);
	drain();
	ck_assert_int_eq(provider_modify_qp(&first->qp, STANDIN_ERR), 0);
	ck_assert_uint_eq(pool_stats().stranded_bytes, buffer_size);
}
END_TEST

static atomic_bool detached;

static void *maintain_until_detached(void *unused)
{
	do
		dca_pool_maintain(pool, now_ns += 10 * TICK_NS, NULL);
	while (pool_stats().attached_qps);
	detached = true;
	return unused;
}

static int modify_in_place(void *connection)
{
	return rig_modify_qp(((struct connection *)connection)->qp.handle,
			     STANDIN_RTS, NULL);
}

/* Modifies the QP all through a DETACH, and counts the refusals. */
static uint32_t modify_beside_detach(bool serialised)
{
	uint32_t refused = 0;
	pthread_t maintainer;

	ck_assert_int_eq(post_burst(first, 1), 0);
	drain();
	detached = false;
	ck_assert_int_eq(pthread_create(&maintainer, NULL,
					maintain_until_detached, NULL),
			 0);
	for (; !detached; usleep(1000))
		refused += 0 != (serialised ? dca_hns_qp_call(first->qp.rings,
							      modify_in_place,
							      first) :
					      modify_in_place(first));
	ck_assert_int_eq(pthread_join(maintainer, NULL), 0);
	return refused;
}

START_TEST(a_serialised_modify_never_meets_a_detach)
{
	connect_qps(1);
	rig_slow_methods(true);
	/* Without the call, it does: so the rounds below can fail. */
	for (int round = 0; !modify_beside_detach(false); round++)
		ck_assert_int_lt(round, 100);
	for (int round = 0; round < 5; round++)
		ck_assert_uint_eq(modify_beside_detach(true), 0);
	rig_slow_methods(false);
}
END_TEST

static int count_and_fail(void *count)
{
	++*(int *)count;
	return -EPIPE;
}

START_TEST(a_serialised_call_runs_once_in_any_state)
{
	int count = 0;

	connect_qps(1);
	ck_assert_int_eq(dca_hns_qp_call(first->qp.rings, NULL, NULL), -EINVAL);
	ck_assert_int_eq(dca_hns_qp_call(NULL, count_and_fail, &count),
			 -EINVAL);
	if (_i == 1)
		dca_qp_quiesce(first->qp.rings);
	if (_i == 2)
		dca_backend_set_lost(dca_pool_backend(pool));
	ck_assert_int_eq(dca_hns_qp_call(first->qp.rings, count_and_fail,
					 &count),
			 -EPIPE);
	ck_assert_int_eq(count, 1);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hns errors");
	TCase *tcase = connections_case(suite, "errors");

	tcase_add_test(tcase, err_flushes_and_reset_starts_afresh);
	tcase_add_loop_test(tcase, a_spoiled_wqe_stops_its_qp_alone, 0, 4);
	tcase_add_test(tcase, an_error_completion_frees_and_flushes_nothing);
	tcase_add_test(tcase, a_qp_survives_a_general_error);
	tcase_add_test(tcase, posts_in_err_are_flushed_and_take_no_pages);
	tcase_add_test(tcase, a_firmware_failure_costs_one_post);
	tcase_add_test(tcase, the_kernels_own_err_strands_the_pages);
	tcase_add_test(tcase, a_serialised_modify_never_meets_a_detach);
	tcase_add_loop_test(tcase, a_serialised_call_runs_once_in_any_state, 0,
			    3);
	return suite;
}
