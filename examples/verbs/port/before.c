// SPDX-License-Identifier: BSD-2-Clause
/* Each QP sends numbered messages to its peer. See docs/post-and-poll.md. */
#include <stdio.h>

#include "pairs.h"

enum {
	QPS = 32,
	MESSAGES = 40,
	DEPTH = 16
};

struct message {
	uint32_t to, number;
	char text[4088];
};

static struct connection {
	struct ibv_qp *real;
	struct ibv_mr *rings; /* one to send, and one to receive */
	uint32_t sent, completed, received;
} connections[QPS];
static struct ibv_cq *real_cq;
static uint32_t arrivals;

static struct ibv_sge slot(struct connection *of, uint32_t index)
{
	return (struct ibv_sge){ (uintptr_t)of->rings->addr +
					 index * sizeof(struct message),
				 sizeof(struct message), of->rings->lkey };
}

static void post_receive(struct connection *on, uint32_t index)
{
	struct ibv_sge sge = slot(on, DEPTH + index % DEPTH);
	struct ibv_recv_wr *bad, wr = { sge.addr, NULL, &sge, 1 };

	must(ibv_post_recv(on->real, &wr, &bad), "receive");
}

static void open_connections(void)
{
	struct ibv_pd *pd = open_device();

	real_cq = create_cq(pd, 2 * QPS * DEPTH);
	for (struct connection *c = connections; c < connections + QPS; c++) {
		c->real = create_qp(pd, real_cq, NULL, DEPTH, DEPTH);
		c->rings = create_region(pd, sizeof(struct message[2 * DEPTH]));
	}
	for (uint32_t i = 0; i < QPS; i += 2)
		connect_both(connections[i].real, connections[i + 1].real);
	for (uint32_t i = 0; i < QPS * DEPTH; i++)
		post_receive(&connections[i / DEPTH], i);
}

static void send_next(uint32_t from)
{
	struct connection *c = &connections[from];
	struct message message = { from ^ 1, c->sent, "hello" };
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

static void take_message(const struct message *message)
{
	if (message->number != connections[message->to].received++ ||
	    strcmp(message->text, "hello") != 0)
		errx(EXIT_FAILURE, "a wrong message");
	arrivals++;
}

static void take_completions(void)
{
	struct ibv_wc wc;

	while (must_sys(ibv_poll_cq(real_cq, 1, &wc), "poll")) {
		const struct message *message = (void *)(uintptr_t)wc.wr_id;

		must(wc.status ? EIO : 0, ibv_wc_status_str(wc.status));
		if (wc.opcode == IBV_WC_SEND) {
			connections[wc.wr_id].completed++;
			continue;
		}
		take_message(message);
		post_receive(&connections[message->to], message->number);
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
	printf("%u messages arrived in order\n", arrivals);
	return EXIT_SUCCESS;
}
