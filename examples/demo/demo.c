// SPDX-License-Identifier: BSD-2-Clause
/* Draws pinned memory over time as traffic on the mock rises and falls. */
#include <inttypes.h>
#include <stdio.h>

#include <libdca/dca.h>
#include <libdca/mock.h>

#include "../must.h"
#include "options.h"

#define STEP_NS 500000000ULL
#define BAR_WIDTH 17
#define MAX_CHAIN 3
#define POLL_BATCH 64

struct connection {
	struct dca_mock_qp *mock_qp;
	struct dca_qp *qp;
	uint32_t next_seq; /* What the peer expects. */
};

/* One pool on its own device, and one column of the chart. */
struct run {
	const char *name;
	const struct options *options;
	struct dca_backend *backend;
	struct dca_pool *pool;
	struct connection *connections;
	uint32_t next_sender;
	uint64_t sent;
	uint64_t checked;
};

/* Both ends derive a message from its QP and seq alone. */
static uint64_t message_seed(uint64_t index, uint32_t seq)
{
	return ((index << 32 | seq) + 1) * 0x9e3779b97f4a7c15ULL;
}

static uint32_t message_length(const struct run *run, uint64_t seed)
{
	return (uint32_t)(seed >> 32) % run->options->slot_size + 1;
}

static uint8_t message_byte(uint64_t seed, uint32_t offset)
{
	return (uint8_t)((seed + offset * (seed | 1)) >> 56);
}

static void check_message(void *context, const struct dca_mock_completion *from,
			  const void *data)
{
	struct run *run = context;
	uint32_t seq = run->connections[from->user_data].next_seq++;
	uint64_t seed = message_seed(from->user_data, seq);
	bool intact = from->length == message_length(run, seed);
	const uint8_t *bytes = data;

	for (uint32_t i = 0; intact && i < from->length; i++)
		intact = bytes[i] == message_byte(seed, i);
	if (!intact)
		errx(EXIT_FAILURE, "message %u of QP %" PRIu64 " is corrupt",
		     seq, from->user_data);
	run->checked++;
}

static void send_message(struct run *run, uint32_t index, bool signaled)
{
	const struct connection *connection = &run->connections[index];
	struct dca_qp *qp = connection->qp;
	uint64_t seed =
		message_seed(index, dca_qp_last_seq(qp, DCA_RING_SEND) + 1);
	uint32_t length = message_length(run, seed);
	struct dca_slot slot;
	uint8_t *bytes;

	MUST(dca_qp_claim_bytes(qp, DCA_RING_SEND, length, &slot));
	bytes = slot.addr;
	for (uint32_t i = 0; i < length; i++)
		bytes[i] = message_byte(seed, i);
	MUST(dca_mock_qp_post(connection->mock_qp, DCA_RING_SEND, &slot, length,
			      dca_qp_token(qp, DCA_RING_SEND, slot.seq),
			      signaled ? DCA_MOCK_POST_SIGNALED : 0));
	run->sent++;
}

static struct dca_mock_stats device_stats(const struct run *run)
{
	struct dca_mock_stats stats = { .struct_size = sizeof(stats) };

	MUST(dca_mock_query(run->backend, &stats));
	if (stats.faults)
		errx(EXIT_FAILURE, "device fault: %s", stats.last_fault);
	return stats;
}

/* Returns the bytes pinned while this step's messages are in flight. */
static uint64_t run_step(struct run *run, uint32_t senders, uint64_t now_ns)
{
	struct dca_mock_completion done[POLL_BATCH];
	uint64_t pinned;
	int count;

	while (senders--) {
		uint32_t index = run->next_sender;
		uint32_t chain = index % MAX_CHAIN % run->options->depth + 1;

		while (chain--)
			send_message(run, index, !chain);
		run->next_sender = (index + 1) % run->options->qps;
	}
	/* Time is simulated here. A real loop calls dca_pool_dispatch(). */
	MUST(dca_pool_maintain(run->pool, now_ns, NULL));
	pinned = device_stats(run).pinned_bytes;

	while ((count = MUST(dca_mock_poll(run->backend, POLL_BATCH, done))))
		for (int i = 0; i < count; i++)
			MUST(dca_pool_complete(run->pool, done[i].wr_id, NULL));
	return pinned;
}

