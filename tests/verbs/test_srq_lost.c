// SPDX-License-Identifier: BSD-2-Clause
/* Shared receives that never complete: their bound, and who may still hold one. */
#include <string.h>

#include "listing.h"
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

	listing = (struct listing){ 0 };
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

/* Ends the message that @qp has begun, whose buffer no lease may have by now. */
static void end_beside_other_leases(struct ibv_qp *qp, uint32_t text)
{
	static const uint8_t zeros[4 * KIB];
	struct dca_lease leases[WATCHED_BOUND];

	for (int i = 0; i < WATCHED_BOUND; i++) {
		assert_ok(dca_lease_get(pool, sizeof(zeros), &leases[i]));
		memset(leases[i].addr, 0, sizeof(zeros));
	}
	nic_end_receive(qp);
	for (int i = 0; i < WATCHED_BOUND; i++) {
		require(!memcmp(leases[i].addr, zeros, sizeof(zeros)));
		assert_ok(dca_lease_put(pool, leases[i].id));
	}
	expect_message(text);
}

/* No completion has ever told of it. The second device cannot be listed. */
START_TEST(a_stranger_that_stalls_in_its_first_message_keeps_its_receive)
{
	struct ibv_qp *stranger;

	open_srq(0, FEW, 256);
	listing.is_off = _i;
	stranger = create_stalled_qp(pds[0], link_init);
	begin(stranger, 7);
	close_link(open_one());
	die_in_mid_message(3 * BOUND);
	end_beside_other_leases(stranger, 7);
	destroy_stalled_qp(stranger);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

START_TEST(a_device_that_cannot_be_listed_keeps_what_is_lost)
{
	open_srq(0, FEW, 256);
	listing.is_off = true;
	die_in_mid_message(3 * BOUND);
	ck_assert_uint_ge(srq_stats().set_aside, 3 * BOUND - FEW);
	ck_assert_uint_eq(srq_stats().recovered, 0);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

static struct ibv_qp *latecomer;

static void come_late(void)
{
	if (latecomer)
		return;
	latecomer = create_stalled_qp(pds[0], link_init);
	require(nic_begin_receive(latecomer, 7));
}

START_TEST(a_stranger_that_comes_just_after_a_list_keeps_its_receive)
{
	open_srq(0, FEW, 256);
	die_in_mid_message(BOUND / 2);
	latecomer = NULL;
	listing.after_list = come_late;
	die_in_mid_message(3 * BOUND);
	end_beside_other_leases(latecomer, 7);
	/* It could hold none of those from before. */
	ck_assert_uint_ge(srq_stats().recovered, BOUND / 2 - FEW);
	destroy_stalled_qp(latecomer);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

/* As while it is being destroyed. That list may be the one before a recovery. */
START_TEST(one_list_that_lacks_a_stranger_puts_nothing_of_it)
{
	struct ibv_qp *stranger;

	open_srq(0, FEW, 256);
	stranger = create_stalled_qp(pds[0], link_init);
	begin(stranger, 7);
	die_in_mid_message((uint32_t)_i);
	listing.omitted = stranger;
	while (listing.omitted)
		die_in_mid_message(1);
	if (_i % 2)
		die_in_mid_message(3 * BOUND);
	end_beside_other_leases(stranger, 7);
	destroy_stalled_qp(stranger);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

/* At each moment one is in mid-message. */
START_TEST(strangers_that_come_and_go_stay_within_the_bound)
{
	struct ibv_qp *last = NULL;

	open_srq(0, FEW, 256);
	for (int i = 0; i < 1000; i++) {
		struct ibv_qp *stranger = create_stalled_qp(pds[0], link_init);

		begin(stranger, 0);
		if (last)
			destroy_stalled_qp(last);
		last = stranger;
		die_in_mid_message(1);
		require(srq_stats().set_aside <= 2 * BOUND);
	}
	destroy_stalled_qp(last);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

START_TEST(real_qps_may_outlive_their_wrappers_a_while)
{
	struct ibv_qp *stopped[FEW] = { 0 };

	open_srq(0, FEW, 256);
	for (int i = 0; i < 1000; i++) {
		struct link victim = open_one();

		begin(victim.real, 0);
		assert_ok(dca_verbs_qp_destroy(victim.qp));
		if (stopped[i % FEW])
			destroy_stalled_qp(stopped[i % FEW]);
		stopped[i % FEW] = victim.real;
		require(srq_stats().set_aside <= 2 * BOUND);
	}
	for (int i = 0; i < FEW; i++)
		destroy_stalled_qp(stopped[i]);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

/* No completion has told of them. The teardown checks for overruns. */
START_TEST(strangers_have_room_to_complete_their_first_messages)
{
	struct ibv_qp *strangers[40];
	uint32_t count = 40;
	struct link link;

	set_nic_flag(DCA_NIC_NO_RESIZE_CQ, _i & 1);
	open_srq(0, 64, 80);
	listing.is_off = _i & 2;
	link = open_one();
	exchange(link.real);
	for (int i = 0; i < 40; i++) {
		strangers[i] = create_stalled_qp(pds[0], link_init);
		begin(strangers[i], 0);
	}
	while (srq_stats().set_aside < 40)
		await_and_dispatch();
	for (int i = 0; i < 40; i++)
		nic_end_receive(strangers[i]);
	for (; nic_posted(link_init.srq); count++)
		require(nic_receive(link.real, 0));
	ck_assert_uint_eq(count, _i & 1 ? 79 : 104);
	while (count--)
		expect_message(0);
	for (int i = 0; i < 40; i++)
		destroy_stalled_qp(strangers[i]);
	close_link(link);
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
	tcase_add_loop_test(
		tests,
		a_stranger_that_stalls_in_its_first_message_keeps_its_receive,
		0, 2);
	tcase_add_test(tests,
		       a_device_that_cannot_be_listed_keeps_what_is_lost);
	tcase_add_test(
		tests,
		a_stranger_that_comes_just_after_a_list_keeps_its_receive);
	tcase_add_loop_test(tests,
			    one_list_that_lacks_a_stranger_puts_nothing_of_it,
			    64 - FEW, 64 + FEW);
	tcase_add_test(tests, strangers_that_come_and_go_stay_within_the_bound);
	tcase_add_test(tests, real_qps_may_outlive_their_wrappers_a_while);
	tcase_add_loop_test(
		tests, strangers_have_room_to_complete_their_first_messages, 0,
		4);
	tcase_add_loop_test(tests, those_that_are_aside_have_room_to_complete,
			    0, 2);
	tcase_add_test(
		tests,
		empty_messages_on_a_cq_that_is_not_read_leave_others_some);
	tcase_add_test(tests, a_qp_that_cannot_be_stopped_stays_wrapped);
	return suite;
}
