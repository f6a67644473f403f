// SPDX-License-Identifier: BSD-2-Clause
/* Plain verbs: each QP has rings that just hold a burst, one each way. */
#include "../../examples/verbs/port/pairs.h"
#include "footprint.h"

#define SLOTS LONGEST_BURST

static struct ibv_cq *cq;
static struct endpoint {
	struct ibv_qp *qp;
	struct ibv_mr *rings;
	uint32_t sent, completed;
} * endpoints;

static struct ibv_sge slot_of(const struct endpoint *endpoint, uint32_t slot)
{
	return (struct ibv_sge){ (uintptr_t)endpoint->rings->addr +
					 (uintptr_t)slot * MESSAGE_SIZE,
				 MESSAGE_SIZE, endpoint->rings->lkey };
}

static void post_receive(uint64_t id)
{
	struct ibv_sge sge =
		slot_of(&endpoints[id / SLOTS], SLOTS + id % SLOTS);
	struct ibv_recv_wr wr = { id, NULL, &sge, 1 }, *refused;

	must(ibv_post_recv(endpoints[id / SLOTS].qp, &wr, &refused), "receive");
}

void open_endpoints(uint32_t count)
{
	struct ibv_pd *pd = open_device();

	cq = create_cq(pd, 2 * (int)count + 4096);
	endpoints = must_get(calloc(count, sizeof(*endpoints)), "calloc");
	for (uint32_t i = 0; i < count; i++) {
		endpoints[i].qp = create_qp(pd, cq, NULL, SLOTS, SLOTS);
		endpoints[i].rings =
			create_region(pd, (size_t)2 * SLOTS * MESSAGE_SIZE);
		if (i % 2)
			connect_both(endpoints[i - 1].qp, endpoints[i].qp);
	}
	for (uint64_t id = 0; id < (uint64_t)count * SLOTS; id++)
		post_receive(id);
}

uint32_t try_send(uint32_t endpoint, const void *bytes, uint32_t length)
{
	struct endpoint *from = &endpoints[endpoint];
	struct ibv_sge sge = slot_of(from, from->sent % SLOTS);
	struct ibv_send_wr *refused, wr = { .wr_id = endpoint,
					    .sg_list = &sge,
					    .num_sge = 1,
					    .opcode = IBV_WR_SEND,
					    .send_flags = IBV_SEND_SIGNALED };

	if (from->sent - from->completed == SLOTS)
		return 0;
	from->sent++;
	sge.length = length;
	memcpy((void *)(uintptr_t)sge.addr, bytes, length);
	must(ibv_post_send(from->qp, &wr, &refused), "send");
	return length;
}

uint64_t progress(void)
{
	uint64_t received = 0;
	struct ibv_wc wc;

	while (must_sys(ibv_poll_cq(cq, 1, &wc), "poll")) {
		must(wc.status ? EIO : 0, ibv_wc_status_str(wc.status));
		if (wc.opcode == IBV_WC_RECV) {
			received += wc.byte_len;
			post_receive(wc.wr_id);
		} else {
			endpoints[wc.wr_id].completed++;
		}
	}
	return received;
}
