// SPDX-License-Identifier: BSD-2-Clause
/* Many QPs write checked data through one pool, a few at a time. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "loopback.h"

#define ACTIVE 16
#define ROCE_WORKLOADS 3
#define BURST 8
#define SIGNAL_EVERY 4
#define LANE_SIZE (SINK_SIZE / ACTIVE)

struct workload {
	const char *name;
	uint32_t qps, flags;
	struct dca_ring_attr ring;
	uint32_t bursts; /* of the first ACTIVE QPs; the rest send one */
};

static const struct workload workloads[] = {
	{ "paged", 2048, 0, { 32, 4096 }, 10 },
	{ "direct", 128, DCA_QP_DIRECT, { 16, 8192 }, 5 },
	{ "sparse", 128, DCA_QP_SPARSE, { 64, MIB }, 10 },
	{ "paged on iWARP", 256, 0, { 32, 4096 }, 10 },
};

struct sender {
	struct ibv_qp *qp;
	struct dca_qp *ring;
	uint32_t lengths[BURST], seeds[BURST];
};

static uint32_t messages;
static uint64_t bytes_checked, peak_pinned;

/* From 64 B up, with each power of two as likely as the next. */
static uint32_t pick_length(uint32_t slot_size)
{
	uint32_t most = 128U << (uint32_t)rand() % 9;

	if (most > slot_size)
		most = slot_size;
	return most - (uint32_t)rand() % (most / 2 + 1);
}

static void assert_one_run(struct dca_qp *ring, const struct dca_slot *slot,
			   const struct dca_ring_attr *shape)
{
	struct dca_qp_info info = { .struct_size = sizeof(info) };

	assert_ok(dca_qp_query(ring, &info));
	ck_assert_uint_lt((uintptr_t)slot->addr - info.base_addr,
			  (uint64_t)shape->depth * shape->slot_size);
}

static void send_burst(const struct workload *workload, struct sender *sender,
		       uint8_t *lane)
{
	for (int i = 0; i < BURST; i++) {
		uint32_t length = pick_length(workload->ring.slot_size);
		struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE };
		struct dca_slot slot;

		assert_ok(dca_qp_claim_bytes(sender->ring, DCA_RING_SEND,
					     length, &slot));
		if (workload->flags & DCA_QP_DIRECT)
			assert_one_run(sender->ring, &slot, &workload->ring);
		sender->lengths[i] = length;
		sender->seeds[i] = ++messages;
		fill(slot.addr, length, messages);

		wr.wr_id = dca_qp_token(sender->ring, DCA_RING_SEND, slot.seq);
		if ((i + 1) % SIGNAL_EVERY == 0)
			wr.send_flags = IBV_SEND_SIGNALED;
		post_rdma(sender->qp, wr,
			  (struct ibv_sge){ (uintptr_t)slot.addr, length,
					    slot.lkey },
			  lane, net.sink->rkey);
		lane += length;
	}
}

static void check_burst(const struct sender *sender, const uint8_t *lane)
{
	for (int i = 0; i < BURST; i++) {
		assert_filled(lane, sender->lengths[i], sender->seeds[i]);
		lane += sender->lengths[i];
		bytes_checked += sender->lengths[i];
	}
}

/* iWARP completes a write once it is sent. A read behind it waits for it. */
static void await_landing(struct ibv_qp *qp)
{
	if (is_iwarp())
		assert_ok(peer_access(qp, IBV_WR_RDMA_READ, net.sink_bytes, 1,
				      net.sink->rkey));
}

static void run_round(const struct workload *workload, struct sender *active)
{
	uint64_t pinned;

	for (size_t i = 0; i < ACTIVE; i++)
		send_burst(workload, &active[i],
			   net.sink_bytes + i * LANE_SIZE);
	ck_assert_uint_eq(pool_stats().attached_qps, ACTIVE);
	pinned = pinned_bytes();
	if (peak_pinned < pinned)
		peak_pinned = pinned;

	for (int i = 0; i < ACTIVE * BURST / SIGNAL_EVERY; i++)
		assert_ok(dca_pool_complete(pool, await_success().wr_id, NULL));
	for (size_t i = 0; i < ACTIVE; i++) {
		await_landing(active[i].qp);
		check_burst(&active[i], net.sink_bytes + i * LANE_SIZE);
	}
}

START_TEST(every_byte_arrives_through_a_small_pool)
{
	const struct workload *workload = &workloads[_i];
	const struct dca_ring_attr *ring = &workload->ring;
	struct sender *senders = calloc(workload->qps, sizeof(*senders));

	ck_assert_ptr_nonnull(senders);
	for (uint32_t i = 0; i < workload->qps; i += 2) {
		struct pair pair = connect_pair();

		senders[i].qp = pair.near;
		senders[i + 1].qp = pair.far;
	}
	for (uint32_t i = 0; i < workload->qps; i++)
		senders[i].ring = new_ring(
			pool, (struct dca_qp_attr){ .send = *ring,
						    .flags = workload->flags });
	ck_assert_uint_eq(pinned_bytes(), 0);

	/* The first go round their rings. */
	for (uint32_t burst = 1; burst < workload->bursts; burst++)
		run_round(workload, senders);
	for (uint32_t i = 0; i < workload->qps; i += ACTIVE)
		run_round(workload, &senders[i]);
	shrink_fully(pool);

	printf("%s: %u QPs, %d active, %u messages, %" PRIu64
	       " bytes checked; VmPin +%" PRIu64 " KiB at peak, +%" PRIu64
	       " after shrinking; static rings %" PRIu64 " KiB\n",
	       workload->name, workload->qps, ACTIVE, messages, bytes_checked,
	       peak_pinned / KIB, pinned_bytes() / KIB,
	       (uint64_t)workload->qps * ring->depth * ring->slot_size / KIB);
	ck_assert_uint_le(peak_pinned, 2 * MIB);
	ck_assert_uint_eq(peak_pinned, pool_stats().peak_bytes);
	ck_assert_uint_eq(pinned_bytes(), 0);

	for (uint32_t i = 0; i < workload->qps; i++) {
		assert_ok(ibv_destroy_qp(senders[i].qp));
		assert_ok(dca_qp_destroy(senders[i].ring));
	}
	free(senders);
}
END_TEST

void add_traffic_tests(TCase *tests)
{
	tcase_add_loop_test(tests, every_byte_arrives_through_a_small_pool, 0,
			    ROCE_WORKLOADS);
}

void add_iwarp_traffic_tests(TCase *tests)
{
	tcase_add_loop_test(tests, every_byte_arrives_through_a_small_pool,
			    ROCE_WORKLOADS,
			    sizeof(workloads) / sizeof(*workloads));
}
