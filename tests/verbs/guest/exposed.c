// SPDX-License-Identifier: BSD-2-Clause
/* What a peer reaches through dca_verbs_expose(), and what the kernel pins for it. */
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "loopback.h"
#include "runner.h"

#define MARK 0x5a
#define LONGEST 5000

static struct ibv_pd *pd;
static struct ibv_cq *near_cq, *far_cq;
static struct ibv_mr *marks;
static struct dca_verbs_cq *cq;
static struct dca_verbs_qp *qp;
static struct pair pair;
static uint64_t pinned_at_start;

bool is_iwarp(void)
{
	return pd->context->device->transport_type == IBV_TRANSPORT_IWARP;
}

uint64_t pinned_bytes(void)
{
	return proc_bytes("/proc/self/status", "VmPin:") - pinned_at_start;
}

static struct ibv_qp *qp_on(struct ibv_cq *its_cq)
{
	return ibv_create_qp(
		pd, &(struct ibv_qp_init_attr){ .send_cq = its_cq,
						.recv_cq = its_cq,
						.cap = { 4, 1, 1, 1, 0 },
						.qp_type = IBV_QPT_RC });
}

static void wrap(struct dca_pool_attr attr)
{
	assert_ok(dca_verbs_backend_create(pd, NULL, &backend));
	pool = new_pool(attr);
	assert_ok(dca_verbs_cq_create(pool, near_cq, NULL, &cq));
	assert_ok(dca_verbs_qp_create(cq, pair.near, NULL, &qp));
}

/* As a user, whom RLIMIT_MEMLOCK binds. The test's exit closes the device. */
static void setup(void)
{
	static uint8_t bytes[LONGEST + 1];
	struct ibv_device **list = ibv_get_device_list(NULL);

	ck_assert_msg(list && *list, "run this with scripts/vm");
	assert_ok(setrlimit(RLIMIT_MEMLOCK,
			    &(struct rlimit){ 48 * MIB, 48 * MIB }));
	assert_ok(setuid(65534));
	pd = ibv_alloc_pd(ibv_open_device(*list));
	ibv_free_device_list(list);
	near_cq = ibv_create_cq(pd->context, 16, NULL, NULL, 0);
	far_cq = ibv_create_cq(pd->context, 16, NULL, NULL, 0);
	marks = ibv_reg_mr(pd, memset(bytes, MARK, sizeof(bytes)),
			   sizeof(bytes), IBV_ACCESS_LOCAL_WRITE | READ_WRITE);
	pair = (struct pair){ qp_on(near_cq), qp_on(far_cq) };
	ck_assert(marks && pair.near && pair.far);
	connect_qps(pair);
	pinned_at_start = 0;
	pinned_at_start = pinned_bytes();
}

static void teardown(void)
{
	assert_ok(dca_verbs_qp_destroy(qp));
	assert_ok(dca_verbs_cq_destroy(cq));
	close_all();
	ck_assert_uint_eq(pinned_bytes(), 0);
}

/*
 * iWARP completes a write once it is sent, so a read of the test's own memory
 * follows it. That succeeds only if the write has.
 */
static bool peer_writes(struct ibv_qp *far, uint64_t addr, uint32_t length,
			uint32_t rkey)
{
	struct ibv_sge from = { (uintptr_t)marks->addr, length, marks->lkey };
	struct ibv_sge byte = { from.addr, 1, from.lkey };
	struct ibv_send_wr read = { .sg_list = &byte,
				    .num_sge = 1,
				    .opcode = IBV_WR_RDMA_READ,
				    .send_flags = IBV_SEND_SIGNALED,
				    .wr.rdma = { from.addr, marks->rkey } };
	struct ibv_send_wr *bad, write = { .next = &read,
					   .sg_list = &from,
					   .num_sge = 1,
					   .opcode = IBV_WR_RDMA_WRITE,
					   .wr.rdma = { addr, rkey } };
	struct ibv_wc wc;

	if (ibv_post_send(far, &write, &bad))
		return false;
	while (!ibv_poll_cq(far_cq, 1, &wc))
		sched_yield();
	return !wc.status;
}

static struct dca_verbs_exposure open_to_peer(uint32_t length, uint32_t access)
{
	struct dca_verbs_exposure exposure;

	assert_ok(dca_verbs_expose(qp, length, access, &exposure));
	return exposure;
}

static uint32_t marked(uint64_t addr, uint32_t length)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < length; i++)
		count += ((uint8_t *)(uintptr_t)addr)[i] == MARK;
	return count;
}

enum overstep {
	BYTE_AFTER,
	BYTE_BEFORE,
	ONE_BYTE_TOO_LONG,
	RIGHT_NOT_GIVEN,
	AFTER_UNEXPOSE,
	AFTER_DESTROY,
	OVERSTEPS,
};

