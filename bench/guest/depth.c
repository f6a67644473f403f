// SPDX-License-Identifier: BSD-2-Clause
/*
 * What a shallow real queue costs: one connection streams RDMA writes through
 * libdca, and through plain verbs with a deep queue and a registered ring. Both
 * copy each message, post it by itself, and ask for one completion in 16.
 */
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>

#include "../../examples/verbs/port/pairs.h"

#define DEPTH 512U
#define ASK_EVERY 16U
#define MESSAGES 1024U
#define LONGEST 4096U
#define MOST_ROUNDS 1001

/* The first is the plain one. */
static const uint32_t real_depths[] = { DEPTH, 1, 3, 7, 15, 63, DEPTH };
#define STREAMS (sizeof(real_depths) / sizeof(*real_depths))

static struct stream {
	struct ibv_qp *real;
	struct dca_verbs_cq *cq; /* these two are NULL for plain verbs */
	struct dca_verbs_qp *qp;
	double ratios[MOST_ROUNDS];
} streams[STREAMS];

static struct ibv_mr *ring, *target;
static uint8_t message[LONGEST];

static void open_stream(struct stream *stream, struct ibv_pd *pd,
			struct dca_pool *pool, uint32_t real_depth)
{
	const struct dca_verbs_qp_attr attr = { .struct_size = sizeof(attr),
						.depth = DEPTH };
	struct ibv_cq *cq = create_cq(pd, 4 * DEPTH);

	stream->real = create_qp(pd, cq, NULL, real_depth, 1);
	connect_both(stream->real, create_qp(pd, cq, NULL, 1, 1));
	if (!pool)
		return;
	must(dca_verbs_cq_create(pool, cq, NULL, &stream->cq), "CQ");
	must(dca_verbs_qp_create(stream->cq, stream->real, &attr, &stream->qp),
	     "QP");
}

static void post(struct stream *stream, uint32_t number, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)message, length, ring->lkey };
	struct ibv_send_wr *refused;
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = (number + 1) % ASK_EVERY ? 0 : IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)target->addr, target->rkey },
	};

	if (stream->qp) {
		wr.send_flags |= IBV_SEND_INLINE;
		must(dca_verbs_post_send(stream->qp, &wr, &refused), "post");
		return;
	}
	sge.addr = (uintptr_t)memcpy((uint8_t *)ring->addr +
					     (size_t)(number % DEPTH) * length,
				     message, length);
	must(ibv_post_send(stream->real, &wr, &refused), "post");
}

static double seconds_to_send(struct stream *stream, uint32_t length)
{
	struct timespec start, end;
	struct ibv_wc batch[32];

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (uint32_t posted = 0, done = 0; done < MESSAGES;) {
		int count;

		while (posted < MESSAGES && posted - done < DEPTH)
			post(stream, posted++, length);
		count = stream->cq ?
				dca_verbs_poll_cq(stream->cq, 32, batch) :
				ibv_poll_cq(stream->real->send_cq, 32, batch);
		must(count < 0 ? count : 0, "poll");
		for (int i = 0; i < count; i++, done += ASK_EVERY)
			must(batch[i].status ? EIO : 0, "a write");
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	return (double)(end.tv_sec - start.tv_sec) +
	       (double)(end.tv_nsec - start.tv_nsec) / 1e9;
}

static int ascending(const void *left, const void *right)
{
	const double *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

/* Each round starts at another stream, and round -1 only warms up. */
static void race(uint32_t length, int rounds)
{
	for (int round = -1; round < rounds; round++) {
		double seconds[STREAMS];

		for (size_t turn = 0; turn < STREAMS; turn++) {
			size_t i = (turn + (size_t)(round + 1)) % STREAMS;

			seconds[i] = seconds_to_send(&streams[i], length);
		}
		for (size_t i = 1; round >= 0 && i < STREAMS; i++)
			streams[i].ratios[round] = seconds[0] / seconds[i];
	}
	for (size_t i = 1; i < STREAMS; i++) {
		double *ratios = streams[i].ratios;

		qsort(ratios, (size_t)rounds, sizeof(*ratios), ascending);
		printf("%5u B, real queue of %3u: %.2f (%.2f to %.2f)\n",
		       length, real_depths[i], ratios[rounds / 2],
		       ratios[rounds / 4], ratios[rounds * 3 / 4]);
	}
}

int main(int argc, char **argv)
{
	long rounds = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	struct dca_backend *backend;
	struct dca_pool *pool;
	struct ibv_pd *pd;

	if (rounds < 1 || rounds > MOST_ROUNDS)
		errx(2, "give a number of rounds from 1 to %d", MOST_ROUNDS);
	pd = open_device();
	ring = create_region(pd, (size_t)DEPTH * LONGEST);
	target = create_region(pd, LONGEST);
	must(dca_verbs_backend_create(pd, NULL, &backend), "backend");
	must(dca_pool_create(backend, NULL, &pool), "pool");
	for (size_t i = 0; i < STREAMS; i++)
		open_stream(&streams[i], pd, i ? pool : NULL, real_depths[i]);

	printf("Throughput over that of a plain queue of %u, on emulated Soft-RoCE; higher is better.\n"
	       "Median and quartiles of %ld rounds.\n",
	       DEPTH, rounds);
	race(64, (int)rounds);
	race(LONGEST, (int)rounds);
	return EXIT_SUCCESS;
}
