// SPDX-License-Identifier: BSD-2-Clause
/* Destinations: their indexes, their counts and their cap. */
#include "fixture.h"

static const uint8_t gid_a[DCA_GID_SIZE] = { 1 };
static const uint8_t gid_b[DCA_GID_SIZE] = { 1, [15] = 1 };
static const uint8_t no_gid[DCA_GID_SIZE];

/* All zeros if no QP names the GID. */
static struct dca_dest_info dest(const uint8_t *gid)
{
	struct dca_dest_info found = SIZED(dca_dest_info);
	int ret = dca_pool_query_dest(pool, gid, &found);

	expect_eq(ret, found.qps ? 0 : -ENOENT);
	return found;
}

TEST(qps_to_one_gid_share_an_index)
{
	open_4mib_pool();
	new_qp(.dest_gid = { 1 });
	new_qps(2);
	expect_eq(info(nth_qp(1)).dest_index, DCA_NO_DEST);
	expect_eq(dest(no_gid).qps, 0);
	expect_ok(dca_qp_set_dest(nth_qp(1), gid_a));
	expect_ok(dca_qp_set_dest(nth_qp(1), gid_a));
	expect_ok(dca_qp_set_dest(nth_qp(2), gid_b));
	expect_eq(dest(gid_a).qps, 2);
	expect_eq(info(nth_qp(1)).dest_index, dest(gid_a).index);
	expect_eq(dest(gid_a).index + dest(gid_b).index, 1);

	expect_ok(dca_qp_set_dest(nth_qp(0), NULL));
	expect_eq(stats().dests, 2);
	expect_ok(dca_qp_set_dest(nth_qp(1), no_gid));
	expect_eq(stats().dests, 1);
	expect_eq(dest(gid_a).qps, 0);
}

TEST_EACH(attached_bytes_move_with_the_qp, 2)
{
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_qp(.dest_gid = { 1 }, .flags = _i ? DCA_QP_SPARSE : 0);
	new_qp(.dest_gid = { 1 });
	claim(qp, DEPTH);
	expect_eq(dest(gid_a).attached_bytes, RING);
	expect_ok(dca_qp_set_dest(qp, gid_b));
	expect_eq(dest(gid_a).attached_bytes, 0);
	expect_eq(dest(gid_b).attached_bytes, RING);
	drain(qp);
	expect_eq(dest(gid_b).attached_bytes, 0);
}

TEST(the_cap_holds_for_all_but_control_qps)
{
	open_4mib_pool(.dest_max_size = RING);
	new_qps(2, .dest_gid = { 1 });
	claim(nth_qp(0), 1);
	expect_eq(try_claim(nth_qp(1), 1), -EAGAIN);
	expect_eq(stats().refused_dest, 1);
	drain(nth_qp(0));
	claim(nth_qp(1), 1);
	expect_eq(try_claim(nth_qp(0), 1), -EAGAIN);
	claim(new_qp(.dest_gid = { 1 }, .flags = DCA_QP_CONTROL), 1);
	claim(new_qp(), 1);
}

TEST(a_buffer_over_the_cap_can_never_have_a_destination)
{
	struct dca_qp *qp;

	open_4mib_pool(.dest_max_size = RING - 1);
	expect_eq(try_qp(.dest_gid = { 1 }), -E2BIG);
	qp = new_qp();
	expect_eq(dca_qp_set_dest(qp, gid_a), -E2BIG);
	expect_eq(stats().dests, 0);

	qp = new_qp(.dest_gid = { 1 }, .flags = DCA_QP_SPARSE);
	expect_eq(try_claim(qp, DEPTH), -E2BIG);
	claim(qp, DEPTH - 4);
	expect_eq(try_claim(qp, 1), -EAGAIN);
}

TEST(a_waiter_gets_its_turn_after_moving_under_a_smaller_cap)
{
	struct dca_qp *holder, *mover;

	open_ring_pool(1, .dest_max_size = PAGE);
	holder = new_qp();
	mover = new_qp(.flags = DCA_QP_SPARSE);
	claim(holder, 1);
	expect_eq(try_claim(mover, DEPTH), -EAGAIN);
	expect_ok(dca_qp_set_dest(mover, gid_a));
	expect_ok(dca_qp_wait(mover));

	drain(holder);
	expect(next_ready() == mover);
	expect_eq(try_claim(mover, DEPTH), -E2BIG);
	expect_eq(stats().waiting_qps, 0);
}