/* Each is tried on mappings, and on leases, which a cap of one unit forces. */
START_TEST(a_write_beyond_an_exposure_fails_and_changes_nothing)
{
	const uint32_t length = _i % 2 ? LONGEST : 4096;
	struct dca_verbs_exposure all[3], target;
	uint32_t written = 1;

	wrap((struct dca_pool_attr){ .max_size = _i % 2 ? 0 : 2 * MIB });
	for (int i = 0; i < 3; i++)
		all[i] = open_to_peer(length, IBV_ACCESS_REMOTE_WRITE);
	target = all[1];
	ck_assert(peer_writes(pair.far, target.addr, length, target.rkey));
	ck_assert_uint_eq(marked(target.addr, length), length);
	memset((void *)(uintptr_t)target.addr, 0, length);

	switch ((enum overstep)(_i / 2)) {
	case BYTE_AFTER:
		target.addr += length;
		break;
	case BYTE_BEFORE:
		target.addr--;
		break;
	case ONE_BYTE_TOO_LONG:
		written = length + 1;
		break;
	case RIGHT_NOT_GIVEN:
		target = all[1] = open_to_peer(length, IBV_ACCESS_REMOTE_READ);
		break;
	case AFTER_UNEXPOSE:
		assert_ok(dca_verbs_unexpose(qp, target.id));
		all[1] = open_to_peer(length, IBV_ACCESS_REMOTE_WRITE);
		break;
	default:
		/* The old key is tried on a connection that lives. */
		assert_ok(dca_verbs_qp_destroy(qp));
		far_cq = ibv_create_cq(pd->context, 16, NULL, NULL, 0);
		pair = (struct pair){ qp_on(near_cq), qp_on(far_cq) };
		connect_qps(pair);
		assert_ok(dca_verbs_qp_create(cq, pair.near, NULL, &qp));
		for (int i = 0; i < 3; i++)
			all[i] = open_to_peer(length, IBV_ACCESS_REMOTE_WRITE);
	}

	ck_assert(!peer_writes(pair.far, target.addr, written, target.rkey));
	for (int i = 0; i < 3; i++)
		ck_assert_uint_eq(marked(all[i].addr, length), 0);
}
END_TEST

START_TEST(those_that_stay_pin_about_their_own_size)
{
	struct dca_verbs_exposure all[48];

	wrap((struct dca_pool_attr){ 0 });
	for (int i = 0; i < 48; i++)
		all[i] = open_to_peer(256 * KIB, READ_WRITE);
	for (int i = 0; i < 48; i++) {
		if (i % 8)
			assert_ok(dca_verbs_unexpose(qp, all[i].id));
	}
	printf("6 of 48 exposures of 256 KiB stay: VmPin +%" PRIu64 " KiB\n",
	       pinned_bytes() / KIB);
	ck_assert_uint_eq(pinned_bytes(), 256 * KIB * 6);
}
END_TEST

START_TEST(ten_thousand_are_out_at_once_and_then_memlock_is_named)
{
	struct dca_verbs_exposure last = { 0 };
	int ret;

	wrap((struct dca_pool_attr){ 0 });
	for (int i = 0; i < 10000; i++)
		last = open_to_peer(4 * KIB, IBV_ACCESS_REMOTE_WRITE);
	printf("10,000 exposures of 4 KiB: VmPin +%" PRIu64 " KiB\n",
	       pinned_bytes() / KIB);
	ck_assert_uint_eq(pinned_bytes(), 4 * KIB * 10000);
	ck_assert(peer_writes(pair.far, last.addr, 4 * KIB, last.rkey));

	while (!(ret = dca_verbs_expose(qp, MIB, READ_WRITE, &last)))
		;
	ck_assert_int_eq(ret, -ENOMEM);
	ck_assert_ptr_nonnull(
		strstr(warnings,
		       "(errno 12): RLIMIT_MEMLOCK is 50331648 bytes, with "));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("exposed");
	TCase *tests = tcase_create("exposed");

	tcase_add_checked_fixture(tests, setup, teardown);
	/* The guest as a whole has a time limit. */
	tcase_set_timeout(tests, 0);
	tcase_add_loop_test(
		tests, a_write_beyond_an_exposure_fails_and_changes_nothing, 0,
		2 * OVERSTEPS);
	tcase_add_test(tests, those_that_stay_pin_about_their_own_size);
	tcase_add_test(tests,
		       ten_thousand_are_out_at_once_and_then_memlock_is_named);
	suite_add_tcase(suite, tests);
	return suite;
}
