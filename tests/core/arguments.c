// SPDX-License-Identifier: BSD-2-Clause
/* Bad arguments, and structs from older and newer headers. */
#include <stddef.h>

#include "fixture.h"

#define expect_invalid(call) expect_eq(call, -EINVAL)
#define NO_RING ((enum dca_ring)3)

static struct dca_pool_stats stats_before;
static struct dca_qp_info info_before;
static struct dca_qp *qp;

static void open_busy_pool(void)
{
	open_4mib_pool();
	qp = new_qp(.qp_num = 1, .dest_gid = { 1 });
	claim(qp, 2);
	stats_before = stats();
	info_before = info(qp);
}

static void expect_unchanged(void)
{
	struct dca_pool_stats stats_now = stats();
	struct dca_qp_info info_now = info(qp);

	expect_ok(memcmp(&stats_now, &stats_before, sizeof(stats_now)));
	expect_ok(memcmp(&info_now, &info_before, sizeof(info_now)));
}

TEST_ONCE(null_handles_are_refused)
{
	int (*const qp_calls[])(struct dca_qp *) = {
		dca_qp_destroy,	    dca_qp_attach, dca_qp_detach,
		dca_qp_quiesce,	    dca_qp_reset,  dca_qp_wait,
		dca_qp_cancel_wait,
	};
	const uint8_t gid[DCA_GID_SIZE] = { 1 };
	struct dca_lease lease;
	struct dca_slot slot;

	for (int i = 0; i < COUNT(qp_calls); i++)
		expect_invalid(qp_calls[i](NULL));
	expect_invalid(dca_qp_claim(NULL, SEND, 1, &slot));
	expect_invalid(dca_qp_claim_bytes(NULL, SEND, 1, &slot));
	expect_invalid(dca_qp_cancel(NULL, SEND, 1));
	expect_invalid(dca_qp_complete(NULL, SEND, 0));
	expect_invalid(dca_qp_find_slot(NULL, SEND, 0, &slot, NULL));
	expect_invalid(dca_qp_set_dest(NULL, gid));
	expect_invalid(dca_qp_query(NULL, &SIZED(dca_qp_info)));
	expect_invalid(dca_placed_qp_allow_detach(NULL, 1));
	expect_invalid(dca_placed_qp_audit(NULL));
	expect_eq(dca_qp_last_seq(NULL, SEND), UINT32_MAX);
	expect_eq(dca_qp_user_data(NULL), 0);
	expect(!dca_qp_should_signal(NULL));

	expect_invalid(dca_backend_destroy(NULL));
	expect_invalid(dca_backend_set_lost(NULL));
	expect_invalid(dca_pool_create(NULL, NULL, &pool));
	expect_invalid(dca_pool_destroy(NULL));
	expect_invalid(dca_pool_grow(NULL, 1));
	expect_invalid(dca_pool_shrink(NULL, 0, NULL));
	expect_invalid(dca_pool_maintain(NULL, 0, NULL));
	expect_invalid(dca_pool_find_qp(NULL, 1, &qp));
	expect_invalid(dca_pool_next_ready(NULL, &qp));
	expect_invalid(dca_pool_complete(NULL, 0, NULL));
	expect_invalid(dca_pool_find_stalled(NULL, 0, 1, &qp));
	expect_invalid(dca_pool_query(NULL, &SIZED(dca_pool_stats)));
	expect_invalid(dca_pool_query_dest(NULL, gid, &SIZED(dca_dest_info)));
	expect_invalid(dca_pool_dump(NULL, DCA_DUMP_TEXT, stdout));
	expect_invalid(dca_qp_create(
		NULL, &SIZED(dca_qp_attr, .send = { 1, 1 }), &qp));
	expect_invalid(dca_lease_get(NULL, 1, &lease));
	expect_invalid(dca_lease_put(NULL, 1));
	expect_invalid(dca_lease_find(NULL, 1, &lease));
	expect_invalid(dca_lease_share(NULL, 1, &lease, NULL));
	expect(!dca_pool_backend(NULL));
}

