// SPDX-License-Identifier: BSD-2-Clause
/* The headline figures, at sizes too large for slow tools. */
#include <malloc.h>
#include <math.h>
#include <stdlib.h>

#include "fixture.h"
#include "proc.h"

static uint64_t status_bytes(const char *name)
{
	uint64_t bytes = read_number("/proc/self/status", name) * KIB;

	expect(bytes);
	return bytes;
}

/* All private memory in use, from malloc() or mmap(), but for the pool's mems. */
static uint64_t host_bytes(void)
{
	return status_bytes("VmData:") - mallinfo2().fordblks -
	       device().pinned_bytes;
}

TEST(a_million_qps_cost_what_the_active_ones_pin)
{
	enum {
		QPS = 1000000,
		ACTIVE = 1000
	};
	static struct dca_qp *all[QPS];
	uint64_t before, fresh;

	/* No mock QPs, so that only the core's records are counted. */
	open_pool(.unit_size = MIB);
	before = host_bytes();
	for (uint32_t i = 0; i < QPS; i++)
		expect_ok(dca_qp_create(pool,
					&SIZED(dca_qp_attr, .qp_num = i + 1,
					       .send = { DEPTH, SLOT_SIZE }),
					&all[i]));
	fresh = host_bytes() - before;

	for (uint32_t i = 0; i < QPS; i++) {
		if (i >= ACTIVE)
			drain(all[i - ACTIVE]);
		claim_bytes(all[i], 64);
	}
	report("1,000,000 numbered QPs: %.1f bytes each, %.1f once all have sent; 1,000 active pin %.3f times their rings",
	       (double)fresh / QPS, (double)(host_bytes() - before) / QPS,
	       (double)device().peak_bytes / (ACTIVE * RING));
	/* Less than a QP's own settings would mean that the measure is blind. */
	expect_ge(fresh, 32ULL * QPS);
	expect_le(host_bytes() - before, 256ULL * QPS);
	expect_le(device().peak_bytes, ACTIVE * RING + MIB);

	for (uint32_t i = 0; i < QPS; i++)
		expect_ok(dca_qp_destroy(all[i]));
}

TEST_ONCE(the_mock_carries_a_million_qps)
{
	open_pool(.unit_size = MIB);
	new_qps(1000000);
	for (uint32_t i = 0; i < 1000000; i++) {
		post(nth_qp(i), 64, DCA_MOCK_POST_SIGNALED);
		if (i % 1000 == 999)
			expect_eq(poll_all(), 1000);
	}
	expect_eq(device().delivered_bytes, 64000000);
}

TEST_EACH(many_small_mems_come_and_go, 2)
{
	enum {
		MEMS = 30000
	};

	open_mock(.flags = _i ? DCA_MOCK_PLACES_PAGES : 0);
	open_pool(.unit_size = RING);
	new_qps(MEMS);
	claim_each(0, MEMS);
	expect_eq(device().mems, MEMS);

	/* The newest stay busy, so a search from that end would be long. */
	for (uint32_t i = 0; i < MEMS; i++) {
		destroy_qp(nth_qp(i));
		expect_eq(dca_pool_shrink(pool, 0, NULL), 1);
	}
	expect_eq(device().mems, 0);
}

TEST_ONCE(the_number_table_keeps_only_pages_that_hold_a_qp)
{
	uint64_t before;

	open_pool();
	destroy_qp(new_qp(.qp_num = 1));
	before = host_bytes();
	for (uint32_t number = 1; number <= DCA_MAX_QP_NUM; number += 4096)
		destroy_qp(new_qp(.qp_num = number));
	expect_le(host_bytes() - before, MIB);
}

TEST_ONCE(sparse_bookkeeping_follows_claimed_slots)
{
	uint64_t before;
	struct dca_qp *qp;

	open_pool(.min_size = MIB);
	destroy_qp(new_qp());
	before = host_bytes();
	qp = new_qp(.send = { DCA_MAX_DEPTH, MIB }, .flags = DCA_QP_SPARSE);
	claim_bytes(qp, 64);
	for (uint32_t seq = 0; seq < 2 * DCA_MAX_DEPTH; seq++) {
		claim_bytes(qp, 64);
		expect_ok(dca_qp_complete(qp, SEND, seq));
	}
	expect_le(host_bytes() - before, 64 * KIB);
}

static uint32_t message_length(bool by_octave)
{
	if (by_octave)
		return (uint32_t)(64 * exp2(random_below(10001) / 1000.0));
	return 64 + random_below(64 * KIB - 63);
}