TEST(a_failed_turn_comes_again_when_a_qp_leaves_its_destination)
{
	struct dca_qp *waiter, *control;

	open_4mib_pool(.dest_max_size = RING);
	waiter = new_qp(.dest_gid = { 1 });
	control = new_qp(.dest_gid = { 1 }, .flags = DCA_QP_CONTROL);
	expect_ok(dca_qp_wait(waiter));
	expect(next_ready() == waiter);
	claim(control, 1);
	expect_eq(try_claim(waiter, 1), -EAGAIN);

	expect_ok(dca_qp_set_dest(control, NULL));
	expect(next_ready() == waiter);
	claim(waiter, 1);
}

TEST(a_waiter_over_its_cap_stands_aside)
{
	struct dca_qp *holder, *capped, *other;

	open_ring_pool(2, .dest_max_size = RING);
	holder = new_qp(.dest_gid = { 1 });
	capped = new_qp(.dest_gid = { 1 });
	other = new_qp();
	claim(holder, 1);
	refuse_and_wait(capped);
	expect_eq(dca_qp_set_dest(capped, gid_b), -EBUSY);
	claim(other, 1);
	refuse_and_wait(new_qp());

	drain(other);
	expect(next_ready() == nth_qp(3));
	claim(nth_qp(3), 1);
	expect(!next_ready());
	drain(holder);
	expect(next_ready() == capped);
	claim(capped, 1);
}

TEST(one_stalled_peer_cannot_take_the_pool)
{
	int sent = 0;

	open_4mib_pool(.dest_max_size = MIB);
	for (int i = 0; i < 200; i++) {
		struct dca_qp *qp = new_qp(.dest_gid = { 1 });

		expect_ok(dca_mock_qp_stall(mock_of(qp), true));
		if (i < 16)
			post(qp, 64, DCA_MOCK_POST_SIGNALED);
		else
			refuse_and_wait(qp);
	}
	for (uint8_t i = 0; i < 48; i++)
		new_qp(.dest_gid = { 2, i });

	for (int round = 0; round < 100; round++) {
		for (uint32_t i = 200; i < 248; i++)
			post(nth_qp(i), 64, DCA_MOCK_POST_SIGNALED);
		sent += poll_all();
	}
	expect_eq(sent, 4800);
	expect_eq(dest(gid_a).attached_bytes, MIB);
}

enum {
	NUMBERS = 48,
	GIDS = 24
};

struct peer {
	struct dca_qp *qp;
	uint8_t gid; /* 0 is none. */
};

/* Index and GID map one to one, and a live GID keeps its index. */
static void check_peers(const struct peer *peers, uint32_t *index_of)
{
	uint32_t qps[GIDS + 1] = { 0 };
	bool taken[GIDS] = { false };

	for (int i = 0; i < NUMBERS; i++)
		qps[peers[i].gid]++;
	for (int gid = 1; gid <= GIDS; gid++) {
		uint8_t bytes[DCA_GID_SIZE] = { [9] = (uint8_t)gid };
		struct dca_dest_info found = dest(bytes);

		expect_eq(found.qps, qps[gid]);
		if (!found.qps) {
			index_of[gid] = DCA_NO_DEST;
			continue;
		}
		expect(index_of[gid] == DCA_NO_DEST ||
		       index_of[gid] == found.index);
		expect(found.index < GIDS && !taken[found.index]);
		taken[found.index] = true;
		index_of[gid] = found.index;
	}
	for (int i = 0; i < NUMBERS; i++)
		if (peers[i].qp)
			expect_eq(info(peers[i].qp).dest_index,
				  index_of[peers[i].gid]);
}

TEST(random_reconnects_keep_gids_and_indexes_one_to_one)
{
	struct peer peers[NUMBERS] = { 0 };
	uint32_t index_of[GIDS + 1];

	open_pool();
	memset(index_of, 0xff, sizeof(index_of));
	for (int step = 0; step < 3000; step++) {
		uint32_t number = random_below(NUMBERS);
		uint8_t gid = (uint8_t)random_below(GIDS + 1);
		struct peer *peer = &peers[number];
		uint32_t action = random_below(4);

		if (!peer->qp) {
			peer->gid = action ? gid : 0;
			peer->qp = new_qp(.qp_num = number + 1,
					  .dest_gid = { [9] = peer->gid });
		} else if (action == 0) {
			destroy_qp(peer->qp);
			*peer = (struct peer){ 0 };
		} else if (action == 1) {
			expect_ok(dca_qp_reset(peer->qp));
			peer->gid = 0;
		} else {
			uint8_t bytes[DCA_GID_SIZE] = { [9] = gid };

			expect_ok(dca_qp_set_dest(peer->qp, bytes));
			peer->gid = gid;
		}
		check_peers(peers, index_of);
	}
}
