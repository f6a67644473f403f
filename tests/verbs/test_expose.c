// SPDX-License-Identifier: BSD-2-Clause
/* Exposures that go well: their bounds, their cost, and the dump that lists them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "exposing.h"
#include "runner.h"

#define UNIT (2 * MIB)

/* The first has sound windows. The others have none, bad ones, or no bind. */
static const char *const kinds[] = { "mlx5", "siw", "rxe", "mana", "bnxt_re" };

static bool none_pinned(void)
{
	return !nic_stats().registered_bytes;
}

static void assert_grants_exactly(struct dca_verbs_exposure exposure)
{
	struct dca_nic_grant grant;

	assert_ok(dca_nic_find_key(exposure.rkey, &grant));
	require(grant.addr == exposure.addr && grant.length == exposure.length);
	require((grant.access & (READ_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) ==
		READ_WRITE);
	require(key_reaches(pds[0], exposure.lkey, bytes_of(exposure)));
}

/* Twice over, so that the second gets what the first has written in. */
static void expose_and_write(uint32_t length)
{
	for (int round = 0; round < 2; round++) {
		struct dca_verbs_exposure it = expose_bytes(length);

		settle();
		assert_grants_exactly(it);
		for (uint32_t i = 0; i < length; i++)
			require(!bytes_of(it)[i]);
		require(peer_writes(it.addr + length - 1, it.rkey));
		require(bytes_of(it)[length - 1] == 1);
		memset(bytes_of(it), 0xff, length);
		require(health().exposed_bytes == length);

		assert_ok(dca_verbs_unexpose(qp, it.id));
		settle();
		require(!dca_nic_is_exposed(bytes_of(it), length));
		require(dca_verbs_unexpose(qp, it.id) == -ESTALE);
		tend_until(none_exposed);
	}
}

START_TEST(every_provider_exposes_exactly_the_zeroed_bytes)
{
	start(dca_nic_provider((uint32_t)_i), DEFAULTS);
	expose_and_write(1);
	expose_and_write(4096);
	expose_and_write(70001);
}
END_TEST

START_TEST(a_cap_of_one_unit_is_shared_with_senders)
{
	start(kinds[_i], (struct dca_pool_attr){ .max_size = UNIT });
	expose_and_write(70001);
	ck_assert_uint_eq(pool_stats().growths, 1);
	expose_bytes(MIB);
	assert_ok(send_inline(4096));
}
END_TEST

START_TEST(the_control_reserve_stays_free)
{
	const struct dca_lease_attr control = { .struct_size = sizeof(control),
						.length = MIB,
						.flags = DCA_LEASE_CONTROL };
	struct dca_verbs_exposure it;
	struct dca_lease lease;

	start(kinds[_i], (struct dca_pool_attr){ .max_size = 3 * UNIT,
						 .control_size = MIB });
	while (!dca_verbs_expose(qp, MIB, READ_WRITE, &it))
		;
	ck_assert_uint_eq(health().exposed_bytes, 5 * MIB);
	assert_ok(dca_lease_request(pool, &control, &lease));
	assert_ok(dca_lease_put(pool, lease.id));
}
END_TEST

static int map_own(void *count, size_t length, void **addr)
{
	++*(int *)count;
	*addr = mmap(NULL, length, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return 0;
}

static void unmap_own(void *count, void *addr, size_t length)
{
	(void)count;
	munmap(addr, length);
}

START_TEST(the_callers_own_memory_is_used_if_the_cpu_may_touch_it)
{
	static int maps;
	const struct dca_verbs_attr attr = {
		.struct_size = sizeof(attr),
		.flags = _i == 2 ? DCA_VERBS_NO_CPU_ACCESS : 0,
		.context = &maps,
		.map = map_own,
		.unmap = unmap_own,
	};
	struct dca_verbs_exposure it;
	struct dca_lease lease;

	act_as(kinds[_i]);
	assert_ok(dca_verbs_backend_create(pds[0], &attr, &backend));
	start(kinds[_i], DEFAULTS);
	if (attr.flags) {
		ck_assert_int_eq(dca_verbs_expose(qp, 1, READ_WRITE, &it),
				 -EOPNOTSUPP);
		return;
	}
	expose_and_write(70001);
	assert_ok(dca_lease_lookup(pool, bytes_of(expose_bytes(MIB)), &lease));
	ck_assert_int_ge(maps, 1);
}
END_TEST

START_TEST(the_key_works_when_the_next_request_arrives)
{
	struct ibv_recv_wr receive = { 0 }, *bad;
	struct dca_verbs_exposure it;
	struct ibv_wc wc;
	int sends = 0;

	start(kinds[_i / 2], DEFAULTS);
	expose_bytes(1);
	/* The second time, the bind has to wait in the backlog. */
	for (; _i % 2 && !health().held; sends++)
		assert_ok(send_inline(0));
	it = expose_bytes(8192);
	assert_ok(send_inline(0));
	for (sends++; sends; sends--) {
		assert_ok(ibv_post_recv(far, &receive, &bad));
		while (!ibv_poll_cq(far->recv_cq, 1, &wc)) {
			assert_ok(dca_verbs_poll_cq(near_cq, 1, &wc));
			assert_ok(dca_nic_step(near, 0));
		}
	}
	ck_assert(peer_writes(it.addr, it.rkey));
	settle();
	assert_ok(dca_verbs_qp_drain(qp, 0));
}
END_TEST

START_TEST(binds_use_none_of_the_callers_depth_or_figures)
{
	struct dca_verbs_cq_stats stats = { .struct_size = sizeof(stats) };

	start("mlx5", DEFAULTS);
	for (int i = 0; i < 300; i++)
		expose_bytes(64);
	for (int i = 0; i < 256; i++)
		assert_ok(send_inline(0));
	ck_assert_int_eq(send_inline(0), -ENOSPC);
	assert_ok(dca_verbs_cq_query(near_cq, &stats));
	ck_assert_uint_eq(stats.requests, 256);
	ck_assert_uint_eq(stats.held_back, 256);
}
END_TEST

/* Without `created`, the library finds out about irdma's sq_sig_all by trial. */
START_TEST(a_bind_is_never_left_unsignaled)
{
	act_as("irdma");
	open_unconnected(DEFAULTS);
	destroy_wrapper();
	assert_ok(ibv_modify_qp(
		near, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
		IBV_QP_STATE));
	assert_ok(dca_verbs_qp_create(near_cq, near, NULL, &qp));
	assert_ok(dca_nic_connect(near, far));
	expose_bytes(100);
	ck_assert_uint_eq(health().in_flight, 1);
	settle();
	ck_assert_uint_eq(health().in_flight, 0);
}
END_TEST

START_TEST(a_key_from_before_the_connection_works_at_once)
{
	struct dca_verbs_exposure it;

	act_as(kinds[_i]);
	open_unconnected(DEFAULTS);
	it = expose_bytes(100);
	assert_ok(dca_nic_connect(near, far));
	ck_assert(peer_writes(it.addr, it.rkey));
}
END_TEST

START_TEST(memory_serves_nobody_else_until_its_key_is_dead)
{
	const uint32_t length = _i & 1 ? 64 * KIB : 512;
	struct dca_verbs_exposure old;

	start("mlx5", DEFAULTS);
	old = expose_bytes(length);
	/* Otherwise even its bind is still to come. */
	if (_i & 2)
		settle();
	assert_ok(dca_verbs_unexpose(qp, old.id));
	for (int i = 0; i < 20; i++)
		ck_assert_uint_ne(expose_bytes(length).addr, old.addr);
	ck_assert_uint_eq(health().exposed_bytes, 21 * length);
	settle();
	ck_assert(!key_works(old.rkey));
	expose_bytes(length);
	ck_assert_uint_eq(health().exposed_bytes, 21 * length);
}
END_TEST

START_TEST(destroying_the_qp_ends_its_exposures_in_any_state)
{
	struct dca_verbs_exposure all[200];

	start(kinds[_i], DEFAULTS);
	for (int i = 0; i < 200; i++) {
		all[i] = expose_bytes(i % 2 ? 100 : 10000);
		if (i < 20)
			settle();
		if (i % 3 == 0)
			assert_ok(dca_verbs_unexpose(qp, all[i].id));
	}
	destroy_wrapper();
	dca_nic_run();
	for (int i = 0; i < 200; i++)
		ck_assert(!key_works(all[i].rkey));
	ck_assert_uint_eq(pool_stats().leases, 0);
}
END_TEST

START_TEST(windows_and_registrations_are_reused)
{
	struct dca_nic_stats stats;

	start("mlx5", DEFAULTS);
	for (uint32_t i = 0; i < 3000; i++) {
		uint64_t id = expose_bytes(1024U << i % 9).id;

		settle();
		assert_ok(dca_verbs_unexpose(qp, id));
		settle();
	}
	stats = nic_stats();
	ck_assert_uint_le(stats.calls[DCA_NIC_REG_MR] +
				  stats.calls[DCA_NIC_ALLOC_MW],
			  30);
}
END_TEST

static bool six_exposed(void)
{
	return health().exposed_bytes == 256 * KIB * 6;
}

START_TEST(those_that_stay_pin_about_their_own_size)
{
	uint64_t ids[48];

	start(kinds[_i], (struct dca_pool_attr){ .idle_ns = 20 * NS_PER_MS });
	for (int i = 0; i < 48; i++)
		ids[i] = expose_bytes(256 * KIB).id;
	for (int i = 0; i < 48; i++) {
		if (i % 8)
			assert_ok(dca_verbs_unexpose(qp, ids[i]));
	}
	tend_until(six_exposed);
	ck_assert_uint_le(nic_stats().registered_bytes, 256 * KIB * 6 * 2);

	for (int i = 0; i < 48; i += 8)
		assert_ok(dca_verbs_unexpose(qp, ids[i]));
	tend_until(none_pinned);
	ck_assert_uint_eq(pool_stats().registered_bytes, 0);
}
END_TEST

START_TEST(ten_thousand_are_out_at_once)
{
	struct dca_verbs_exposure last;

	start(kinds[_i], DEFAULTS);
	for (int i = 0; i < 10000; i++)
		last = expose_bytes(4 * KIB);
	settle();
	assert_grants_exactly(last);
	ck_assert_uint_le(nic_stats().registered_bytes, 4 * KIB * 10000 + UNIT);
	ck_assert_uint_eq(nic_stats().windows, _i ? 0 : 10000);
}
END_TEST

START_TEST(exposures_and_leases_share_the_cap)
{
	struct dca_verbs_exposure it, last = { 0 };
	struct dca_lease lease;
	int count = 0, ret;

	start(kinds[_i], (struct dca_pool_attr){ .max_size = 4 * UNIT });
	ck_assert_int_eq(dca_verbs_expose(qp, 4 * UNIT + 1, READ_WRITE, &it),
			 -E2BIG);
	ck_assert_ptr_nonnull(strstr(warnings, "the pool's cap"));
	/* Empty mems make way. */
	assert_ok(dca_pool_grow(pool, 4 * UNIT));
	while (!(ret = dca_verbs_expose(qp, MIB, READ_WRITE, &last)))
		count++;
	ck_assert_int_eq(ret, -EAGAIN);
	ck_assert_int_eq(count, 8);
	ck_assert_uint_eq(pool_stats().peak_bytes, 4 * UNIT);
	ck_assert_int_eq(dca_lease_get(pool, 1, &lease), -EAGAIN);

	assert_ok(dca_verbs_unexpose(qp, last.id));
	settle();
	expose_bytes(MIB);
}
END_TEST

static bool dump_has(enum dca_dump_format format, const char *text)
{
	char *dump;
	size_t size;
	FILE *out = open_memstream(&dump, &size);
	bool has;

	assert_ok(dca_pool_dump(pool, format, out));
	assert_ok(fclose(out));
	has = strstr(dump, text);
	free(dump);
	return has;
}

START_TEST(a_dump_names_the_qps_that_hold_memory_or_are_stalled)
{
	char expected[200];

	start("siw", DEFAULTS);
	ck_assert(dump_has(DCA_DUMP_JSON, "\"connections\":[]}"));
	if (_i == 0)
		expose_bytes(300);
	else
		assert_ok(send_inline(_i == 1 ? 2000 : 0));
	snprintf(
		expected, sizeof(expected),
		"\"connections\":[{\"qp_num\":%u,\"user_data\":%d,\"in_flight\":%d,\"held\":0,\"pool_bytes\":%d,",
		near->qp_num, USER_DATA, _i > 0, _i == 1 ? 2000 : 0);
	ck_assert(dump_has(DCA_DUMP_JSON, expected));
	ck_assert(dump_has(DCA_DUMP_TEXT, "\nconnections: qp_num="));
	ck_assert_int_eq(
		dump_has(DCA_DUMP_TEXT,
			 "stalled_ns=0 failures=0 exposed_bytes=300\n"),
		_i == 0);
	ck_assert_int_eq(dump_has(DCA_DUMP_TEXT, "stalled_ns=0 "), _i == 0);
	destroy_wrapper();
	ck_assert(dump_has(DCA_DUMP_JSON, "\"connections\":[]}"));
}
END_TEST

Suite *test_suite(void)
{
	const int all = sizeof(kinds) / sizeof(*kinds);
	TCase *tests;
	Suite *suite = exposing_suite("expose", &tests);

	/* efa has no RC. */
	for (int i = 0; dca_nic_provider((uint32_t)i); i++) {
		if (strcmp(dca_nic_provider((uint32_t)i), "efa") != 0)
			tcase_add_loop_test(
				tests,
				every_provider_exposes_exactly_the_zeroed_bytes,
				i, i + 1);
	}
	tcase_add_loop_test(tests, a_cap_of_one_unit_is_shared_with_senders, 0,
			    2);
	tcase_add_loop_test(
		tests, the_callers_own_memory_is_used_if_the_cpu_may_touch_it,
		0, 3);
	tcase_add_loop_test(tests, the_key_works_when_the_next_request_arrives,
			    0, 2 * all);
	tcase_add_loop_test(tests, the_control_reserve_stays_free, 0, 2);
	tcase_add_test(tests, a_bind_is_never_left_unsignaled);
	tcase_add_test(tests, binds_use_none_of_the_callers_depth_or_figures);
	tcase_add_loop_test(
		tests, a_key_from_before_the_connection_works_at_once, 0, 2);
	tcase_add_loop_test(
		tests, memory_serves_nobody_else_until_its_key_is_dead, 0, 4);
	tcase_add_loop_test(tests,
			    destroying_the_qp_ends_its_exposures_in_any_state,
			    0, all);
	tcase_add_test(tests, windows_and_registrations_are_reused);
	tcase_add_loop_test(tests, those_that_stay_pin_about_their_own_size, 0,
			    2);
	tcase_add_loop_test(tests, ten_thousand_are_out_at_once, 0, 2);
	tcase_add_loop_test(tests, exposures_and_leases_share_the_cap, 0, 2);
	tcase_add_loop_test(
		tests, a_dump_names_the_qps_that_hold_memory_or_are_stalled, 0,
		3);
	return suite;
}
