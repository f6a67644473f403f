// SPDX-License-Identifier: BSD-2-Clause
/* Each QP sends numbered messages to its peer. See docs/porting.md. */
#include <stdio.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>

#include "pairs.h"

enum {
	QPS = 32,
	MESSAGES = 40,
	DEPTH = 16,
	REAL_DEPTH = 7
};

struct message {
	uint32_t number;
	char text[4092];
};

static struct connection {
	struct ibv_qp *real;
	struct dca_verbs_qp *qp;
	uint32_t sent, completed, received;
} connections[QPS];
static struct ibv_pd *pd;
static struct ibv_cq *real_cq;
static struct dca_pool *pool;
static struct dca_verbs_srq *srq;
static struct dca_verbs_cq *cq;
static uint32_t arrivals;

static void open_connections(void)
{
	pd = open_device();
	real_cq = create_cq(pd, 2 * QPS * DEPTH);
	must(dca_verbs_pool_create(pd, NULL, &pool), "pool");
	must(dca_verbs_cq_create(pool, real_cq, NULL, &cq), "CQ");
	must(dca_verbs_srq_create(pool, NULL, &srq), "SRQ");
	for (uint32_t i = 0; i < QPS; i++) {
		struct connection *c = &connections[i];
		struct dca_verbs_qp_attr attr = { sizeof(attr), .user_data = i,
						  .depth = DEPTH };
		struct ibv_srq *shared = dca_verbs_srq_handle(srq);

		c->real = create_qp(pd, real_cq, shared, REAL_DEPTH, 0);
		must(dca_verbs_qp_create(cq, c->real, &attr, &c->qp), "QP");
	}
	for (uint32_t i = 0; i < QPS; i += 2)
		connect_both(connections[i].real, connections[i + 1].real);
}

static void close_connections(void)
{
	for (struct connection *c = connections; c < connections + QPS; c++) {
		must(dca_verbs_qp_destroy(c->qp), "QP");
		must(ibv_destroy_qp(c->real), "real QP");
	}
	must(dca_verbs_srq_destroy(srq), "SRQ");
	must(dca_verbs_cq_destroy(cq), "CQ");
	must(dca_pool_destroy(pool), "pool");
	must(ibv_destroy_cq(real_cq), "real CQ");
	must(ibv_dealloc_pd(pd), "PD");
}

static void send_next(uint32_t from)
{
	struct connection *c = &connections[from];
	struct message message = { c->sent, "hello" };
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

	while (must_sys(dca_verbs_poll_cq(cq, 1, &wc), "poll")) {
		struct dca_lease lease;
		uint64_t index;

		must(wc.status ? EIO : 0, ibv_wc_status_str(wc.status));
		if (wc.opcode == IBV_WC_SEND) {
			connections[wc.wr_id].completed++;
			continue;
		}
		must(dca_verbs_cq_find_qp(cq, wc.qp_num, &index), "connection");
		must(dca_lease_find(pool, wc.wr_id, &lease), "find");
		take_message(&connections[index], lease.addr);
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
	}
	close_connections();
	printf("%u messages arrived in order\n", arrivals);
	return EXIT_SUCCESS;
}
