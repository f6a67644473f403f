// SPDX-License-Identifier: BSD-2-Clause
/* What traffic costs in ioctls, and when pages come back. Time is virtual. */
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../src/backends/hns/command.h"
#include "fixture.h"

START_TEST(a_busy_qp_makes_no_ioctl)
{
	struct conn *conn;
	uint64_t ioctls;

	open_pool(NULL, &(struct dca_pool_attr){
				.flags = _i ? DCA_POOL_SINGLE_THREADED : 0 });
	conn = new_connected();
	send_one(conn);
	ioctls = kernel().ioctls;
	for (int i = 0; i < 100000; i++) {
		send_one(conn);
		if (i % 100 == 0)
			pass(50 * MS);
	}
	printf("100000 sends and drains: %" PRIu64 " ioctls\n",
	       kernel().ioctls - ioctls);
	ck_assert_uint_eq(kernel().ioctls, ioctls);
}
END_TEST

START_TEST(a_cold_attach_to_one_run_makes_two_ioctls)
{
	struct conn *conn;
	uint64_t ioctls;

	open_pool(NULL, &(struct dca_pool_attr){ .min_size = UNIT });
	conn = new_connected();
	for (uint64_t round = 1; round <= 2; round++) {
		ck_assert(!has_pages(conn));
		ioctls = kernel().ioctls;
		send_one(conn);
		printf("cold attach: %" PRIu64 " ioctls\n",
		       kernel().ioctls - ioctls);
		ck_assert_uint_eq(kernel().ioctls - ioctls, 2);
		ck_assert_uint_eq(calls(STANDIN_QUERY), round);
		pass(5 * SECOND);
	}
}
END_TEST

static const struct {
	uint64_t idle_ns;
	uint64_t period_ns; /* Between one send and the next. */
	uint32_t senders; /* They take turns. */
} traffic[] = {
	{ SECOND, 500 * MS, 1 },      { 100 * MS, 500 * MS, 1 },
	{ SECOND, 50 * MS, 200 },     { 100 * MS, 50 * MS, 200 },
	{ 5 * SECOND, 50 * MS, 200 },
};

START_TEST(an_idle_qps_pages_come_back_under_steady_traffic)
{
	const uint64_t idle_ns = traffic[_i].idle_ns;
	uint64_t idle_since = 0, longest = 0, rounds = 0;
	struct conn *idler, *senders;

	open_pool(NULL, &(struct dca_pool_attr){ .idle_ns = idle_ns });
	idler = new_connected();
	senders = new_connected();
	for (uint32_t i = 1; i < traffic[_i].senders; i++)
		new_connected();

	for (uint64_t turn = 0; now_ns < 120 * SECOND; pass(50 * MS)) {
		if (now_ns % traffic[_i].period_ns == 0)
			send_one(&senders[turn++ % traffic[_i].senders]);
		/* It wakes at odd times, so as to meet the batches at any phase. */
		if (has_pages(idler)) {
			if (now_ns + 50 * MS - idle_since > longest)
				longest = now_ns + 50 * MS - idle_since;
		} else if (now_ns % (350 * MS) == 0) {
			send_one(idler);
			idle_since = now_ns;
			rounds++;
		}
	}
	printf("idle_ns %" PRIu64 " ms, %u senders: pages back within %" PRIu64
	       " ms\n",
	       (uint64_t)(idle_ns / MS), traffic[_i].senders,
	       (uint64_t)(longest / MS));
	ck_assert_uint_gt(rounds, 10);
	ck_assert_uint_ge(longest, idle_ns);
	ck_assert_uint_le(longest, idle_ns + 3 * SECOND);
}
END_TEST

START_TEST(a_pool_at_its_cap_frees_a_lingering_qp_for_a_waiter)
{
	struct conn *first, *second;
	struct dca_qp *ready;

	open_pool(NULL, &(struct dca_pool_attr){ .max_size = UNIT,
						 .idle_ns = 600 * SECOND });
	first = new_connected();
	second = new_connected();
	send_one(first);
	ck_assert_int_eq(claim(second), -EAGAIN);
	ck_assert_int_eq(dca_qp_wait(second->qp), 0);
	do {
		pass(50 * MS);
		ck_assert_uint_le(now_ns, 3 * SECOND);
	} while (dca_pool_next_ready(pool, &ready) || claim(second));
	ck_assert_ptr_eq(ready, second->qp);
	ck_assert_uint_eq(kernel().pinned_bytes, UNIT);
}
END_TEST

static const struct {
	uint32_t status_qps, flags, lacks, recv_wqes;
	bool detached;
} kinds[] = {
	{ 1, 0, 0, 0, true },
	{ 0, 0, 0, 0, false },
	{ 0, DCA_HNS_QP_UNGUARDED_DETACH, 0, 0, true },
	{ 1, DCA_HNS_QP_UNGUARDED_DETACH, STANDIN_CAP_DETACH, 0, false },
	{ 1, DCA_HNS_QP_UNGUARDED_DETACH, 0, 16, false },
};

