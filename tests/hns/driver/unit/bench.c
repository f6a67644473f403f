// SPDX-License-Identifier: BSD-2-Clause
#include <endian.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

struct bench bench;

static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;
static char logged[4096];

static void keep_line(void *owner, enum dca_log_level level, const char *line)
{
	size_t used;

	require(owner == &bench);
	pthread_mutex_lock(&log_mutex);
	used = strlen(logged);
	if (level != DCA_LOG_DEBUG)
		snprintf(logged + used, sizeof(logged) - used, "%s\n", line);
	pthread_mutex_unlock(&log_mutex);
}

bool was_logged(const char *text)
{
	bool found;

	pthread_mutex_lock(&log_mutex);
	found = strstr(logged, text);
	pthread_mutex_unlock(&log_mutex);
	return found;
}

void prepare(void)
{
	const struct hns_model_attr model = { .status_qps = 1000 };

	kernel = (struct kernel){ .cqe_size = 32,
				  .model = hns_model_create(&model),
				  .reset_page = { 0, 1 } };
	require(kernel.model);
	*logged = '\0';
	bench = (struct bench){
		.attr = { .settings = { .idle_ns = 1000 * SECOND },
			  .limits = { .max_qp = 1000,
				      .max_qp_wr = 4096,
				      .max_sge = 32,
				      .max_cqe = 4096,
				      .max_srq_wr = 4096,
				      .max_srq_sge = 32 },
			  .log = keep_line,
			  .owner = &bench },
	};
}

void open_bench(void)
{
	require_ok(dca__rc_open(&bench.attr, &bench.context));
	require(dca__rc_owner(bench.context) == &bench);
	require_ok(dca__rc_alloc_pd(bench.context, &bench.pd));
	require_ok(
		dca__rc_create_cq(bench.context, 64, NULL, NULL, 0, &bench.cq));
}

void finish(void)
{
	struct hns_model_stats stats;

	if (bench.cq)
		require_ok(dca__rc_destroy_cq(bench.cq));
	if (bench.pd)
		require_ok(dca__rc_dealloc_pd(bench.pd));
	if (bench.context)
		dca__rc_close(bench.context);
	stats = hns_model_stats(kernel.model);
	if (stats.faults)
		fprintf(stderr, "%s\n", stats.last_fault);
	require_eq(stats.faults, 0);
	require(kernel.is_gone || !kernel.resources);
	hns_model_destroy(kernel.model);
}

struct rc_summary summary(void)
{
	struct rc_summary counts;

	dca__rc_summarize(bench.context, &counts);
	return counts;
}

struct ibv_qp *create_qp(struct ibv_qp_cap cap, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr init = { .send_cq = bench.cq,
					 .recv_cq = bench.cq,
					 .srq = srq,
					 .cap = cap,
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp;

	require_ok(dca__rc_create_qp(bench.pd, &init, &qp));
	return qp;
}

int move_to(struct ibv_qp *qp, enum ibv_qp_state state)
{
	const struct ibv_qp_attr attr = { .qp_state = state,
					  .path_mtu = IBV_MTU_512,
					  .ah_attr.sl = 5 };
	const int path = state == IBV_QPS_RTR ? IBV_QP_AV | IBV_QP_PATH_MTU : 0;

	return dca__rc_modify_qp(qp, &attr, IBV_QP_STATE | path);
}

struct ibv_qp *connected(struct ibv_qp *qp)
{
	for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++)
		require_ok(move_to(qp, to));
	return qp;
}

int post(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad = NULL;
	const int error = ibv_post_send(qp, wr, &bad);

	require(bad == (error ? wr : NULL));
	return error;
}

int post_send(struct ibv_qp *qp, uint64_t wr_id)
{
	return post(qp, &(struct ibv_send_wr){ .wr_id = wr_id,
					       .opcode = IBV_WR_SEND });
}

int post_recv(struct ibv_qp *qp, uint64_t wr_id)
{
	struct ibv_recv_wr wr = { .wr_id = wr_id }, *bad = NULL;
	const int error = qp->srq ? ibv_post_srq_recv(qp->srq, &wr, &bad) :
				    ibv_post_recv(qp, &wr, &bad);

	require(bad == (error ? &wr : NULL));
	return error;
}

uint32_t little_word(const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return le32toh(word);
}

uint64_t take_doorbell(void)
{
	uint8_t *doorbell = kernel.doorbell_page + 0x230;
	const uint64_t value = (uint64_t)little_word(doorbell + 4) << 32 |
			       little_word(doorbell);

	memset(doorbell, 0, sizeof(value));
	return value;
}

const uint8_t *buffer_at(const struct ibv_qp *qp, uint32_t offset)
{
	const uint8_t *page =
		hns_model_page(kernel.model, qp->handle, offset / PAGE);

	return page ? page + offset % PAGE : NULL;
}

void require_bytes(const uint8_t *bytes, const char *hex)
{
	for (size_t at = 0; *(hex += strspn(hex, " ")); hex += 2, at++) {
		const char digits[] = { hex[0], hex[1], '\0' };
		const unsigned long expected = strtoul(digits, NULL, 16);

		if (bytes[at] != expected)
			fprintf(stderr, "at byte %zu, before %s\n", at, hex);
		require_eq(bytes[at], expected);
	}
}

void complete(struct ibv_cq *cq, struct cqe cqe)
{
	struct kernel_queue *queue = &kernel.queues[cq->handle];
	const uint32_t count = queue->produced++;
	const bool owner = count / queue->depth % 2 == 0;
	uint32_t *entry =
		(void *)(queue->entries +
			 (size_t)(count % queue->depth) * kernel.cqe_size);
	const uint32_t words[8] = {
		htole32(cqe.opcode | (uint32_t)cqe.is_receive << 6 |
			(uint32_t)owner << 7 | (uint32_t)cqe.status << 8 |
			cqe.index << 16),
		[1] = htole32(0x11223344),
		[3] = htole32(0xab000000 | cqe.qp->qp_num),
		[4] = htole32(1234),
		[7] = htole32(0x43654321),
	};

	/* The owner bit goes last, for a poller on another thread. */
	memcpy(entry + 1, words + 1, sizeof(words) - sizeof(*words));
	__atomic_store_n(entry, words[0], __ATOMIC_RELEASE);
}

struct ibv_wc polled(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	require_eq(ibv_poll_cq(cq, 1, &wc), 1);
	return wc;
}

int main(void)
{
	test_wqes();
	test_cqes();
	test_setup();
	test_upkeep();
	puts("the driver's WQEs, CQEs, setup and upkeep are right");
	return 0;
}
