// SPDX-License-Identifier: BSD-2-Clause
/* Posting and polling: waiting, signals, odd providers, threads and bad input. */
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include "wrapped.h"

#define SIGNALED IBV_SEND_SIGNALED

static void open_plain(void)
{
	open_cq((struct dca_pool_attr){ 0 }, 64, 0);
}

static void open_short(void)
{
	open_cq((struct dca_pool_attr){ .max_size = 64 * KIB }, 64, 0);
}

static struct link open_deep(uint32_t depth)
{
	return open_link((struct dca_verbs_qp_attr){ .depth = depth });
}

static int post_own(struct link link, uint64_t wr_id, enum ibv_wr_opcode opcode)
{
	static uint64_t word;
	struct ibv_sge entry = { (uintptr_t)&word, sizeof(word), OWN_LKEY };
	struct ibv_send_wr wr = { .wr_id = wr_id,
				  .sg_list = &entry,
				  .num_sge = 1,
				  .opcode = opcode,
				  .send_flags = SIGNALED };

	return dca_verbs_post_send(link.qp, &wr, NULL);
}

START_TEST(a_full_queue_gives_one_turn)
{
	struct link link;

	open_plain();
	link = open_deep(10);
	for (int i = 0; i < 10; i++)
		assert_ok(post_own(link, 0, IBV_WR_SEND));
	ck_assert_uint_gt(pool_stats().attached_bytes, 0);
	ck_assert_uint_eq(cq_stats().held, 10 - REAL_DEPTH);
	for (int i = 0; i < 2; i++)
		ck_assert_int_eq(post_bytes(link, 0, 8, 0), -ENOSPC);
	dispatch();
	ck_assert_uint_eq(turns[0], 0);

	/* Nobody polls. */
	while (nic_run_all(link.real) || cq_stats().in_flight)
		await_and_dispatch();
	ck_assert_uint_eq(turns[0], 1);
	ck_assert_uint_eq(cq_stats().kept, 10);
	ck_assert_uint_eq(pool_stats().attached_bytes, 0);
	close_link(link);
	expect_none();
}
END_TEST

START_TEST(an_ignored_turn_holds_nobody_up)
{
	struct link links[3];

	open_short();
	for (uint64_t i = 0; i < 3; i++) {
		links[i] =
			open_link((struct dca_verbs_qp_attr){ .user_data = i });
		ck_assert_int_eq(post_bytes(links[i], 0, 60 * KIB, 0),
				 i ? -EAGAIN : 0);
	}
	nic_run_all(links[0].real);
	while (!turns[2])
		await_and_dispatch();
	ck_assert_uint_eq(turns[1], 1);
	assert_ok(post_bytes(links[2], 0, 60 * KIB, 0));
	for (int i = 0; i < 3; i++)
		close_link(links[i]);
}
END_TEST

START_TEST(a_post_that_is_short_polls)
{
	struct link link;

	open_short();
	link = open_deep(0);
	for (uint64_t i = 0; i < 300; i++) {
		assert_ok(post_bytes(link, i, 40 * KIB, SIGNALED));
		nic_run_all(link.real);
	}
	for (uint64_t i = 0; i < 300; i++)
		expect(i, IBV_WC_SUCCESS);
	close_link(link);
}
END_TEST

START_TEST(a_destroyed_qp_has_no_turn_and_no_completion)
{
	struct ibv_wc flush = { .status = IBV_WC_WR_FLUSH_ERR };
	struct link link;

	open_plain();
	nic.drops_flushes = _i;
	link = open_deep(1);
	flush.qp_num = link.real->qp_num;
	assert_ok(post_bytes(link, 1, 8, SIGNALED));
	ck_assert_int_eq(post_bytes(link, 2, 8, 0), -ENOSPC);
	nic_complete(real_cq, flush);
	close_link(link);
	nic_complete(real_cq, flush);
	dispatch();
	ck_assert_uint_eq(turns[0], 0);
	expect_none();

	/* Its number goes to a QP that is not wrapped. */
	nic_complete(real_cq, (struct ibv_wc){ .qp_num = flush.qp_num });
	nic_complete(real_cq, flush);
	expect(0, IBV_WC_SUCCESS);
	expect(0, IBV_WC_WR_FLUSH_ERR);
}
END_TEST

