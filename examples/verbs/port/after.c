// SPDX-License-Identifier: BSD-2-Clause
/* Each QP sends numbered messages to its peer. See docs/post-and-poll.md. */
#include <stdio.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>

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
	struct dca_verbs_qp *qp;
	uint32_t sent, completed, received;
} connections[QPS];
static struct ibv_cq *real_cq;
static struct dca_pool *pool;
static struct dca_verbs_cq *cq;
static uint32_t arrivals;

static void open_connections(void)
{
	struct ibv_pd *pd = open_device();
	struct dca_verbs_qp_attr attr = { sizeof(attr), .depth = DEPTH };
	struct dca_backend *backend;
	struct dca_verbs_srq *srq;

	real_cq = create_cq(pd, 2 * QPS * DEPTH);
	must(dca_verbs_backend_create(pd, NULL, &backend), "backend");
	must(dca_pool_create(backend, NULL, &pool), "pool");
	must(dca_verbs_cq_create(pool, real_cq, NULL, &cq), "CQ");
	must(dca_verbs_srq_create(pool, NULL, &srq), "SRQ");
	for (struct connection *c = connections; c < connections + QPS; c++) {
		struct ibv_srq *shared = dca_verbs_srq_handle(srq);

		c->real = create_qp(pd, real_cq, shared, 7, 0);
		must(dca_verbs_qp_create(cq, c->real, &attr, &c->qp), "QP");
	}
	for (uint32_t i = 0; i < QPS; i += 2)
		connect_both(connections[i].real, connections[i + 1].real);
}

static void send_next(uint32_t from)
{
	struct connection *c = &connections[from];
	struct message message = { from ^ 1, c->sent, "hello" };
	struct ibv_sge sge = { (uintptr_t)&message, sizeof(message), 0 };
	struct ibv_send_wr *bad, wr = { .wr_id = from,
					.sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_SIGNALED };

	wr.send_flags |= IBV_SEND_INLINE;
	must(dca_verbs_post_send(c->qp, &wr, &bad), "send");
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

	while (must_sys(dca_verbs_poll_cq(cq, 1, &wc), "poll")) {
		struct dca_lease lease;

		must(wc.status ? EIO : 0, ibv_wc_status_str(wc.status));
		if (wc.opcode == IBV_WC_SEND) {
			connections[wc.wr_id].completed++;
			continue;
		}
		must(dca_lease_find(pool, wc.wr_id, &lease), "find");
		take_message(lease.addr);
		must(dca_lease_put(pool, lease.id), "put");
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
		must(dca_pool_dispatch(pool, 0, NULL), "dispatch");
	}
	printf("%u messages arrived in order\n", arrivals);
	return EXIT_SUCCESS;
}
