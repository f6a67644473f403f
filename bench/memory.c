// SPDX-License-Identifier: BSD-2-Clause
/*
 * Memory over time: what a pool has taken, plus its records. Nothing writes to
 * the rings, so the growth of the resident set is libdca's records alone.
 */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench.h"
#include "chart.h"
#include "ours.h"
#include "peers.h"
#include "report.h"

#define CONNECTIONS 20000U
#define IDLE_QPS 1000000U
#define BURST_START (5 * TICKS_PER_SECOND)
#define BURST_END (7 * TICKS_PER_SECOND)
#define SIGNAL_EVERY 16U
#define MOST_SENDS 32U
#define TICK_NS (UINT64_C(1000000000) / TICKS_PER_SECOND)
#define MIB (1024.0 * 1024.0)

static double resident_bytes(void)
{
	char line[128], *resident;
	FILE *statm;

	malloc_trim(0);
	statm = fopen("/proc/self/statm", "r");
	require(statm && fgets(line, sizeof(line), statm), "reading statm");
	fclose(statm);
	(void)strtod(line, &resident);
	return strtod(resident, NULL) * (double)sysconf(_SC_PAGESIZE);
}

/* What one connection has sent. A ring is held while head is not tail. */
struct sender {
	union {
		struct dca_qp *qp;
		void *ring;
	};
	uint32_t head, tail;
	uint32_t last_tick;
};

struct run {
	struct dca_pool *ours; /* or else the peer */
	void *peer;
	struct sender *senders;
};

static void post(struct run *run, struct sender *sender, uint32_t count)
{
	struct dca_slot slots[MOST_SENDS];

	if (run->ours)
		require(!dca_qp_claim(sender->qp, DCA_RING_SEND, count, slots),
			"dca_qp_claim");
	else if (sender->head == sender->tail)
		sender->ring = ucx_get(run->peer);
	sender->head += count;
}

static void retire(struct run *run, struct sender *sender, uint32_t tail)
{
	if ((int32_t)(tail - sender->tail) <= 0)
		return;
	sender->tail = tail;
	if (run->ours)
		require(!dca_qp_complete(sender->qp, DCA_RING_SEND, tail - 1),
			"dca_qp_complete");
	else if (tail == sender->head)
		ucx_put(run->peer, sender->ring);
}

/*
 * Each second another 1% of the connections send, and in the burst all do. An
 * unsignaled tail is flushed after a second of silence, in every pool alike.
 */
static void send_for_a_tick(struct run *run, uint32_t tick, uint64_t *seed)
{
	bool burst = tick >= BURST_START && tick < BURST_END;

	for (uint32_t i = 0; i < CONNECTIONS; i++) {
		struct sender *sender = &run->senders[i];

		if (tick - sender->last_tick > TICKS_PER_SECOND)
			retire(run, sender, sender->head);
		retire(run, sender, sender->head - sender->head % SIGNAL_EVERY);
		if (burst || i % 100 == tick / TICKS_PER_SECOND) {
			post(run, sender, 1 + random_below(seed, MOST_SENDS));
			sender->last_tick = tick;
		}
	}
}

enum kind {
	PEER_POOL,
	PAGED,
	SPARSE
};

static void record(enum kind kind, struct series *series)
{
	struct run run = { .senders = allocate(CONNECTIONS,
					       sizeof(*run.senders)) };
	uint64_t seed = 1;
	double before;

	for (uint32_t i = 0; i < CONNECTIONS; i++)
		run.senders[i].last_tick = TICKS;
	before = resident_bytes();
	if (kind == PEER_POOL)
		run.peer = ucx_open_rings();
	else
		run.ours = ours_open_pool(0, 0);
	for (uint32_t i = 0; run.ours && i < CONNECTIONS; i++)
		run.senders[i].qp =
			ours_open_qp(run.ours, SLOT_SIZE,
				     kind == SPARSE ? DCA_QP_SPARSE : 0);

	for (uint32_t tick = 0; tick < TICKS; tick++) {
		send_for_a_tick(&run, tick, &seed);
		if (!run.ours) {
			series->bytes[tick] = (double)ucx_bytes(run.peer);
			continue;
		}
		dca_pool_maintain(run.ours, tick * TICK_NS, NULL);
		series->bytes[tick] =
			(double)ours_stats(run.ours).registered_bytes +
			resident_bytes() - before;
	}

	for (uint32_t i = 0; i < CONNECTIONS; i++) {
		retire(&run, &run.senders[i], run.senders[i].head);
		if (run.ours)
			dca_qp_destroy(run.senders[i].qp);
	}
	if (run.ours)
		ours_close_pool(run.ours);
	else
		ucx_close(run.peer);
	free(run.senders);
}

static void report_tick(const char *work, const struct series *series,
			uint32_t count, uint32_t tick)
{
	for (uint32_t i = 0; i < count; i++)
		report((struct result){
			work, series[i].name, series[i].bytes[tick] / MIB,
			"MiB", series[i].bytes[tick] / series[0].bytes[tick],
			i ? series[0].name : NULL });
}

static void measure_idle_qps(void)
{
	struct dca_pool *pool = ours_open_pool(0, 0);
	struct sender *senders = allocate(IDLE_QPS, sizeof(*senders));
	struct run run = { .ours = pool };
	double before;

	for (uint32_t i = 0; i < IDLE_QPS; i++)
		senders[i].last_tick = TICKS;
	before = resident_bytes();
	for (uint32_t i = 0; i < IDLE_QPS; i++) {
		senders[i].qp = ours_open_qp(pool, SLOT_SIZE, 0);
		post(&run, &senders[i], 1);
		retire(&run, &senders[i], 1);
	}
	report((struct result){
		"Host memory per idle QP, of 1,000,000", "libdca",
		(resident_bytes() - before) / IDLE_QPS, "bytes", 0, NULL });
	for (uint32_t i = 0; i < IDLE_QPS; i++)
		dca_qp_destroy(senders[i].qp);
	ours_close_pool(pool);
	free(senders);
}

void bench_memory(const struct settings *settings)
{
	static struct series series[] = {
		{ .name = "static rings", .colour = "#777" },
		{ .name = "ucs_mpool", .colour = "#c0570b" },
		{ .name = "libdca", .colour = "#1565c0" },
		{ .name = "libdca, sparse", .colour = "#1b7f4b" },
	};
	uint32_t count = ARRAY_SIZE(series);

	for (uint32_t tick = 0; tick < TICKS; tick++)
		series[0].bytes[tick] = (double)CONNECTIONS * RING_SIZE;
	for (enum kind kind = PEER_POOL; kind <= SPARSE; kind++)
		record(kind, &series[1 + kind]);

	report_tick("Memory, 1% active", series, count, BURST_START - 1);
	report_tick("Memory, 100% active", series, count, BURST_END - 1);
	report_tick("Memory, 1% active after the burst", series, count,
		    TICKS - 1);
	draw_chart(
		settings->svg_path,
		"Pinned memory and records: 20,000 connections, 1% active but for one burst",
		series, count);
	measure_idle_qps();
}