TEST(null_outputs_are_refused)
{
	const uint8_t gid[DCA_GID_SIZE] = { 1 };
	struct dca_qp *created = NULL;

	open_busy_pool();
	expect_invalid(dca_pool_create(backend, NULL, NULL));
	expect_invalid(dca_qp_create(pool, NULL, &created));
	expect_invalid(dca_qp_create(
		pool, &SIZED(dca_qp_attr, .send = { 1, 1 }), NULL));
	expect_invalid(dca_qp_claim(qp, SEND, 1, NULL));
	expect_invalid(dca_qp_claim_bytes(qp, SEND, 1, NULL));
	expect_invalid(dca_qp_find_slot(qp, SEND, 0, NULL, NULL));
	expect_invalid(dca_qp_query(qp, NULL));
	expect_invalid(dca_pool_find_qp(pool, 1, NULL));
	expect_invalid(dca_pool_next_ready(pool, NULL));
	expect_invalid(dca_pool_find_stalled(pool, 0, 1, NULL));
	expect_invalid(dca_pool_query(pool, NULL));
	expect_invalid(dca_pool_query_dest(pool, gid, NULL));
	expect_invalid(dca_pool_query_dest(pool, NULL, &SIZED(dca_dest_info)));
	expect_invalid(dca_pool_dump(pool, DCA_DUMP_TEXT, NULL));
	expect_invalid(dca_lease_get(pool, 1, NULL));
	expect_invalid(dca_lease_find(pool, 1, NULL));
	expect_invalid(dca_lease_share(pool, 1, NULL, NULL));
	expect(!created);
	expect_unchanged();
}

TEST(rings_that_do_not_exist_are_refused)
{
	struct dca_slot slot;

	open_busy_pool();
	expect_invalid(dca_qp_claim(qp, NO_RING, 1, &slot));
	expect_invalid(dca_qp_claim(qp, (enum dca_ring)UINT32_MAX, 1, &slot));
	expect_invalid(dca_qp_claim(qp, RECV, 1, &slot));
	expect_invalid(dca_qp_claim_bytes(qp, NO_RING, 1, &slot));
	expect_invalid(dca_qp_claim_bytes(qp, SGE, 1, &slot));
	expect_invalid(dca_qp_cancel(qp, NO_RING, 1));
	expect_invalid(dca_qp_cancel(qp, RECV, 1));
	expect_invalid(dca_qp_cancel(qp, SEND, UINT32_MAX));
	expect_invalid(dca_qp_complete(qp, NO_RING, 0));
	expect_invalid(dca_qp_find_slot(qp, NO_RING, 0, &slot, NULL));
	expect_eq(dca_qp_last_seq(qp, NO_RING), UINT32_MAX);
	expect_invalid(
		dca_pool_complete(pool, dca_qp_token(qp, NO_RING, 0), NULL));
	expect_invalid(
		dca_pool_complete(pool, dca_qp_token(NULL, SEND, 0), NULL));
	expect_invalid(dca_pool_grow(pool, 0));
	expect_invalid(dca_pool_dump(pool, (enum dca_dump_format)2, stdout));
	expect_unchanged();
}

TEST(bad_qp_settings_are_refused)
{
	struct dca_qp *created = NULL;

	open_busy_pool();
	expect_invalid(dca_qp_create(pool, &SIZED(dca_qp_attr), &created));
	expect_invalid(try_qp(.send = { 1, 0 }));
	expect_invalid(try_qp(.send = { 1, 1 }, .recv = { 1, 0 }));
	expect_invalid(try_qp(.flags = 1U << 31));
	expect_invalid(try_qp(.flags = DCA_QP_DIRECT | DCA_QP_SPARSE));
	expect_invalid(try_qp(.qp_num = DCA_MAX_QP_NUM + 1));
	expect_eq(try_qp(.send = { DCA_MAX_DEPTH + 1, 1 }), -E2BIG);
	expect_eq(try_qp(.send = { DCA_MAX_DEPTH, UINT32_MAX }), -E2BIG);
	expect_eq(try_qp(.send = { 3, MIB }, .recv = { 2, MIB }), -E2BIG);
	expect_eq(dca_placed_qp_create(pool,
				       &SIZED(dca_qp_attr, .send = { 1, 1 }),
				       "", 1, &created),
		  -EOPNOTSUPP);
	expect_invalid(dca_placed_qp_allow_detach(qp, 1));
	expect_invalid(dca_placed_qp_audit(qp));
	expect(!created);
	expect_unchanged();
}

TEST(bad_pool_settings_are_refused)
{
	expect_invalid(try_pool(.flags = 1ULL << 63));
	expect_invalid(try_pool(.reserved = 1));
	expect_invalid(try_pool(.unit_size = MIB, .max_size = MIB - 1));
	expect_invalid(try_pool(.max_size = 1));
	expect_invalid(try_pool(.min_size = 2 * MIB, .max_size = MIB));
	expect_invalid(try_pool(.unit_size = MIB, .min_size = MIB + 1,
				.max_size = MIB + 2));
	expect_invalid(try_pool(.control_size = MIB));
	expect_invalid(try_pool(.control_size = MIB, .max_size = MIB));
	expect_invalid(
		try_pool(.flags = DCA_POOL_WORKER | DCA_POOL_SINGLE_THREADED));
	expect_invalid(try_pool(.flags = DCA_POOL_NUMA, .numa_node = 999));
	expect_invalid(
		try_pool(.flags = DCA_POOL_NUMA, .numa_node = UINT32_MAX));
	expect_eq(try_pool(.min_size = 3 * GIB, .max_mems = 1), -E2BIG);
	expect(!pool);
	expect_eq(device().calls[DCA_MOCK_OP_REG], 0);
}

