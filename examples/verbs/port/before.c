// SPDX-License-Identifier: BSD-2-Clause
/* Each QP sends numbered messages to its peer. See docs/porting.md. */
#include <stdio.h>

#include "pairs.h"

enum {
	QPS = 32,
	MESSAGES = 40,
	DEPTH = 16
};

struct message {
	uint32_t number;
	char text[4092];
};

static struct connection {
	struct ibv_qp *real;
	struct ibv_mr *rings; /* one to send, and one to receive */
	uint32_t sent, completed, received;
} connections[QPS];
static struct ibv_pd *pd;
static struct ibv_cq *real_cq;
static uint32_t arrivals;

static struct ibv_sge slot(struct connection *of, uint32_t index)
{
	return (struct ibv_sge){ (uintptr_t)of->rings->addr +
					 index * sizeof(struct message),
				 sizeof(struct message), of->rings->lkey };
}

static void post_receive(uint64_t id)
{
	struct ibv_sge sge = slot(&connections[id / DEPTH], DEPTH + id % DEPTH);
	struct ibv_recv_wr *bad, wr = { id, NULL, &sge, 1 };

	must(ibv_post_recv(connections[id / DEPTH].real, &wr, &bad), "receive");
}

static void open_connections(void)
{
	pd = open_device();
	real_cq = create_cq(pd, 2 * QPS * DEPTH);
	for (uint32_t i = 0; i < QPS; i++) {
		struct connection *c = &connections[i];

		c->real = create_qp(pd, real_cq, NULL, DEPTH, DEPTH);
		c->rings = create_region(pd, sizeof(struct message[2 * DEPTH]));
	}
	for (uint32_t i = 0; i < QPS; i += 2)
		connect_both(connections[i].real, connections[i + 1].real);
	for (uint32_t id = 0; id < QPS * DEPTH; id++)
		post_receive(id);
}

static void close_connections(void)
{
	for (struct connection *c = connections; c < connections + QPS; c++) {
		void *bytes = c->rings->addr;

		must(ibv_destroy_qp(c->real), "real QP");
		must(ibv_dereg_mr(c->rings), "rings");
		free(bytes);
	}
	must(ibv_destroy_cq(real_cq), "real CQ");
	must(ibv_dealloc_pd(pd), "PD");
}

static void send_next(uint32_t from)
{
	struct connection *c = &connections[from];
	struct message message = { c->sent, "hello" };
	struct ibv_sge sge = slot(c, c->sent % DEPTH);
	struct ibv_send_wr *bad, wr = { .wr_id = from,
					.sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_SIGNALED };

	memcpy((void *)(uintptr_t)sge.addr, &message, sizeof(message));
	must(ibv_post_send(c->real, &wr, &bad), "send");
	c->sent++;
}

static void take_message(struct connection *on, const struct message *message)
{
	if (message->number != on->received++ ||
	    strcmp(message->text, "hello") != 0)
		errx(EXIT_FAILURE, "a wrong message");
	arrivals++;
}

static void take_completions(void)
{
	struct ibv_wc wc;

	while (must_sys(ibv_poll_cq(real_cq, 1, &wc), "poll")) {
		struct connection *c = &connections[wc.wr_id / DEPTH];
		const struct message *rings = c->rings->addr;

		must(wc.status ? EIO : 0, ibv_wc_status_str(wc.status));
		if (wc.opcode == IBV_WC_SEND) {
			connections[wc.wr_id].completed++;
			continue;
		}
		take_message(c, &rings[DEPTH + wc.wr_id % DEPTH]);
		post_receive(wc.wr_id);
	}
}

int main(void)
{
	open_connections();
	while (arrivals < QPS * MESSAGES) {
		for (uint32_t i = 0; i < QPS; i++) {
			const struct connection *c = &connections[i];

			if (c->sent < MESSAGES &&
			    c->sent - c->completed < DEPTH)
				send_next(i);
		}
		take_completions();
	}
	close_connections();
	printf("%u messages arrived in order\n", arrivals);
	return EXIT_SUCCESS;
}