TEST_EACH(sparse_qps_pin_about_the_bytes_claimed, 2)
{
	enum {
		QPS = 10000,
		MESSAGES = 80000
	};
	uint64_t claimed = 0;

	if (sizeof(void *) < 8 && !_i) {
		report("not run: it needs 2.6 GiB of address space");
		return;
	}
	open_pool(.unit_size = 2 * MIB);
	new_qps(QPS, .send = { 64, MIB }, .flags = DCA_QP_SPARSE);
	for (uint32_t i = 0; i < MESSAGES; i++) {
		uint32_t length = message_length(_i);

		claim_bytes(nth_qp(i % QPS), length);
		claimed += length;
	}
	report("80,000 messages of %s size: %.3f times their bytes pinned",
	       _i ? "log-uniform" : "uniform",
	       (double)device().pinned_bytes / (double)claimed);
	expect_le(device().pinned_bytes, claimed * 115 / 100);
}

REGISTER_TEST(large_mixed_messages_stay_packed_under_churn, 2, false)
{
	enum {
		QPS = 10000
	};
	static uint32_t lengths[QPS];
	uint64_t live = 0, most = 0;

	open_pool(.unit_size = 2 * MIB);
	new_qps(QPS, .send = { 64, MIB }, .flags = DCA_QP_SPARSE);
	memset(lengths, 0, sizeof(lengths));
	for (uint32_t step = 0; step < 50 * QPS; step++) {
		uint32_t i = random_below(QPS);

		drain(nth_qp(i));
		live -= lengths[i];
		lengths[i] = message_length(_i);
		claim_bytes(nth_qp(i), lengths[i]);
		live += lengths[i];
		most = live > most ? live : most;
		if (step % QPS == 0)
			maintain(step / QPS * (SECOND / 2));
	}
	report("churn of %s size: at most %.3f times the most bytes in flight",
	       _i ? "log-uniform" : "uniform",
	       (double)device().peak_bytes / (double)most);
	expect_le(device().peak_bytes, most * (_i ? 125 : 118) / 100);
}

REGISTER_TEST(small_slots_share_pages_and_have_small_records, 3, false)
{
	enum {
		QPS = 50000,
		SLOTS = 4 * QPS
	};
	uint32_t least = (uint32_t[]){ 64, 200, 900 }[_i];
	uint64_t before, claimed = 0, records;

	open_pool(.unit_size = _i == 1 ? 0 : MIB);
	new_qps(QPS, .flags = DCA_QP_SPARSE, .send = { 8, 2 * PAGE });
	before = host_bytes();
	for (uint32_t i = 0; i < SLOTS; i++) {
		uint32_t length = least + random_below(_i < 2 ? 500 : 1000);

		claim_bytes(nth_qp(i % QPS), length);
		claimed += length;
	}
	records = host_bytes() - before;
	report("slots from %u bytes: %.2f times their bytes pinned, and %.1f bytes of records each",
	       least, (double)device().pinned_bytes / (double)claimed,
	       (double)records / SLOTS);
	expect_le(device().pinned_bytes, claimed * 5 / 4);
	expect_le(records, 48ULL * SLOTS);
}

REGISTER_TEST(records_go_back_after_a_burst, 2, false)
{
	enum {
		QPS = 500000
	};
	static struct dca_qp *all[QPS];
	uint64_t before, idle, peak, now = 0;

	memset(all, 0, sizeof(all));
	open_pool(.unit_size = 2 * MIB);
	before = status_bytes("RssAnon:");
	for (uint32_t i = 0; i < QPS; i++)
		expect_ok(dca_qp_create(pool,
					&SIZED(dca_qp_attr, .send = { 4, 64 },
					       .flags = _i ? DCA_QP_SPARSE : 0),
					&all[i]));
	idle = status_bytes("RssAnon:") - before;
	for (uint32_t i = 0; i < QPS; i++)
		claim_bytes(all[i], 64);
	peak = status_bytes("RssAnon:") - before - idle;
	for (uint32_t i = 0; i < QPS; i++)
		drain(all[i]);
	while (now != UINT64_MAX)
		now = maintain(now);
	report("500,000 QPs: %.1f bytes each while idle; a burst adds %d KiB, of which %d stay resident",
	       (double)idle / QPS, (int)(peak / KIB),
	       (int)((int64_t)(status_bytes("RssAnon:") - before - idle) /
		     1024));
	expect_le(idle, 128ULL * QPS + MIB);
	expect_le(status_bytes("RssAnon:") - before, idle + peak / 10);
	for (uint32_t i = 0; i < QPS; i++)
		expect_ok(dca_qp_destroy(all[i]));
}

static uint64_t allocated_bytes(void)
{
	return mallinfo2().uordblks + mallinfo2().hblkhd;
}