START_TEST(a_qp_that_cannot_be_stopped_keeps_its_memory)
{
	struct link link;

	open_plain();
	link = open_deep(0);
	assert_ok(post_bytes(link, 1, 8, 0));
	nic.modify_error = EPERM;
	ck_assert_int_eq(dca_verbs_qp_destroy(link.qp), -EPERM);
	ck_assert_uint_gt(pool_stats().attached_bytes, 0);
	ck_assert_int_eq(dca_verbs_cq_destroy(cq), -EBUSY);
	nic.modify_error = ENODEV;
	close_link(link);
}
END_TEST

START_TEST(a_tail_is_left_only_where_a_write_is_safe)
{
	const bool promised = _i == 1, proven = _i == 2, datagrams = _i == 3;
	const unsigned int quiet = promised || proven;
	struct link link;

	open_plain();
	link_init.cap.max_send_wr = 16;
	link_init.qp_type = datagrams ? IBV_QPT_UD : IBV_QPT_RC;
	link = open_link((struct dca_verbs_qp_attr){
		.signal_every = 4,
		.flags = promised || datagrams ? DCA_VERBS_PEER_TAKES_WRITES :
						 0,
	});
	assert_ok(post_own(link, 9, proven ? IBV_WR_RDMA_WRITE : IBV_WR_SEND));
	nic_run_all(link.real);
	expect(9, IBV_WC_SUCCESS);
	for (int i = 0; i < 6; i++)
		assert_ok(post_bytes(link, 0, 8, 0));
	ck_assert_uint_eq(cq_stats().own_signals, quiet ? 1 : 6);

	/* While the peer is not ready, one empty write is all that it gets. */
	for (int i = 0; i < 6; i++)
		await_and_dispatch();
	while (nic_run_all(link.real) || cq_stats().in_flight)
		await_and_dispatch();
	ck_assert_uint_eq(nic.empty_writes, quiet);
	ck_assert_uint_eq(pool_stats().attached_bytes, 0);
	expect_none();
	close_link(link);
}
END_TEST

START_TEST(a_false_claim_of_sig_all_is_not_believed)
{
	struct link link;

	open_plain();
	nic.claims_sig_all = true;
	link = open_deep(0);
	assert_ok(post_bytes(link, 1, 8, 0));
	nic_run_all(link.real);
	expect_none();
	close_link(link);
}
END_TEST

START_TEST(on_iwarp_a_send_may_overtake_a_read)
{
	struct link link;

	fake.device.transport_type = IBV_TRANSPORT_IWARP;
	open_plain();
	link = open_deep(0);
	assert_ok(post_own(link, 1, IBV_WR_RDMA_READ));
	assert_ok(post_bytes(link, 2, 8, SIGNALED));
	nic_run(link.real, 1, IBV_WC_SUCCESS);
	expect(2, IBV_WC_SUCCESS);
	nic_run_all(link.real);
	expect(1, IBV_WC_SUCCESS);
	close_link(link);
}
END_TEST

static int map_untouchable(void *context, size_t length, void **addr)
{
	(void)context;
	*addr = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	return 0;
}

static void unmap(void *context, void *addr, size_t length)
{
	(void)context;
	munmap(addr, length);
}

START_TEST(untouchable_memory_has_depth_and_no_copies)
{
	const struct dca_verbs_attr attr = { .struct_size = sizeof(attr),
					     .flags = DCA_VERBS_NO_CPU_ACCESS,
					     .map = map_untouchable,
					     .unmap = unmap };
	struct ibv_sge entry;
	struct link link;

	assert_ok(dca_verbs_backend_create(&fake.pd, &attr, &backend));
	open_plain();
	link = open_deep(20);
	ck_assert_int_eq(post_bytes(link, 0, 8, 0), -EOPNOTSUPP);
	assert_ok(dca_verbs_reserve(link.qp, 100, &entry));
	for (uint64_t i = 0; i < 20; i++)
		assert_ok(post_own(link, i, IBV_WR_SEND));
	for (uint64_t i = 0; i < 10; i++) {
		nic_run_all(link.real);
		expect(i, IBV_WC_SUCCESS);
	}
	close_link(link);
}
END_TEST