/* Returns the bytes in one QP's buffer. */
static uint64_t start_run(struct run *run, const struct options *options,
			  uint32_t qp_flags)
{
	const struct dca_mock_attr mock_attr = {
		.struct_size = sizeof(mock_attr),
		.receive = check_message,
		.context = run,
	};
	const struct dca_pool_attr pool_attr = {
		.struct_size = sizeof(pool_attr),
		.unit_size = options->unit_size,
		.flags = DCA_POOL_SINGLE_THREADED,
	};
	struct dca_qp_attr qp_attr = {
		.struct_size = sizeof(qp_attr),
		.send = { options->depth, options->slot_size },
		.flags = qp_flags,
	};
	struct dca_qp_info info = { .struct_size = sizeof(info) };

	*run = (struct run){
		.name = qp_flags & DCA_QP_SPARSE ? "sparse" : "paged",
		.options = options,
		.connections = calloc(options->qps, sizeof(*run->connections)),
	};
	if (!run->connections)
		err(EXIT_FAILURE, "calloc");
	MUST(dca_mock_backend_create(&mock_attr, &run->backend));
	MUST(dca_pool_create(run->backend, &pool_attr, &run->pool));
	for (uint32_t i = 0; i < options->qps; i++) {
		struct connection *connection = &run->connections[i];

		qp_attr.user_data = i;
		MUST(dca_mock_qp_create(run->pool, &qp_attr,
					&connection->mock_qp, &connection->qp));
	}
	MUST(dca_qp_query(run->connections[0].qp, &info));
	return info.buffer_size;
}

static double mib(uint64_t bytes)
{
	return (double)bytes / (1 << 20);
}

static void finish_run(struct run *run, uint64_t static_bytes)
{
	struct dca_mock_stats stats = device_stats(run);

	if (run->checked != run->sent)
		errx(EXIT_FAILURE, "%" PRIu64 " messages never arrived",
		     run->sent - run->checked);
	printf("%s: peak %.1f MiB, %.1f%% of static; %" PRIu64
	       " messages (%.1f MiB) intact\n",
	       run->name, mib(stats.peak_bytes),
	       100 * mib(stats.peak_bytes) / mib(static_bytes), run->checked,
	       mib(stats.delivered_bytes));

	for (uint32_t i = 0; i < run->options->qps; i++)
		MUST(dca_mock_qp_destroy(run->connections[i].mock_qp));
	MUST(dca_pool_destroy(run->pool));
	MUST(dca_backend_destroy(run->backend));
	free(run->connections);
}

/* The bar is padded only if another follows it. */
static void draw_bar(uint64_t bytes, uint64_t full, bool last)
{
	uint64_t filled = (bytes * BAR_WIDTH + full / 2) / full;
	char bar[BAR_WIDTH + 1] = ".";

	for (uint64_t i = 0; i < filled && i < BAR_WIDTH; i++)
		bar[i] = '#';
	printf(" %10.1f %-*s", mib(bytes), last ? 0 : BAR_WIDTH, bar);
	if (last)
		putchar('\n');
}

static void draw_chart(struct run *runs, int count, uint64_t static_bytes)
{
	const struct options *options = runs->options;
	const struct {
		const char *name;
		uint32_t senders;
		int steps;
	} phases[] = {
		{ "quiet", options->quiet, 3 },
		{ "burst", options->burst, 4 },
		{ "quiet", options->quiet, 7 },
	};
	uint64_t now_ns = 0;

	printf("%-5s %-5s %8s", "time", "phase", "sending");
	for (int i = 0; i < count; i++)
		printf("%*s %6s MiB", i ? BAR_WIDTH + 1 : 0, "", runs[i].name);
	printf("\n%-20s", "static rings");
	for (int i = 0; i < count; i++)
		draw_bar(static_bytes, static_bytes, i == count - 1);

	for (size_t p = 0; p < sizeof(phases) / sizeof(*phases); p++) {
		for (int step = 0; step < phases[p].steps; step++) {
			uint32_t senders = phases[p].senders;

			printf("%.1f s %-5s %8u", (double)now_ns / 1e9,
			       phases[p].name, senders);
			for (int i = 0; i < count; i++)
				draw_bar(run_step(&runs[i], senders, now_ns),
					 static_bytes, i == count - 1);
			now_ns += STEP_NS;
		}
	}
}

int main(int argc, char **argv)
{
	const struct options options = parse_options(argc, argv);
	uint64_t ring_size = 0;
	struct run runs[2];
	int count = 0;

	if (options.paged)
		ring_size = start_run(&runs[count++], &options, 0);
	if (options.sparse || !count)
		ring_size = start_run(&runs[count++], &options, DCA_QP_SPARSE);

	printf("Memory pinned on the mock device by %u QPs with rings of %" PRIu64
	       " KiB\n\n",
	       options.qps, ring_size / 1024);
	draw_chart(runs, count, ring_size * options.qps);
	putchar('\n');
	for (int i = 0; i < count; i++)
		finish_run(&runs[i], ring_size * options.qps);
	return EXIT_SUCCESS;
}