TEST_ONCE(tables_shrink_when_their_qps_have_gone)
{
	enum {
		QPS = 1000000
	};
	static struct dca_qp *all[QPS];
	uint64_t before, left;

	open_pool();
	before = allocated_bytes();
	for (uint32_t i = 0; i < QPS; i++) {
		struct dca_qp_attr attr = SIZED(dca_qp_attr, .send = { 1, 1 },
						.qp_num = i + 1,
						.dest_gid = { 1 });

		memcpy(&attr.dest_gid[4], &i, sizeof(i));
		expect_ok(dca_qp_create(pool, &attr, &all[i]));
	}
	for (uint32_t i = 0; i < QPS; i++)
		expect_ok(dca_qp_destroy(all[i]));
	left = allocated_bytes() - before;
	report("1,000,000 QPs and destinations leave %d KiB",
	       (int)(left / KIB));
	/* Two bytes for each keep its old tokens stale. */
	expect_le(left, 3 * QPS);
}

TEST_ONCE(qps_of_many_shapes_leave_nothing_behind)
{
	enum {
		QPS = 100000
	};
	static struct dca_qp *all[QPS];
	uint64_t before;

	open_pool();
	before = allocated_bytes();
	for (uint32_t i = 0; i < QPS; i++)
		expect_ok(dca_qp_create(
			pool, &SIZED(dca_qp_attr, .send = { 1, 1 + i }),
			&all[i]));
	for (uint32_t i = 0; i < QPS; i++)
		expect_ok(dca_qp_destroy(all[i]));
	expect_le(allocated_bytes() - before, 3 * QPS);
}

enum {
	SENDERS = 10000,
	MESSAGES_EACH = 150,
	SIGNAL_EVERY = 16
};

static struct sender {
	uint32_t sent;
	uint64_t waiting_since; /* In turns given to anybody. */
} senders[SENDERS];
static uint64_t turns;

/* Sends until it is done, its ring is full or it has to wait. */
static void pump(struct dca_qp *qp)
{
	struct sender *sender = &senders[dca_qp_user_data(qp)];

	while (sender->sent < MESSAGES_EACH) {
		struct dca_slot slot;
		int ret = dca_qp_claim(qp, SEND, 1, &slot);
		bool signaled;

		if (ret == -EAGAIN) {
			sender->waiting_since = turns;
			expect_ok(dca_qp_wait(qp));
			return;
		}
		if (ret == -ENOSPC)
			return;
		expect_ok(ret);
		signaled = ++sender->sent % SIGNAL_EVERY == 0;
		post_slot(qp, slot, 16, signaled ? DCA_MOCK_POST_SIGNALED : 0);
	}
}

/* Returns whether anything completed. */
static bool retire_some(void)
{
	struct dca_mock_completion done;
	struct dca_qp *qp;

	if (!dca_mock_poll(backend, 1, &done))
		return false;
	expect_ok(dca_pool_complete(pool, done.wr_id, NULL));
	qp = nth_qp(done.user_data);
	if (!(info(qp).state & DCA_QP_STATE_WAITING))
		pump(qp);
	return true;
}

static void signal_stalled(uint64_t now_ns)
{
	static struct dca_qp *stalled[SENDERS];
	int count = dca_pool_find_stalled(pool, now_ns, SENDERS, stalled);

	while (count-- > 0) {
		struct dca_qp *qp = stalled[count];

		expect_ok(dca_mock_qp_post(
			mock_of(qp), SEND, NULL, 0,
			dca_qp_token(qp, SEND, dca_qp_last_seq(qp, SEND)),
			DCA_MOCK_POST_SIGNALED));
	}
}

TEST(ten_times_the_cap_in_demand_all_finishes_fairly)
{
	/* One turn for each QP that cannot be attached. */
	const uint64_t fair_share = SENDERS - SENDERS / 10;
	uint64_t longest = 0, now = 0;

	memset(senders, 0, sizeof(senders));
	turns = 0;
	open_ring_pool(SENDERS / 10);
	new_qps(SENDERS);
	for (uint32_t i = 0; i < SENDERS; i++)
		pump(nth_qp(i));

	for (;;) {
		struct dca_qp *qp = next_ready();

		if (qp) {
			uint64_t since =
				senders[dca_qp_user_data(qp)].waiting_since;

			if (longest < turns - since)
				longest = turns - since;
			turns++;
			pump(qp);
		} else if (!retire_some()) {
			if (!stats().attached_qps)
				break;
			signal_stalled(now += SECOND);
			expect_le(now, 1000 * SECOND);
		}
	}
	report("10,000 QPs on room for 1,000: the longest wait was %d turns of %d; a fair share is %d",
	       (int)longest, (int)turns, (int)fair_share);
	expect_eq(device().delivered_bytes, 16ULL * SENDERS * MESSAGES_EACH);
	expect_le(longest, 2 * fair_share);
	expect_le(device().peak_bytes, SENDERS / 10 * RING);
}
