// SPDX-License-Identifier: BSD-2-Clause
/* The backend under the kernel's rules: limits, rights, sharing and fork. */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "loopback.h"

#define LENGTH 3000

static const struct dca_qp_attr small_ring = { .send = { 16, 4096 } };
static struct dca_qp *ring, *needs_growth;

static struct dca_slot start_send(struct dca_qp *from, struct pair pair)
{
	struct dca_slot slot;

	assert_ok(dca_qp_claim(from, DCA_RING_SEND, 1, &slot));
	fill(slot.addr, LENGTH, slot.lkey);
	post_slot(pair.near, &slot, LENGTH);
	return slot;
}

static void finish_send(struct dca_qp *from, struct pair pair,
			struct dca_slot slot)
{
	post_receive(pair.far);
	await_success();
	await_success();
	assert_filled(net.sink_bytes, LENGTH, slot.lkey);
	assert_ok(dca_qp_complete(from, DCA_RING_SEND, slot.seq));
}

START_TEST(memlock_refuses_a_user_and_the_log_says_why)
{
	const struct rlimit limit = { SINK_SIZE + 3 * MIB,
				      SINK_SIZE + 3 * MIB };
	struct pair pair = connect_pair();
	struct dca_lease lease;

	assert_ok(setrlimit(RLIMIT_MEMLOCK, &limit));
	ck_assert_uint_ne(geteuid(), 0);
	assert_ok(dca_pool_grow(pool, 2 * MIB));
	ck_assert_int_eq(dca_lease_get(pool, 4 * MIB, &lease), -ENOMEM);
	printf("memlock: %.*s\n", (int)strcspn(warnings, "\n"), warnings);
	ck_assert_ptr_nonnull(strstr(warnings, "refused 4194304 bytes"));
	ck_assert_ptr_nonnull(strstr(warnings, "MEMLOCK is 7340032 bytes"));
	ck_assert_ptr_nonnull(strstr(warnings, "holds 2097152 bytes"));
	ck_assert_int_eq(pool_stats().backend_error, -ENOMEM);

	ring = new_ring(pool, small_ring);
	finish_send(ring, pair, start_send(ring, pair));
	destroy_pair(pair);
	assert_ok(dca_qp_destroy(ring));
}
END_TEST

START_TEST(several_pools_share_a_backend)
{
	struct dca_pool *second =
		new_pool((struct dca_pool_attr){ .unit_size = 64 * KIB });
	struct dca_qp *other = new_ring(second, small_ring);
	struct pair pair = connect_pair();
	struct dca_slot slot;

	ring = new_ring(pool, small_ring);
	finish_send(other, pair, start_send(other, pair));
	slot = start_send(ring, pair);
	ck_assert_uint_eq(pinned_bytes(), 2 * MIB + 64 * KIB);

	assert_ok(dca_qp_destroy(other));
	assert_ok(dca_pool_destroy(second));
	ck_assert_uint_eq(pinned_bytes(), 2 * MIB);
	ck_assert_int_eq(dca_backend_destroy(backend), -EBUSY);
	finish_send(ring, pair, slot);
	destroy_pair(pair);
	assert_ok(dca_qp_destroy(ring));
}
END_TEST

START_TEST(the_pd_is_busy_until_the_pool_is_destroyed)
{
	struct ibv_pd *pd = ibv_alloc_pd(net.pd->context);

	close_all();
	assert_ok(dca_verbs_backend_create(pd, NULL, &backend));
	pool = new_pool((struct dca_pool_attr){ .min_size = 1 });
	ring = new_ring(pool, small_ring);
	ck_assert_int_eq(dca_pool_destroy(pool), -EBUSY);
	ck_assert_int_eq(ibv_dealloc_pd(pd), EBUSY);

	assert_ok(dca_qp_destroy(ring));
	close_all();
	assert_ok(ibv_dealloc_pd(pd));
}
END_TEST

/* On Soft-RoCE an lkey is the rkey too, as the opt-in case shows. */
START_TEST(a_peer_has_no_access_by_default)
{
	const struct dca_verbs_attr open = { .struct_size = sizeof(open),
					     .access = READ_WRITE };
	enum ibv_wr_opcode opcode = _i % 2 ? IBV_WR_RDMA_READ :
					     IBV_WR_RDMA_WRITE;
	struct pair pair = connect_pair();
	bool opted_in = _i / 2;
	struct dca_lease lease;

	reopen(opted_in ? &open : NULL);
	lease = get_lease(LENGTH);
	fill(lease.addr, LENGTH, 1);
	ck_assert_int_eq(peer_access(pair.far, opcode, lease.addr, LENGTH,
				     lease.lkey),
			 opted_in ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
	if (!opted_in)
		assert_filled(lease.addr, LENGTH, 1);
	destroy_pair(pair);
	assert_ok(dca_lease_put(pool, lease.id));
}
END_TEST

static int claim_then_destroy_all(void)
{
	unsigned int registrations = net.reg_mr_calls;
	struct dca_slot slot;

	if (!dca_qp_claim(needs_growth, DCA_RING_SEND, 1, &slot) ||
	    net.reg_mr_calls != registrations)
		return 1;
	if (dca_qp_destroy(needs_growth) || dca_qp_destroy(ring) ||
	    dca_windows_destroy(windows) || dca_pool_destroy(pool) ||
	    dca_backend_destroy(backend))
		return 2;
	return 0;
}

START_TEST(a_forked_child_leaves_a_send_and_a_window_alone)
{
	struct dca_lease lease = get_lease(LENGTH);
	struct pair pair = connect_pair();
	struct ibv_send_wr bind;
	struct dca_slot slot;

	open_windows((struct dca_windows_attr){ 0 });
	assert_ok(dca_windows_expose(windows, pair.near, lease.id, READ_WRITE,
				     &bind));
	post(pair.near, &bind);
	await_success();
	assert_ok(dca_lease_put(pool, lease.id));
	ring = new_ring(pool, small_ring);
	needs_growth =
		new_ring(pool, (struct dca_qp_attr){ .send = { 1024, 4096 } });
	slot = start_send(ring, pair);

	assert_child_succeeds(claim_then_destroy_all);

	finish_send(ring, pair, slot);
	ck_assert_int_eq(peer_access(pair.far, IBV_WR_RDMA_WRITE, lease.addr,
				     LENGTH, bind.bind_mw.rkey),
			 IBV_WC_SUCCESS);
	assert_filled(lease.addr, LENGTH, slot.lkey);
	assert_ok(dca_windows_drop_qp(windows, pair.near));
	destroy_pair(pair);
	assert_ok(dca_qp_destroy(needs_growth));
	assert_ok(dca_qp_destroy(ring));
}
END_TEST

void add_lifecycle_tests(TCase *tests)
{
	tcase_add_test(tests, memlock_refuses_a_user_and_the_log_says_why);
	tcase_add_test(tests, several_pools_share_a_backend);
	tcase_add_test(tests, the_pd_is_busy_until_the_pool_is_destroyed);
	tcase_add_loop_test(tests, a_peer_has_no_access_by_default, 0, 4);
	tcase_add_test(tests, a_forked_child_leaves_a_send_and_a_window_alone);
}
