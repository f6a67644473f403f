/* SPDX-License-Identifier: BSD-2-Clause */
/* The device's queues, and the calls that move requests through them. */
#ifndef BENCH_MESSAGES_QUEUES_H
#define BENCH_MESSAGES_QUEUES_H

#include <stdatomic.h>

#include "../load.h"
#include "device.h"

#define MOST_QPS (1U << 16)

/* Each end has its own cache line, and a lock that only threads take. */
struct ring_end {
	_Alignas(CACHE_LINE) atomic_uint count;
	atomic_bool locked;
};

struct cq {
	struct ibv_cq verbs;
	struct ibv_wc *entries;
	uint32_t mask;
	struct ring_end added, polled;
};

struct receive {
	uint64_t wr_id, addr;
	uint32_t length;
};

struct receive_queue {
	struct receive *entries;
	uint32_t mask;
	atomic_uint posted, consumed;
	atomic_bool locked;
};

struct srq {
	struct ibv_srq verbs;
	struct receive_queue queue;
};

/* As on a NIC, a request keeps its place until a completion is polled. */
struct qp {
	struct qp *peer;
	struct receive_queue *receives, own_receives;
	uint64_t *stalled_ids; /* NULL unless stalled */
	uint32_t posted, stalled;
	atomic_uint retired;
	struct ibv_qp_cap cap;
	bool signals_all;
	struct ibv_qp verbs;
};

/* By qp_num. */
extern struct qp *device_qps[MOST_QPS];
extern const struct ibv_context_ops queue_ops;

static inline struct qp *qp_of(struct ibv_qp *verbs)
{
	return (struct qp *)((char *)verbs - offsetof(struct qp, verbs));
}

/* Gives the CQ room for at least @size entries, and keeps those that it has. */
void cq_resize(struct cq *cq, uint32_t size);
/* Gives the real size, which is at least @size. */
uint32_t receive_queue_init(struct receive_queue *queue, uint32_t size);
/* Completes all that is outstanding with an error. */
void qp_flush(struct qp *qp);

#endif