START_TEST(only_qps_that_can_safely_be_detached_are)
{
	struct dca_qp_attr attr = { .struct_size = sizeof(attr) };
	struct conn *conn;

	open_pool(&(struct hns_model_attr){ .status_qps =
						    kinds[_i].status_qps },
		  NULL);
	ck_assert_int_eq(
		dca_hns_fill_qp_rings(64, 0, kinds[_i].recv_wqes, 1, &attr), 0);
	conn = connect_conn(
		new_conn_as(&attr, kinds[_i].flags, kinds[_i].lacks));
	send_one(conn);
	pass(10 * SECOND);
	ck_assert_uint_eq(calls(STANDIN_DETACH), kinds[_i].detached);
	ck_assert(has_pages(conn) == !kinds[_i].detached);
	ck_assert((kernel().pinned_bytes == 0) == kinds[_i].detached);
}
END_TEST

static void assert_offsets(struct wire_call *call)
{
	ck_assert_uint_eq(call->in[0], 5 * 64);
	ck_assert_uint_eq(call->in[1], 7 * 16);
	ck_assert_uint_eq(call->in[2], 0);
}

static void assert_index(struct wire_call *call)
{
	ck_assert_uint_eq(call->in[0], 5);
}

START_TEST(a_qp_resumes_where_it_stopped)
{
	struct dca_qp_attr attr = { .struct_size = sizeof(attr) };
	struct conn *conn;

	open_pool(NULL, NULL);
	ck_assert_int_eq(dca_hns_fill_qp_rings(64, 256, 0, 0, &attr), 0);
	conn = connect_conn(new_conn_as(&attr, 0, 0));
	for (int i = 0; i < 64 + 5; i++)
		send_one(conn);
	for (int i = 0; i < 7; i++)
		ck_assert_int_eq(claim_on(conn, DCA_RING_SGE), 0);
	ck_assert_int_eq(dca_qp_complete(conn->qp, DCA_RING_SGE, 6), 0);
	once(HNS_MODEL_BEFORE, STANDIN_DETACH, assert_index);
	pass(5 * SECOND);
	assert_once_ran();
	once(HNS_MODEL_BEFORE, STANDIN_ATTACH, assert_offsets);
	send_one(conn);
}
END_TEST

static void assert_recv_offset(struct wire_call *call)
{
	ck_assert_uint_eq(call->in[2], 3 * 32);
}

/* The core never re-attaches a QP with receives, so this sends it directly. */
START_TEST(attach_tells_the_receive_position)
{
	struct dca_qp_attr attr = { .struct_size = sizeof(attr) };
	struct dca_attachment answer = { .offsets = { 0, 0, 3 * 32 } };
	struct conn *conn;

	open_pool(NULL, NULL);
	ck_assert_int_eq(dca_hns_fill_qp_rings(64, 0, 16, 2, &attr), 0);
	conn = new_conn_as(&attr, 0, 0);
	once(HNS_MODEL_BEFORE, STANDIN_ATTACH, assert_recv_offset);
	ck_assert_int_eq(
		dca__hns_attach(hns_model_fd(model), conn->handle, &answer), 0);
}
END_TEST

START_TEST(only_new_pages_are_scrubbed)
{
	struct dca_slot slot;
	struct conn *conn;
	char *first_byte;

	open_pool(NULL, &(struct dca_pool_attr){ .min_size = UNIT,
						 .flags = DCA_POOL_SCRUB });
	conn = new_connected();
	ck_assert_int_eq(dca_qp_claim(conn->qp, DCA_RING_SEND, 1, &slot), 0);
	first_byte = slot.addr;
	*first_byte = 1;
	finish(conn);
	pass_until_detached();
	if (_i)
		pass(2 * SECOND);
	for (int i = 0; i < DEPTH; i++)
		ck_assert_int_eq(claim(conn), 0);
	ck_assert_int_eq(*first_byte, !_i);
}
END_TEST

