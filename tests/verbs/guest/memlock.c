// SPDX-License-Identifier: BSD-2-Clause
/* Far more demand than RLIMIT_MEMLOCK allows, from a user who is held to it. */
#include <stdio.h>
#include <sys/resource.h>

#include "loopback.h"

#define SENDERS 1000
#define SHARE 10
#define LIMIT (8 * MIB)

static struct sender {
	struct ibv_qp *qp;
	struct dca_qp *ring;
	uint32_t completed;
} senders[SENDERS];
static uint32_t in_flight;

static void send_or_wait(const struct sender *sender)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_SIGNALED };
	struct dca_slot slot;
	int ret = dca_qp_claim(sender->ring, DCA_RING_SEND, 1, &slot);

	if (ret == -EAGAIN || ret == -ENOMEM) {
		assert_ok(dca_qp_wait(sender->ring));
		return;
	}
	assert_ok(ret);
	wr.wr_id = dca_qp_token(sender->ring, DCA_RING_SEND, slot.seq);
	post_rdma(sender->qp, wr,
		  (struct ibv_sge){ (uintptr_t)slot.addr, 64, slot.lkey },
		  net.sink_bytes, net.sink->rkey);
	in_flight++;
}

static struct sender *complete_one(void)
{
	uint64_t index;

	assert_ok(dca_pool_complete(pool, await_success().wr_id, &index));
	in_flight--;
	return &senders[index];
}

static uint32_t take_turns(void)
{
	struct dca_event events[16];
	int count = dca_pool_dispatch(pool, 16, events);
	uint32_t turns = 0;

	for (int i = 0; i < count; i++) {
		if (events[i].kind == DCA_EVENT_TURN) {
			send_or_wait(&senders[events[i].user_data]);
			turns++;
		}
	}
	return turns;
}

START_TEST(a_thousand_qps_share_8_mib_equally)
{
	uint32_t least = UINT32_MAX, most = 0, turns = 0;

	for (uint32_t i = 0; i < SENDERS; i += 2) {
		struct pair pair = connect_pair();

		senders[i].qp = pair.near;
		senders[i + 1].qp = pair.far;
	}
	assert_ok(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ LIMIT, LIMIT }));
	for (uint32_t i = 0; i < SENDERS; i++) {
		senders[i].ring = new_ring(
			pool, (struct dca_qp_attr){ .send = { 64, 1024 },
						    .user_data = i });
		send_or_wait(&senders[i]);
	}
	ck_assert_int_eq(pool_stats().backend_error, -ENOMEM);

	for (uint32_t done = 0; done < SHARE * SENDERS; turns += take_turns()) {
		if (in_flight) {
			struct sender *sender = complete_one();

			sender->completed++;
			done++;
			send_or_wait(sender);
		}
	}
	while (in_flight)
		complete_one();
	for (struct sender *each = senders; each < senders + SENDERS; each++) {
		least = each->completed < least ? each->completed : least;
		most = each->completed > most ? each->completed : most;
		assert_ok(ibv_destroy_qp(each->qp));
		assert_ok(dca_qp_destroy(each->ring));
	}
	printf("memlock: %d QPs on %d KiB sent %u to %u each, in %u turns\n",
	       SENDERS, (int)(pool_stats().peak_bytes / KIB), least, most,
	       turns);
	ck_assert_uint_ge(least, SHARE / 2);
	ck_assert_uint_le(most, SHARE * 2ULL);
}
END_TEST

void add_memlock_tests(TCase *tests)
{
	tcase_add_test(tests, a_thousand_qps_share_8_mib_equally);
}
