// SPDX-License-Identifier: BSD-2-Clause
/*
 * Many QPs each send a chain through a pool that has room for few of them. One
 * that is refused waits for DCA_EVENT_TURN, and tokens in wr_id retire the slots.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <libdca/dca.h>
#include <libdca/mock.h>

#include "must.h"

enum {
	QPS = 10000,
	DEPTH = 64,
	SLOT_SIZE = 1024,
	CHAIN = 4,
	POLL_BATCH = 16
};

static struct connection {
	struct dca_mock_qp *mock_qp; /* A real program has an ibv_qp here. */
	struct dca_qp *qp;
} connections[QPS];

static void send_or_wait(const struct connection *connection)
{
	struct dca_qp *qp = connection->qp;
	struct dca_slot slots[CHAIN];
	int ret = dca_qp_claim(qp, DCA_RING_SEND, CHAIN, slots);

	if (ret == -EAGAIN) {
		MUST(dca_qp_wait(qp));
		return;
	}
	must_succeed(ret, "dca_qp_claim");

	/* The last send's completion retires the whole chain. */
	for (int i = 0; i < CHAIN; i++) {
		memset(slots[i].addr, i, SLOT_SIZE);
		MUST(dca_mock_qp_post(
			connection->mock_qp, DCA_RING_SEND, &slots[i],
			SLOT_SIZE,
			dca_qp_token(qp, DCA_RING_SEND, slots[i].seq),
			i == CHAIN - 1 ? DCA_MOCK_POST_SIGNALED : 0));
	}
}

/*
 * Returns how many chains finished. A program that sleeps would first poll() its
 * completion channel and dca_pool_fd(), as verbs/echo does.
 */
static int make_progress(struct dca_backend *backend, struct dca_pool *pool)
{
	struct dca_mock_completion done[POLL_BATCH];
	int count = MUST(dca_mock_poll(backend, POLL_BATCH, done));
	struct dca_event event;

	for (int i = 0; i < count; i++) {
		MUST(done[i].status);
		MUST(dca_pool_complete(pool, done[i].wr_id, NULL));
	}
	while (MUST(dca_pool_dispatch(pool, 1, &event))) {
		if (event.kind == DCA_EVENT_TURN)
			send_or_wait(&connections[event.user_data]);
	}
	return count;
}

int main(void)
{
	const struct dca_pool_attr pool_attr = {
		.struct_size = sizeof(pool_attr),
		.unit_size = 1 << 20,
		.max_size = 4 << 20,
	};
	struct dca_qp_attr qp_attr = {
		.struct_size = sizeof(qp_attr),
		.send = { .depth = DEPTH, .slot_size = SLOT_SIZE },
	};
	struct dca_mock_stats seen = { .struct_size = sizeof(seen) };
	struct dca_backend *backend;
	struct dca_pool *pool;

	MUST(dca_mock_backend_create(NULL, &backend));
	MUST(dca_pool_create(backend, &pool_attr, &pool));
	for (size_t i = 0; i < QPS; i++) {
		qp_attr.user_data = i;
		MUST(dca_mock_qp_create(pool, &qp_attr, &connections[i].mock_qp,
					&connections[i].qp));
		send_or_wait(&connections[i]);
	}
	for (int finished = 0; finished < QPS;)
		finished += make_progress(backend, pool);

	MUST(dca_mock_query(backend, &seen));
	printf("%d QPs sent %" PRIu64 " KiB through %" PRIu64
	       " KiB of pinned memory; their own rings would pin %d KiB\n",
	       QPS, seen.delivered_bytes / 1024, seen.peak_bytes / 1024,
	       QPS * DEPTH * SLOT_SIZE / 1024);
	if (seen.delivered_bytes != (uint64_t)QPS * CHAIN * SLOT_SIZE)
		errx(EXIT_FAILURE, "some bytes never arrived");

	for (size_t i = 0; i < QPS; i++)
		MUST(dca_mock_qp_destroy(connections[i].mock_qp));
	MUST(dca_pool_destroy(pool));
	MUST(dca_backend_destroy(backend));
	return EXIT_SUCCESS;
}
