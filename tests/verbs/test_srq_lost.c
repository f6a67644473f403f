// SPDX-License-Identifier: BSD-2-Clause
/* Shared receives that never complete: their bound, and who may still hold one. */
#include <string.h>

#include "wrapped.h"

#define FEW 8
/* What the manual allows for FEW, and for a QP that must first be watched. */
#define BOUND (FEW + 64 + FEW)
#define WATCHED_BOUND (4 * BOUND)

static struct dca_verbs_srq *srq;

static void open_srq(uint32_t least, uint32_t most, int cq_size)
{
	const struct dca_verbs_srq_attr attr = { .struct_size = sizeof(attr),
						 .min_posted = least,
						 .max_posted = most };

	set_nic_flag(DCA_NIC_LOSES_ARRIVING | DCA_NIC_FREES_EARLY, true);
	open_cq((struct dca_pool_attr){ 0 }, cq_size, 0);
	assert_ok(dca_verbs_srq_create(pool, &attr, &srq));
	link_init.srq = dca_verbs_srq_handle(srq);
}

static struct link open_one(void)
{
	return open_link((struct dca_verbs_qp_attr){ 0 });
}

static struct dca_verbs_srq_stats srq_stats(void)
{
	struct dca_verbs_srq_stats stats = { .struct_size = sizeof(stats) };

	assert_ok(dca_verbs_srq_query(srq, &stats));
	return stats;
}

static void begin(struct ibv_qp *qp, uint32_t text)
{
	while (!nic_posted(link_init.srq))
		await_and_dispatch();
	require(nic_begin_receive(qp, text));
}

static void expect_message(uint32_t text)
{
	struct dca_lease lease;
	struct ibv_wc wc;

	require(dca_verbs_poll_cq(cq, 1, &wc) == 1 && !wc.status);
	require(!dca_lease_find(pool, wc.wr_id, &lease));
	require(!memcmp(lease.addr, &text, sizeof(text)));
	require(!dca_lease_put(pool, lease.id));
}

static void exchange(struct ibv_qp *qp)
{
	begin(qp, 1);
	nic_end_receive(qp);
	expect_message(1);
}

static void die_in_mid_message(uint32_t count)
{
	while (count--) {
		struct link victim = open_one();

		begin(victim.real, 0);
		close_link(victim);
	}
}

START_TEST(ten_thousand_deaths_stay_within_the_bound)
{
	struct link busy, idle;

	open_srq(0, FEW, 256);
	busy = open_one();
	idle = open_one();
	for (int i = 0; i < 1000; i++) {
		die_in_mid_message(10);
		exchange(busy.real);
		require(srq_stats().set_aside <= 2 * BOUND);
	}
	ck_assert_uint_ge(srq_stats().recovered, 10000 - 2 * BOUND - FEW);
	exchange(idle.real);
	close_link(busy);
	close_link(idle);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

START_TEST(a_qp_that_only_takes_writes_holds_none)
{
	struct link target;

	open_srq(0, FEW, 256);
	target = open_one();
	for (int i = 0; i < 200; i++) {
		die_in_mid_message(10);
		nic_take_write(target.real, 32 * KIB);
	}
	ck_assert_uint_le(srq_stats().set_aside, WATCHED_BOUND);
	close_link(target);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

/* The second device gives no live PSN. */
START_TEST(a_slow_message_outlasts_any_number_of_deaths)
{
	struct link busy, slow;

	set_nic_flag(DCA_NIC_HIDES_PSN, _i);
	open_srq(0, FEW, 256);
	busy = open_one();
	slow = open_one();
	for (int i = 0; i < 8; i++) {
		if (i == 4)
			begin(slow.real, 7);
		die_in_mid_message(BOUND);
		exchange(busy.real);
	}
	nic_end_receive(slow.real);
	expect_message(7);
	close_link(busy);
	close_link(slow);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

/* A clean close would account for its receive, had it not been seen before. */
START_TEST(a_qp_that_is_not_wrapped_keeps_its_receive)
{
	struct ibv_qp *stranger;
	struct link clean;

	open_srq(0, FEW, 256);
	clean = open_one();
	stranger = create_stalled_qp(pds[0], link_init);
	exchange(clean.real);
	exchange(stranger);
	die_in_mid_message(20);
	begin(stranger, 7);
	exchange(clean.real);
	close_link(clean);
	die_in_mid_message(3 * BOUND);
	nic_end_receive(stranger);
	expect_message(7);
	destroy_stalled_qp(stranger);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

/* The second device cannot resize its CQ. The teardown checks for overruns. */
START_TEST(those_that_are_aside_have_room_to_complete)
{
	struct link links[41];
	uint32_t count = 40;

	set_nic_flag(DCA_NIC_NO_RESIZE_CQ, _i);
	open_srq(0, 64, 80);
	for (int i = 0; i <= 40; i++)
		links[i] = open_one();
	for (int i = 0; i < 40; i++)
		begin(links[i].real, 0);
	while (srq_stats().set_aside < 40)
		await_and_dispatch();
	for (int i = 0; i < 40; i++)
		nic_end_receive(links[i].real);
	for (; nic_posted(link_init.srq); count++)
		require(nic_receive(links[40].real, 0));
	ck_assert_uint_eq(count, _i ? 79 : 104);
	while (count--)
		expect_message(0);
	while (nic_posted(link_init.srq) < 64)
		await_and_dispatch();
	for (int i = 0; i <= 40; i++)
		close_link(links[i]);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

START_TEST(empty_messages_on_a_cq_that_is_not_read_leave_others_some)
{
	struct link link;

	open_srq(FEW, 128, 256);
	link = open_one();
	for (int i = 0; i < FEW; i++)
		nic_receive_nothing(link.real);
	ck_assert_uint_eq(nic_posted(link_init.srq), 0);
	while (!nic_posted(link_init.srq))
		await_and_dispatch();
	close_link(link);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

START_TEST(a_qp_that_cannot_be_stopped_stays_wrapped)
{
	struct link link;

	open_srq(0, FEW, 256);
	link = open_one();
	begin(link.real, 7);
	refuse(DCA_NIC_MODIFY_QP, ENOMEM);
	ck_assert_int_eq(dca_verbs_qp_destroy(link.qp), -ENOMEM);
	refuse(DCA_NIC_MODIFY_QP, 0);
	nic_end_receive(link.real);
	expect_message(7);
	close_link(link);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("lost receives", &tests);

	tcase_add_test(tests, ten_thousand_deaths_stay_within_the_bound);
	tcase_add_test(tests, a_qp_that_only_takes_writes_holds_none);
	tcase_add_loop_test(tests, a_slow_message_outlasts_any_number_of_deaths,
			    0, 2);
	tcase_add_test(tests, a_qp_that_is_not_wrapped_keeps_its_receive);
	tcase_add_loop_test(tests, those_that_are_aside_have_room_to_complete,
			    0, 2);
	tcase_add_test(
		tests,
		empty_messages_on_a_cq_that_is_not_read_leave_others_some);
	tcase_add_test(tests, a_qp_that_cannot_be_stopped_stays_wrapped);
	return suite;
}
