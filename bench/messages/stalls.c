// SPDX-License-Identifier: BSD-2-Clause
/*
 * A server with libdca's defaults has 1,000 connections on one CQ. It sends to
 * 900 of them. The other 100 are idle in one server; in another their peers
 * have stalled, and it has posted to them all that was taken.
 */
#include <stdio.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>

#include "../../examples/verbs/port/pairs.h"
#include "../report.h"
#include "device.h"
#include "stalls.h"
#include "workload.h"

#define CONNECTIONS 1000U
#define STALLED 100U
#define HEALTHY (CONNECTIONS - STALLED)
#define SERVER_CQ_SIZE 1024
#define QUEUE_DEPTH 128
#define MESSAGE_SIZE 64
#define SWEEPS_PER_TURN 64U
/* The device answers at once, so nothing comes after this many in vain. */
#define MOST_EMPTY_POLLS 100000U

struct server {
	struct dca_backend *backend;
	struct dca_pool *pool;
	struct dca_verbs_cq *cq;
	struct dca_verbs_qp *qps[CONNECTIONS];
	struct ibv_qp *real[CONNECTIONS], *peers[CONNECTIONS];
	struct ibv_cq *real_cq, *peers_cq;
	struct ibv_srq *peers_srq;
	struct ibv_mr *inbox;
	uint64_t sent, arrived;
};

static void post_inbox(const struct server *server)
{
	struct ibv_sge sge = { (uintptr_t)server->inbox->addr, MESSAGE_SIZE,
			       server->inbox->lkey };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	must(ibv_post_srq_recv(server->peers_srq, &wr, &bad), "a receive");
}

static int send_to(const struct server *server, uint32_t connection)
{
	static const uint8_t text[MESSAGE_SIZE];
	struct ibv_sge sge = { .addr = (uintptr_t)text,
			       .length = sizeof(text) };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_INLINE };
	const int ret = dca_verbs_post_send(server->qps[connection], &wr, NULL);

	require(!ret || ret == -ENOSPC || ret == -EAGAIN, "a post");
	return ret;
}

static struct server *open_server(struct ibv_pd *pd, bool has_stalled_peers)
{
	struct server *server = allocate(1, sizeof(*server));
	struct ibv_srq_init_attr shared = { .attr = { CONNECTIONS, 1, 0 } };

	server->real_cq = create_cq(pd, SERVER_CQ_SIZE);
	server->peers_cq = create_cq(pd, CONNECTIONS);
	server->peers_srq = must_get(ibv_create_srq(pd, &shared), "SRQ");
	server->inbox = create_region(pd, BUFFER_SIZE);
	must(dca_verbs_backend_create(pd, NULL, &server->backend), "backend");
	must(dca_pool_create(server->backend, NULL, &server->pool), "pool");
	must(dca_verbs_cq_create(server->pool, server->real_cq, NULL,
				 &server->cq),
	     "CQ");
	for (uint32_t i = 0; i < CONNECTIONS; i++) {
		server->real[i] =
			create_qp(pd, server->real_cq, NULL, QUEUE_DEPTH, 0);
		server->peers[i] = create_qp(pd, server->peers_cq,
					     server->peers_srq, 1, 0);
		connect_both(server->real[i], server->peers[i]);
		must(dca_verbs_qp_create(server->cq, server->real[i], NULL,
					 &server->qps[i]),
		     "QP");
		post_inbox(server);
	}
	for (uint32_t i = HEALTHY; has_stalled_peers && i < CONNECTIONS; i++) {
		device_stall(server->real[i]);
		while (!send_to(server, i))
			;
	}
	return server;
}

static void close_server(struct server *server)
{
	for (uint32_t i = 0; i < CONNECTIONS; i++) {
		must(dca_verbs_qp_destroy(server->qps[i]), "QP");
		must(ibv_destroy_qp(server->real[i]), "real QP");
		must(ibv_destroy_qp(server->peers[i]), "peer");
	}
	must(dca_verbs_cq_destroy(server->cq), "CQ");
	must(dca_pool_destroy(server->pool), "pool");
	must(dca_backend_destroy(server->backend), "backend");
	must(ibv_destroy_srq(server->peers_srq), "SRQ");
	must(ibv_destroy_cq(server->peers_cq), "the peers' CQ");
	must(ibv_destroy_cq(server->real_cq), "real CQ");
	free_region(server->inbox);
	free(server);
}

/* Says whether a message arrived. */
static bool poll_both(struct server *server)
{
	struct ibv_wc batch[POLL_BATCH];
	int count;

	require(!dca_verbs_poll_cq(server->cq, POLL_BATCH, batch), "a poll");
	count = ibv_poll_cq(server->peers_cq, POLL_BATCH, batch);
	for (int i = 0; i < count; i++)
		post_inbox(server);
	server->arrived += (uint64_t)count;
	return count;
}

/* One message to each healthy peer. False if they did not all arrive. */
static bool sweep(struct server *server)
{
	const uint64_t goal = server->sent + HEALTHY;
	uint32_t next = 0, empty_polls = 0;

	while (server->arrived != goal && empty_polls < MOST_EMPTY_POLLS) {
		for (; next < HEALTHY && !send_to(server, next); next++)
			server->sent++;
		empty_polls = poll_both(server) ? 0 : empty_polls + 1;
	}
	return server->arrived == goal;
}

/* In millions of messages a second; 0 if the healthy connections are stuck. */
static double measure_rate(struct server *server)
{
	const uint64_t start_ns = clock_ns();

	if (server->arrived != server->sent)
		return 0;
	for (uint32_t i = 0; i < SWEEPS_PER_TURN; i++) {
		if (!sweep(server))
			return 0;
	}
	return 1e3 * SWEEPS_PER_TURN * HEALTHY /
	       (double)(clock_ns() - start_ns);
}

static void compare(struct ibv_pd *pd, uint32_t rounds, const char *work)
{
	struct server *calm = open_server(pd, false);
	struct server *troubled = open_server(pd, true);
	double *figures = allocate(3 * (size_t)rounds, sizeof(double));
	double *without = figures, *with = without + rounds;
	double *ratios = with + rounds;

	for (uint32_t i = 0; i < rounds; i++) {
		without[i] = measure_rate(calm);
		require(without[i] > 0, "sending to healthy peers");
		with[i] = measure_rate(troubled);
		ratios[i] = with[i] / without[i];
	}
	report_samples((struct result){ work, "none stalled", .unit = "M/s" },
		       without, NULL, rounds);
	report_samples((struct result){ work, "100 stalled", .unit = "M/s",
					.over = "none stalled" },
		       with, ratios, rounds);
	free(figures);
	close_server(troubled);
	close_server(calm);
}

void bench_stalls(struct ibv_pd *pd, uint32_t rounds)
{
	device_settings.resizes_cqs = true;
	compare(pd, rounds, "Rate to 900 healthy peers; the CQ can be resized");
	device_settings.resizes_cqs = false;
	compare(pd, rounds, "Rate to 900 healthy peers; it cannot");
}