START_TEST(copies_have_the_key_of_the_qps_pd)
{
	struct ibv_pd *other = &fake.more_pds[0];
	const struct dca_verbs_attr attr = { .struct_size = sizeof(attr),
					     .more_pd_count = 1,
					     .more_pds = &other };
	struct link link;

	assert_ok(dca_verbs_backend_create(&fake.pd, &attr, &backend));
	open_plain();
	link.real = ibv_create_qp(other, &link_init);
	assert_ok(dca_verbs_qp_create(cq, link.real, NULL, &link.qp));
	assert_ok(post_bytes(link, 1, 8, SIGNALED));
	nic_run_all(link.real);
	expect(1, IBV_WC_SUCCESS);
	close_link(link);
}
END_TEST

START_TEST(a_reservation_ends_with_the_request_that_names_it)
{
	struct ibv_sge entries[2];
	struct ibv_send_wr wr = { .num_sge = 1, .opcode = IBV_WR_SEND };
	struct link link;

	open_short();
	link = open_deep(0);
	for (int i = 0; i < 2; i++)
		assert_ok(dca_verbs_reserve(link.qp, 32 * KIB, &entries[i]));
	for (int i = 1; i >= 0; i--) {
		wr.sg_list = &entries[i];
		assert_ok(dca_verbs_post_send(link.qp, &wr, NULL));
		nic_run_all(link.real);
		expect_none();
		ck_assert_uint_eq(pool_stats().attached_bytes,
				  i ? 32 * KIB : 0);
	}
	close_link(link);
}
END_TEST

START_TEST(bad_input_changes_nothing)
{
	struct dca_verbs_qp_attr attr = { .struct_size = sizeof(attr) };
	struct ibv_send_wr wr = { .num_sge = NIC_ENTRIES + 1 };
	struct dca_verbs_cq *other_cq;
	struct dca_verbs_qp *other;
	struct ibv_sge entry;
	struct link link;
	uint64_t found;

	open_short();
	link = open_link((struct dca_verbs_qp_attr){ .user_data = 5 });
	ck_assert_int_eq(dca_verbs_cq_create(pool, real_cq, NULL, &other_cq),
			 -EEXIST);
	ck_assert_int_eq(dca_verbs_qp_create(cq, link.real, NULL, &other),
			 -EEXIST);
	attr.depth = DCA_MAX_DEPTH + 1;
	ck_assert_int_eq(dca_verbs_qp_create(cq, link.real, &attr, &other),
			 -E2BIG);
	attr.flags = DCA_QP_DIRECT;
	ck_assert_int_eq(dca_verbs_qp_create(cq, link.real, &attr, &other),
			 -EINVAL);
	ck_assert_int_eq(dca_verbs_post_send(link.qp, &wr, NULL), -EINVAL);
	ck_assert_int_eq(post_bytes(link, 0, 64 * KIB + 1, 0), -E2BIG);
	ck_assert_int_eq(dca_verbs_reserve(link.qp, MIB, &entry), -E2BIG);
	ck_assert_int_eq(dca_verbs_poll_cq(cq, -1, NULL), -EINVAL);
	ck_assert_uint_eq(cq_stats().requests + pool_stats().attached_bytes, 0);
	assert_ok(dca_verbs_cq_find(cq, link.real->qp_num, &found));
	ck_assert_uint_eq(found, 5);
	ck_assert_int_eq(dca_verbs_cq_find(cq, 0, &found), -ENOENT);
	close_link(link);
}
END_TEST

START_TEST(a_lost_device_ends_a_wait_for_room)
{
	struct link link;

	open_plain();
	link = open_deep(1);
	assert_ok(post_own(link, 0, IBV_WR_SEND));
	ck_assert_int_eq(post_own(link, 0, IBV_WR_SEND), -ENOSPC);
	assert_ok(dca_backend_set_lost(backend));
	while (!turns[0])
		await_and_dispatch();
	ck_assert_int_eq(post_own(link, 0, IBV_WR_SEND), -ENODEV);
	close_link(link);
}
END_TEST

