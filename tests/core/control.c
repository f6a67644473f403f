// SPDX-License-Identifier: BSD-2-Clause
/* The control reserve: what fits it can be had, whatever bulk traffic does. */
#include "loop.h"

static const struct {
	uint64_t unit, reserve;
} shapes[] = {
	{ 0, 256 * KIB },     { PAGE, 40 * KIB }, { MIB, 64 * KIB },
	{ MIB, 3 * MIB / 2 }, { 0, 100000 },
};

/* Under a cap, and then under a limit on pinning that is far below the cap. */
TEST_EACH(the_whole_reserve_is_one_run, 2 * COUNT(shapes))
{
	uint64_t reserve = shapes[_i / 2].reserve;
	static struct dca_lease bulk[1024];
	struct dca_lease lease;
	int count = 0;

	open_mock(.max_pinned_bytes = _i % 2 ? 4 * MIB : 0);
	open_pool(.unit_size = shapes[_i / 2].unit, .control_size = reserve,
		  .max_size = _i % 2 ? GIB : 4 * MIB);
	new_qp(.send = { 1, (uint32_t)reserve },
	       .flags = DCA_QP_CONTROL | DCA_QP_DIRECT);
	for (int round = 0; round < 2; round++) {
		for (count = 0; !dca_lease_get(pool, PAGE, &bulk[count]);)
			count++;
		expect_ge(count * PAGE, 4 * MIB - reserve - PAGE);
		for (int i = 0; i < count; i += 2)
			put_lease(bulk[i]);
		pass_time(3 * SECOND);

		expect_ok(request_lease(&lease, .length = reserve,
					.flags = DCA_LEASE_CONTROL));
		put_lease(lease);
		claim(nth_qp(0), 1);
		drain(nth_qp(0));

		for (int i = 1; i < count; i += 2)
			put_lease(bulk[i]);
		pass_time(20 * SECOND);
		expect_eq(device().pinned_bytes, 0);
	}
}

static void fill_reserve(uint64_t length, uint32_t count, bool by_limit)
{
	struct dca_lease bulk, receives[100];

	open_pool(.unit_size = MIB, .max_size = by_limit ? GIB : 4 * MIB,
		  .control_size = count * length);
	while (!try_claim(new_qp(.send = { 1, RING }), 1))
		;
	while (!try_claim(new_qp(.send = { 1, PAGE }), 1))
		;
	expect_ok(dca_qp_wait(nth_qp(stats().qps - 1)));
	expect_eq(dca_lease_get(pool, length, &bulk), -EAGAIN);
	for (int round = 0; round < 2; round++) {
		for (uint32_t i = 0; i < count; i++)
			expect_ok(request_lease(&receives[i], .length = length,
						.flags = DCA_LEASE_CONTROL));
		for (uint32_t i = 0; i < count; i++)
			put_lease(receives[i]);
	}
	close_pool();
}

/* Each length is one that is not rounded up. */
TEST_EACH(equal_receives_fill_the_reserve, 2)
{
	open_mock(.max_pinned_bytes = 4 * MIB);
	for (uint64_t step = 64; step <= 2 * KIB; step *= 2)
		for (uint64_t steps = 9; steps <= 16; steps++)
			fill_reserve(steps * step, 1 + random_below(100), _i);
}

enum {
	SENDERS = 200,
	RECEIVES = 16,
	MESSAGES_EACH = 50
};

/* A send completes only once the peer has a receive for it. */
static struct node {
	struct dca_pool *pool;
	struct dca_qp *qps[SENDERS];
	uint32_t sent[SENDERS], flying[SENDERS], first_flying, end_flying;
	uint64_t posted[RECEIVES];
	uint32_t posted_count, received;
} nodes[2];

static void refill(struct node *node)
{
	struct dca_lease lease;

	expect_ok(dca_lease_request(node->pool,
				    &SIZED(dca_lease_attr, .length = RING,
					   .flags = DCA_LEASE_CONTROL),
				    &lease));
	node->posted[node->posted_count++] = lease.id;
}

static void send_next(struct node *node, uint32_t sender)
{
	if (node->sent[sender] == MESSAGES_EACH)
		return;
	if (try_claim(node->qps[sender], 1)) {
		expect_ok(dca_qp_wait(node->qps[sender]));
		return;
	}
	node->sent[sender]++;
	node->flying[node->end_flying++ % SENDERS] = sender;
}

static void deliver(struct node *from, struct node *to)
{
	struct dca_event events[8];
	int count = dca_pool_dispatch(from->pool, COUNT(events), events);

	for (int i = 0; i < count; i++)
		if (events[i].kind == DCA_EVENT_TURN)
			send_next(from, (uint32_t)events[i].user_data);
	while (to->posted_count && from->first_flying != from->end_flying) {
		uint32_t sender = from->flying[from->first_flying++ % SENDERS];

		expect_ok(dca_lease_put(to->pool,
					to->posted[--to->posted_count]));
		to->received++;
		drain(from->qps[sender]);
		send_next(from, sender);
	}
}

static void open_node(struct node *node, uint32_t flags)
{
	*node = (struct node){ 0 };
	open_4mib_pool(.control_size = RECEIVES * RING);
	node->pool = pool;
	pool = NULL;
	for (uint32_t i = 0; i < SENDERS; i++) {
		expect_ok(dca_qp_create(node->pool,
					&SIZED(dca_qp_attr, .send = { 1, RING },
					       .flags = flags, .user_data = i),
					&node->qps[i]));
		send_next(node, i);
	}
}

TEST_EACH(two_nodes_whose_senders_take_all_still_receive, 2)
{
	for (int i = 0; i < 2; i++)
		open_node(&nodes[i], _i ? DCA_QP_SPARSE : 0);
	for (int round = 0; nodes[0].received + nodes[1].received <
			    2 * SENDERS * MESSAGES_EACH;
	     round++) {
		struct node *to = &nodes[round % 2];

		expect_le(round, SENDERS * MESSAGES_EACH);
		while (to->posted_count < RECEIVES)
			refill(to);
		deliver(&nodes[(round + 1) % 2], to);
	}
	expect_le(device().peak_bytes, 8 * MIB);

	for (struct node *node = nodes; node < nodes + 2; node++) {
		while (node->posted_count)
			expect_ok(dca_lease_put(
				node->pool,
				node->posted[--node->posted_count]));
		for (uint32_t i = 0; i < SENDERS; i++)
			expect_ok(dca_qp_destroy(node->qps[i]));
		expect_ok(dca_pool_destroy(node->pool));
	}
}
