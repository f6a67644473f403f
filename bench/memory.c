// SPDX-License-Identifier: BSD-2-Clause
/* Memory over time: every holder carries the same quiet spell, burst and calm. */
#include <stdio.h>
#include <stdlib.h>

#include "bench.h"
#include "chart.h"
#include "holders.h"
#include "ours.h"
#include "report.h"

#define IDLE_QPS 1000000U
#define BURST_START (5 * TICKS_PER_SECOND)
#define BURST_END (7 * TICKS_PER_SECOND)
#define SIGNAL_EVERY 16U
#define MOST_SENDS 32U
#define TICK_NS (UINT64_C(1000000000) / TICKS_PER_SECOND)
#define MIB (1024.0 * 1024.0)

_Static_assert(SIGNAL_EVERY + MOST_SENDS <= MOST_IN_FLIGHT,
	       "each has a ticket");

struct story {
	const char *name;
	uint32_t connections;
	uint32_t length; /* of each message; 0 is a log-uniform mix */
	/* The first finds the peaks, and ratios are to it. */
	const struct holder *holders[MAX_SERIES];
};

static const struct story stories[] = {
	{ "20,000 connections, 64 B",
	  20000,
	  SLOT_SIZE,
	  { &hold_nothing_more, &hold_static_rings, &hold_ucx_rings,
	    &hold_ucx_buffers, &hold_dpdk_buffers, &hold_paged, &hold_sparse,
	    &hold_leases } },
	{ "2,000 connections, 64 B to 64 KiB",
	  2000,
	  0,
	  { &hold_nothing_more, &hold_ucx_buffers, &hold_dpdk_buffers,
	    &hold_sparse, &hold_leases } },
};

struct telling {
	const struct story *story;
	const struct holder *holder;
	struct run run;
};

static uint32_t length_of(const struct telling *telling,
			  const struct sender *sender, uint32_t seq)
{
	/* Mixed well, so that the first number of each seed is as good as any. */
	uint64_t seed =
		((uint64_t)(sender - telling->run.senders) << 32 | seq) *
		UINT64_C(0x9e3779b97f4a7c15);

	seed ^= seed >> 29;
	return telling->story->length ? telling->story->length :
					random_length(&seed);
}

static void post(struct telling *telling, struct sender *sender, uint32_t count)
{
	struct run *run = &telling->run;

	for (; count; count--, sender->head++) {
		uint32_t length = length_of(telling, sender, sender->head);
		uint32_t class = class_of(length);

		run->bytes_in_flight += length;
		if (++run->out[class] > run->peaks[class])
			run->peaks[class] = run->out[class];
		if (telling->holder->start)
			sender->tickets[sender->head % MOST_IN_FLIGHT] =
				telling->holder->start(run, sender, length);
	}
}

static void retire(struct telling *telling, struct sender *sender,
		   uint32_t tail)
{
	struct run *run = &telling->run;

	for (; sender->tail < tail; sender->tail++) {
		uint32_t length = length_of(telling, sender, sender->tail);

		run->bytes_in_flight -= length;
		run->out[class_of(length)]--;
		if (telling->holder->finish)
			telling->holder->finish(
				run, sender,
				sender->tickets[sender->tail % MOST_IN_FLIGHT]);
	}
}

/*
 * Each second another 1% of the connections send, and in the burst all do. An
 * unsignaled tail is flushed after a second of silence, in every pool alike.
 */
static void send_for_a_tick(struct telling *telling, uint32_t tick,
			    uint64_t *seed)
{
	bool burst = tick >= BURST_START && tick < BURST_END;

	for (uint32_t i = 0; i < telling->run.connections; i++) {
		struct sender *sender = &telling->run.senders[i];

		if (tick - sender->last_tick > TICKS_PER_SECOND)
			retire(telling, sender, sender->head);
		retire(telling, sender,
		       sender->head - sender->head % SIGNAL_EVERY);
		if (burst || i % 100 == tick / TICKS_PER_SECOND) {
			post(telling, sender,
			     1 + random_below(seed, MOST_SENDS));
			sender->last_tick = tick;
		}
	}
}

static void record(struct telling *telling, struct series *series)
{
	const struct holder *holder = telling->holder;
	struct run *run = &telling->run;
	uint64_t seed = 1;

	/* It is written now, so that it is resident before any holder looks. */
	run->senders = allocate_lines(run->connections * sizeof(*run->senders));
	if (holder->open)
		holder->open(run);
	series->name = holder->name;
	series->colour = holder->colour;
	for (uint32_t tick = 0; tick < TICKS; tick++) {
		send_for_a_tick(telling, tick, &seed);
		series->bytes[tick] = holder->bytes(run, tick * TICK_NS);
	}
	for (uint32_t i = 0; i < run->connections; i++)
		retire(telling, &run->senders[i], run->senders[i].head);
	if (holder->close)
		holder->close(run);
	free(run->senders);
}

static void report_tick(const struct panel *panel, const char *when,
			uint32_t tick)
{
	const struct series *series = panel->series;
	char work[96];

	snprintf(work, sizeof(work), "Memory: %s, %s", panel->title, when);
	for (uint32_t i = 0; i < panel->count; i++)
		report((struct result){
			work, series[i].name, series[i].bytes[tick] / MIB,
			"MiB", series[i].bytes[tick] / series[0].bytes[tick],
			i ? series[0].name : NULL });
}

static void tell(const struct story *story, struct panel *panel)
{
	struct telling telling = {
		.story = story,
		.run.connections = story->connections,
		.run.longest = story->length ? story->length : LONGEST_MESSAGE,
	};

	panel->title = story->name;
	for (; panel->count < MAX_SERIES && story->holders[panel->count];
	     panel->count++) {
		telling.holder = story->holders[panel->count];
		record(&telling, &panel->series[panel->count]);
	}
	report_tick(panel, "1% active", BURST_START - 1);
	report_tick(panel, "100% active", BURST_END - 1);
	report_tick(panel, "1% active after the burst", TICKS - 1);
}

static void measure_idle_qps(void)
{
	struct dca_pool *pool = ours_open_pool(0, 0);
	void **qps = allocate_lines(IDLE_QPS * sizeof(*qps));
	double before = resident_bytes();

	for (uint32_t i = 0; i < IDLE_QPS; i++) {
		struct sender sender = { .qp = ours_open_qp(pool, SLOT_SIZE,
							    0) };

		hold_paged.finish(NULL, &sender,
				  hold_paged.start(NULL, &sender, SLOT_SIZE));
		qps[i] = sender.qp;
	}
	report((struct result){
		"Host memory per idle QP, of 1,000,000", "libdca",
		(resident_bytes() - before) / IDLE_QPS, "bytes", 0, NULL });
	for (uint32_t i = 0; i < IDLE_QPS; i++)
		dca_qp_destroy(qps[i]);
	ours_close_pool(pool);
	free(qps);
}

void bench_memory(const struct settings *settings)
{
	struct panel *panels =
		allocate_lines(ARRAY_SIZE(stories) * sizeof(*panels));

	for (size_t i = 0; i < ARRAY_SIZE(stories); i++)
		tell(&stories[i], &panels[i]);
	draw_chart(settings->svg_path,
		   "Pinned memory and records, 1% active but for one burst",
		   panels, ARRAY_SIZE(stories));
	free(panels);
	measure_idle_qps();
}