START_TEST(steady_state_allocates_nothing)
{
	size_t warm = 0;
	struct link link;

	open_plain();
	link = open_deep(40);
	for (int round = 0; round < 50; round++) {
		for (uint64_t i = 0; i < 40; i++)
			assert_ok(post_bytes(link, i, 500, 0));
		while (nic_run_all(link.real))
			expect_none();
		if (round == 2)
			warm = fake.allocated_bytes;
	}
	ck_assert_uint_eq(fake.allocated_bytes, warm);
	close_link(link);
}
END_TEST

#define THREADED_POSTS 2000

static void *post_many(void *link)
{
	for (uint64_t i = 0; i < THREADED_POSTS; i++)
		assert_ok(post_bytes(*(struct link *)link, i, 5000, SIGNALED));
	return NULL;
}

START_TEST(posters_block_beside_a_poller)
{
	uint64_t next[2] = { 0 };
	pthread_t posters[2];
	struct link links[2];

	open_cq((struct dca_pool_attr){ .max_size = 128 * KIB,
					.flags = _i ? DCA_POOL_WORKER : 0 },
		12, 0);
	for (int i = 0; i < 2; i++) {
		links[i] = open_link((struct dca_verbs_qp_attr){
			.depth = 16, .timeout_ns = UINT64_MAX });
		assert_ok(pthread_create(&posters[i], NULL, post_many,
					 &links[i]));
	}
	while (next[0] < THREADED_POSTS || next[1] < THREADED_POSTS) {
		struct ibv_wc wc;

		nic_run_all(links[0].real);
		nic_run_all(links[1].real);
		if (dca_verbs_poll_cq(cq, 1, &wc))
			require(wc.wr_id ==
				next[wc.qp_num == links[1].real->qp_num]++);
		else
			sched_yield();
	}
	for (int i = 0; i < 2; i++) {
		assert_ok(pthread_join(posters[i], NULL));
		close_link(links[i]);
	}
}
END_TEST

static void *post_in_vain(void *link)
{
	require(post_bytes(*(struct link *)link, 0, 60 * KIB, 0) == -EPIPE);
	return NULL;
}

START_TEST(a_blocked_post_ends_with_its_time_or_its_qp)
{
	struct link hog, patient;
	pthread_t poster;

	open_short();
	hog = open_link((struct dca_verbs_qp_attr){ .depth = 1,
						    .timeout_ns = NS_PER_MS });
	patient = open_link(
		(struct dca_verbs_qp_attr){ .timeout_ns = UINT64_MAX });
	assert_ok(post_bytes(hog, 0, 60 * KIB, 0));
	ck_assert_int_eq(post_bytes(hog, 0, 8, 0), -ENOSPC);
	assert_ok(pthread_create(&poster, NULL, post_in_vain, &patient));
	while (!pool_stats().waiting_qps)
		sched_yield();
	close_link(patient);
	assert_ok(pthread_join(poster, NULL));
	close_link(hog);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("post", &tests);

	tcase_add_test(tests, a_full_queue_gives_one_turn);
	tcase_add_test(tests, an_ignored_turn_holds_nobody_up);
	tcase_add_test(tests, a_post_that_is_short_polls);
	tcase_add_loop_test(tests, a_destroyed_qp_has_no_turn_and_no_completion,
			    0, 2);
	tcase_add_test(tests, a_qp_that_cannot_be_stopped_keeps_its_memory);
	tcase_add_loop_test(tests, a_tail_is_left_only_where_a_write_is_safe, 0,
			    4);
	tcase_add_test(tests, a_false_claim_of_sig_all_is_not_believed);
	tcase_add_test(tests, on_iwarp_a_send_may_overtake_a_read);
	tcase_add_test(tests, untouchable_memory_has_depth_and_no_copies);
	tcase_add_test(tests, copies_have_the_key_of_the_qps_pd);
	tcase_add_test(tests,
		       a_reservation_ends_with_the_request_that_names_it);
	tcase_add_test(tests, bad_input_changes_nothing);
	tcase_add_test(tests, a_lost_device_ends_a_wait_for_room);
	tcase_add_test(tests, steady_state_allocates_nothing);
	tcase_add_loop_test(tests, posters_block_beside_a_poller, 0, 2);
	tcase_add_test(tests, a_blocked_post_ends_with_its_time_or_its_qp);
	return suite;
}
