// SPDX-License-Identifier: BSD-2-Clause
/* How many stalled peers it takes to slow or stop the others, as the manual says. */
#include "posting.h"

#define LINKS 1000
#define DEPTH 64

static struct link links[LINKS];

static void open_links(uint32_t depth)
{
	link_init.cap.max_send_wr = DEPTH;
	for (int i = 0; i < LINKS; i++)
		links[i] = open_deep(depth);
}

static void abandon_links(void)
{
	for (int i = 0; i < LINKS; i++)
		abandon_link(links[i]);
}

static void assert_from_to(uint64_t count, uint64_t least, uint64_t most)
{
	ck_assert_uint_ge(count, least);
	ck_assert_uint_le(count, most);
}

/* The room is half of the CQ. The second device can resize it. */
START_TEST(on_a_cq)
{
	uint32_t slowed = LINKS, stopped = LINKS;
	struct dca_verbs_srq *srq;

	set_nic_flag(DCA_NIC_NO_RESIZE_CQ, !_i);
	open_cq((struct dca_pool_attr){ 0 }, 1024, 0);
	assert_ok(dca_verbs_srq_create(pool, NULL, &srq));
	link_init.srq = dca_verbs_srq_handle(srq);
	open_links(0);
	for (uint32_t i = 0; i < LINKS; i++) {
		for (int j = 0; j < DEPTH; j++)
			assert_ok(post_own(links[i], 0, IBV_WR_SEND));
		if (nic_pending(links[i].real) <= 1 && i < slowed)
			slowed = i;
		if (!nic_pending(links[i].real) && i < stopped)
			stopped = i;
	}
	assert_from_to(slowed, _i ? LINKS : 5, _i ? LINKS : 8);
	assert_from_to(stopped, _i ? LINKS : 384, _i ? LINKS : 400);
	abandon_links();
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

START_TEST(in_a_pool_with_a_cap)
{
	const uint64_t cap = 8 * MIB, size = 4 * KIB;
	uint32_t slowed = LINKS, stopped = LINKS;

	open_cq((struct dca_pool_attr){ .max_size = cap }, 1024, 0);
	open_links(DCA_MAX_DEPTH);
	for (uint32_t i = 0; i < stopped; i++) {
		uint32_t taken = 0;

		while (!post_bytes(links[i], 0, size, 0))
			taken++;
		if (taken <= 1 && i < slowed)
			slowed = i;
		if (!taken)
			stopped = i;
	}
	ck_assert_uint_eq(qp_stats(links[0]).pool_bytes, cap / 2);
	assert_from_to(slowed, 5, 8);
	assert_from_to(stopped, cap / 4 / size, 530);
	abandon_links();
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("sharing", &tests);

	tcase_add_loop_test(tests, on_a_cq, 0, 2);
	tcase_add_test(tests, in_a_pool_with_a_cap);
	return suite;
}