START_TEST(all_three_rings_follow_the_kernels_scattered_pages)
{
	struct dca_qp_attr attr = { .struct_size = sizeof(attr) };
	struct conn *small, *large;

	open_pool(NULL, &(struct dca_pool_attr){ .min_size = UNIT });
	ck_assert_int_eq(dca_hns_fill_qp_rings(64, 0, 0, 0, &attr), 0);
	small = new_conn_as(&attr, 0, 0);
	send_one(small);
	for (int i = 1; i < 16; i++)
		send_one(new_conn_as(&attr, 0, 0));
	for (int i = 0; i < 16; i += 2)
		destroy_conn(&small[i]);

	ck_assert_int_eq(dca_hns_fill_qp_rings(128, 512, 256, 3, &attr), 0);
	large = new_conn_as(&attr, 0, 0);
	for (int i = 0; i < 512; i++) {
		ck_assert_int_eq(claim(large), i < 128 ? 0 : -ENOSPC);
		ck_assert_int_eq(claim_on(large, DCA_RING_SGE), 0);
		ck_assert_int_eq(claim_on(large, DCA_RING_RECV),
				 i < 256 ? 0 : -ENOSPC);
	}
	ck_assert_uint_eq(calls(STANDIN_QUERY), 16 + 8);
}
END_TEST

#define THREADS 3
#define CONNS_EACH 16

static atomic_bool stopping;

static void *send_at_random(void *first)
{
	struct conn *own = first;
	unsigned int seed = own->handle;

	while (!stopping) {
		struct conn *conn = &own[rand_r(&seed) % CONNS_EACH];
		int ret = claim(conn);

		sched_yield();
		if (ret == -EAGAIN)
			continue;
		/* The buffer must have stayed put under the first slot. */
		if (ret || claim(conn))
			ck_abort_msg("a claim failed: %d", ret);
		finish(conn);
		if (rand_r(&seed) % 64 == 0) {
			reset_conn(conn);
			connect_conn(conn);
		}
	}
	return NULL;
}

static void yield(void *context, enum hns_model_point point,
		  struct wire_call *call)
{
	(void)context;
	(void)point;
	(void)call;
	sched_yield();
}

START_TEST(senders_race_with_maintenance_and_ageing)
{
	pthread_t threads[THREADS];
	struct conn *conns;

	open_pool(NULL, &(struct dca_pool_attr){ .idle_ns = 1,
						 .max_size = 32 * UNIT });
	conns = new_connected();
	for (int i = 1; i < THREADS * CONNS_EACH; i++)
		new_connected();
	hns_model_set_hook(model, yield, NULL);
	for (int i = 0; i < THREADS; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL,
						send_at_random,
						&conns[i * CONNS_EACH]),
				 0);
	while (calls(STANDIN_DETACH) < 2000) {
		pass(50 * MS);
		hns_model_age(model);
		sched_yield();
	}
	stopping = true;
	for (int i = 0; i < THREADS; i++)
		ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
	pass(10 * SECOND);
	ck_assert_uint_eq(kernel().pinned_bytes, 0);
}
END_TEST

START_TEST(a_forked_child_has_no_mem_and_makes_no_ioctl)
{
	struct dca_slot slot;
	struct conn *conn;
	unsigned char resident;
	pid_t child;
	int status;

	open_pool(NULL, NULL);
	conn = new_connected();
	ck_assert_int_eq(dca_qp_claim(conn->qp, DCA_RING_SEND, 1, &slot), 0);
	ck_assert_int_eq(mincore(slot.addr, 1, &resident), 0);
	child = fork();
	if (!child) {
		const uint64_t ioctls = kernel().ioctls;

		_exit(!mincore(slot.addr, 1, &resident) ||
		      dca_qp_destroy(conn->qp) || dca_pool_destroy(pool) ||
		      dca_backend_destroy(backend) ||
		      kernel().ioctls != ioctls);
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
	/* The status area is shared with the child. */
	ck_assert(lock_bit(conn->dcan));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hns traffic");
	TCase *tcase = pool_case(suite, "traffic");

	tcase_add_loop_test(tcase, a_busy_qp_makes_no_ioctl, 0, 2);
	tcase_add_test(tcase, a_cold_attach_to_one_run_makes_two_ioctls);
	tcase_add_loop_test(tcase,
			    an_idle_qps_pages_come_back_under_steady_traffic, 0,
			    COUNT(traffic));
	tcase_add_test(tcase,
		       a_pool_at_its_cap_frees_a_lingering_qp_for_a_waiter);
	tcase_add_loop_test(tcase, only_qps_that_can_safely_be_detached_are, 0,
			    COUNT(kinds));
	tcase_add_test(tcase, a_qp_resumes_where_it_stopped);
	tcase_add_test(tcase, attach_tells_the_receive_position);
	tcase_add_loop_test(tcase, only_new_pages_are_scrubbed, 0, 2);
	tcase_add_test(tcase,
		       all_three_rings_follow_the_kernels_scattered_pages);
	tcase_add_test(tcase, senders_race_with_maintenance_and_ageing);
	/* qemu-user ignores MADV_DONTFORK, so emulated runs leave this case out. */
	tcase = pool_case(suite, "fork");
	tcase_set_tags(tcase, "fork");
	tcase_add_test(tcase, a_forked_child_has_no_mem_and_makes_no_ioctl);
	return suite;
}
