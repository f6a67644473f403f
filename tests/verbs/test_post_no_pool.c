// SPDX-License-Identifier: BSD-2-Clause
/* What a caller needs that stands in for libibverbs, as dca-run does. */
#include <string.h>

#include "posting.h"

#define INLINE_SIZE 32

static uint64_t last_word;
static unsigned int last_flags;

static void note_wire(struct ibv_qp *qp, const struct ibv_send_wr *wr,
		      const uint8_t *bytes, uint32_t length)
{
	(void)qp;
	last_flags = wr->send_flags;
	if (length == sizeof(last_word))
		memcpy(&last_word, bytes, length);
}

/* On a PD that the pool does not have. */
static struct link open_without_pool(void)
{
	const struct dca_verbs_qp_attr attr = { .struct_size = sizeof(attr),
						.depth = 16,
						.flags = DCA_VERBS_QP_NO_POOL,
						.created = &link_init };
	struct link link;

	open_plain();
	link_init.cap.max_inline_data = INLINE_SIZE;
	link.real = create_stalled_qp(pds[1], link_init);
	assert_ok(dca_verbs_qp_create(cq, link.real, &attr, &link.qp));
	return link;
}

START_TEST(held_bytes_stay_inline)
{
	const struct link link = open_without_pool();
	uint64_t word = 77;
	struct ibv_sge entry = { (uintptr_t)&word, sizeof(word), 0 };
	struct ibv_send_wr wr = { .sg_list = &entry,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_INLINE | SIGNALED };

	nic.on_wire = note_wire;
	ck_assert_int_eq(post_bytes(link, 0, INLINE_SIZE + 1, 0), -EINVAL);
	for (int i = 0; i <= REAL_DEPTH; i++)
		assert_ok(post_bytes(link, 0, INLINE_SIZE, 0));
	ck_assert_int_eq(post_bytes(link, 0, INLINE_SIZE + 1, 0), -EINVAL);
	ck_assert_int_eq(dca_verbs_reserve(link.qp, 8, &entry), -EINVAL);
	assert_ok(dca_verbs_post_send(link.qp, &wr, NULL));
	word = 0;
	wr.opcode = IBV_WR_TSO;
	ck_assert_int_eq(dca_verbs_post_send(link.qp, &wr, NULL), -EINVAL);

	ck_assert_uint_eq(drain(link), 1);
	ck_assert(last_word == 77 && last_flags & IBV_SEND_INLINE);
	ck_assert_uint_eq(pool_stats().peak_bytes, 0);
	close_link(link);
}
END_TEST

START_TEST(a_close_leaves_the_real_qp_running)
{
	const struct link link = open_without_pool();

	assert_ok(post_bytes(link, 1, 8, SIGNALED));
	assert_ok(dca_verbs_qp_destroy(link.qp));
	ck_assert_int_eq(link.real->state, IBV_QPS_RTS);
	ck_assert_uint_eq(nic_run_all(link.real), 1);
	expect_none();
	destroy_stalled_qp(link.real);
}
END_TEST

START_TEST(a_reset_drops_requests_completions_and_failures)
{
	const struct link link = open_without_pool();

	for (uint64_t id = 0; id < 16; id++)
		assert_ok(post_bytes(link, id, 8, SIGNALED));
	if (_i) {
		break_link(link);
		expect(0, FLUSHED);
	}
	assert_ok(dca_verbs_qp_reset(link.qp));
	ck_assert_int_eq(link.real->state, IBV_QPS_RESET);
	ck_assert(!cq_stats().in_flight && !cq_stats().held);
	expect_none();
	ck_assert_int_eq(post_bytes(link, 0, 8, SIGNALED), -EINVAL);

	assert_ok(dca_nic_connect(link.real, NULL));
	for (uint64_t id = 0; id < 16; id++)
		assert_ok(post_bytes(link, id, 8, SIGNALED));
	ck_assert_uint_eq(drain(link), 16);
	assert_ok(dca_verbs_qp_drain(link.qp, 0));
	close_link(link);
}
END_TEST

START_TEST(a_refused_reset_changes_nothing)
{
	const struct link link = open_without_pool(), pooled = open_deep(16);

	ck_assert_int_eq(dca_verbs_qp_reset(NULL), -EINVAL);
	ck_assert_int_eq(dca_verbs_qp_reset(pooled.qp), -EINVAL);
	for (uint64_t id = 0; id < 16; id++)
		assert_ok(post_bytes(link, id, 8, SIGNALED));
	refuse(DCA_NIC_MODIFY_QP, EBUSY);
	ck_assert_int_eq(dca_verbs_qp_reset(link.qp), -EBUSY);
	refuse(DCA_NIC_MODIFY_QP, 0);
	ck_assert_uint_eq(drain(link), 16);
	close_link(pooled);
	close_link(link);
}
END_TEST

START_TEST(collecting_tells_whose_completions_came)
{
	const struct link link = open_without_pool();

	assert_ok(post_bytes(link, 1, 8, 0));
	nic_run_all(link.real);
	assert_ok(dca_verbs_cq_collect(cq));
	ck_assert(cq_stats().hidden == 1 && !cq_stats().kept);

	assert_ok(post_bytes(link, 2, 8, SIGNALED));
	nic_run_all(link.real);
	assert_ok(dca_verbs_cq_collect(cq));
	ck_assert(cq_stats().kept == 1 && !cq_stats().polled);
	expect(2, IBV_WC_SUCCESS);
	ck_assert(!cq_stats().kept && cq_stats().polled == 1);
	ck_assert_uint_eq(cq_stats().hidden, 1);
	ck_assert_int_eq(dca_verbs_cq_collect(NULL), -EINVAL);
	close_link(link);
}
END_TEST

START_TEST(a_resize_keeps_the_room_that_was_added)
{
	const struct link link = open_without_pool();
	int added;

	for (uint64_t id = 0; id < 3; id++)
		assert_ok(post_bytes(link, id, 8, id ? SIGNALED : 0));
	added = real_cq->cqe - 64;
	ck_assert_int_gt(added, 0);
	nic_run_all(link.real);
	ck_assert_int_eq(dca_verbs_cq_resize(cq, 0), -EINVAL);
	ck_assert_int_eq(dca_verbs_cq_resize(cq, 1), -EINVAL);
	ck_assert_int_eq(dca_verbs_cq_resize(cq, UINT32_MAX), -EINVAL);
	for (uint32_t size = 2; size < 1000; size *= 16) {
		assert_ok(dca_verbs_cq_resize(cq, size));
		ck_assert_int_eq(real_cq->cqe, (int)size + added);
	}
	ck_assert_uint_eq(drain(link), 2);
	close_link(link);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("no pool", &tests);

	tcase_add_test(tests, held_bytes_stay_inline);
	tcase_add_test(tests, a_close_leaves_the_real_qp_running);
	tcase_add_loop_test(
		tests, a_reset_drops_requests_completions_and_failures, 0, 2);
	tcase_add_test(tests, a_refused_reset_changes_nothing);
	tcase_add_test(tests, collecting_tells_whose_completions_came);
	tcase_add_test(tests, a_resize_keeps_the_room_that_was_added);
	return suite;
}