TEST_ONCE(a_shorter_input_takes_defaults_for_the_rest)
{
	struct dca_pool_attr pool_attr;
	struct dca_qp_attr qp_attr;

	memset(&pool_attr, 0xff, sizeof(pool_attr));
	pool_attr.struct_size = offsetof(struct dca_pool_attr, min_size);
	pool_attr.unit_size = MIB;
	open_mock();
	expect_ok(dca_pool_create(backend, &pool_attr, &pool));
	expect_eq(stats().unit_size, MIB);
	expect_eq(stats().idle_ns, SECOND);

	memset(&qp_attr, 0xff, sizeof(qp_attr));
	qp_attr.struct_size = offsetof(struct dca_qp_attr, sge);
	qp_attr.send = (struct dca_ring_attr){ 1, 1 };
	expect_ok(dca_qp_create(pool, &qp_attr, &qp));
	expect_eq(info(qp).buffer_size, PAGE);
	expect_eq(dca_qp_user_data(qp), 0);
	expect_ok(dca_qp_destroy(qp));
}

TEST_ONCE(a_longer_input_needs_a_zero_tail)
{
	struct {
		struct dca_pool_attr attr;
		uint8_t tail[8];
	} for_pool = { .attr.struct_size = sizeof(for_pool), .tail[7] = 1 };
	struct {
		struct dca_qp_attr attr;
		uint8_t tail[8];
	} for_qp = { .attr = { .struct_size = sizeof(for_qp),
			       .send = { 1, 1 } },
		     .tail[0] = 1 };

	open_mock();
	expect_invalid(dca_pool_create(backend, &for_pool.attr, &pool));
	for_pool.tail[7] = 0;
	expect_ok(dca_pool_create(backend, &for_pool.attr, &pool));

	expect_invalid(dca_qp_create(pool, &for_qp.attr, &qp));
	for_qp.tail[0] = 0;
	expect_ok(dca_qp_create(pool, &for_qp.attr, &qp));
	expect_ok(dca_qp_destroy(qp));
}

static int query(int kind, void *out)
{
	static const uint8_t gid[DCA_GID_SIZE] = { 1 };

	if (kind == 0)
		return dca_pool_query(pool, out);
	if (kind == 1)
		return dca_qp_query(qp, out);
	if (kind == 2)
		return dca_pool_query_dest(pool, gid, out);
	return dca_mock_query(backend, out);
}

TEST_EACH(an_output_is_cut_or_zeroed_to_its_size, 4)
{
	static const uint64_t bad_sizes[] = { 0, 7, 4097, 1ULL << 32 | 16 };
	uint64_t out[4096 / sizeof(uint64_t)];

	open_busy_pool();
	memset(out, 0xff, sizeof(out));
	for (int i = 0; i < COUNT(bad_sizes); i++) {
		out[0] = bad_sizes[i];
		expect_invalid(query(_i, out));
		expect(is_filled(out + 1, sizeof(out) - 8, 0xff));
	}

	out[0] = 16;
	expect_ok(query(_i, out));
	expect(out[0] == 16 && (out[1] == MIB || out[1] == RING));
	expect(is_filled(out + 2, sizeof(out) - 16, 0xff));

	out[0] = sizeof(out);
	expect_ok(query(_i, out));
	expect_eq(out[0], sizeof(out));
	expect(is_filled(out + 64, sizeof(out) - 512, 0));
}

TEST_ONCE(struct_read_checks_the_size_first)
{
	uint64_t from[513] = { 0 }, to[2] = { 5, 5 };

	expect_invalid(dca_struct_read(from, sizeof(to), to));
	from[0] = 4097;
	expect_invalid(dca_struct_read(from, sizeof(to), to));
	expect_eq(to[1], 5);
	from[0] = 4096;
	from[1] = 9;
	expect_ok(dca_struct_read(from, sizeof(to), to));
	expect_eq(to[1], 9);
	expect_ok(dca_struct_read(NULL, sizeof(to), to));
	expect_eq(to[1], 0);
}

TEST_ONCE(the_library_has_the_headers_version)
{
	char version[32];

	snprintf(version, sizeof(version), "%d.%d.%d", DCA_VERSION_MAJOR,
		 DCA_VERSION_MINOR, DCA_VERSION_PATCH);
	ck_assert_str_eq(dca_version(), version);
}
