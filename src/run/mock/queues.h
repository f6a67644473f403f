/* SPDX-License-Identifier: BSD-2-Clause */
/* CQs, SRQs and QPs, and how the requests on them end. */
#ifndef DCA_RUN_MOCK_QUEUES_H
#define DCA_RUN_MOCK_QUEUES_H

#include "memory.h"

struct nic_channel {
	struct nic_object object;
	struct event_queue queue;
	struct ibv_comp_channel ibv;
};

/* As on hardware, it is the poll that frees the places of what has completed. */
struct cqe {
	struct ibv_wc wc;
	uint32_t life; /* Its QP's, or 0 for a test's own completion. */
	uint32_t send_places, receive_places;
};

enum arming {
	NOT_ARMED,
	ARMED_FOR_SOLICITED,
	ARMED_FOR_ALL
};

struct nic_cq {
	struct nic_object object;
	/* As created, which is what a kernel knows. */
	struct nic_channel *channel;
	struct cqe *ring;
	uint32_t size, first, count;
	enum arming arming;
	bool has_overrun; /* It then takes no completion any more. */
	/* Of ibv_start_poll(), which holds ibv.mutex until ibv_end_poll(). */
	struct ibv_wc current;
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
};

struct receive {
	struct list node;
	uint64_t wr_id;
	uint32_t num_sge;
	struct ibv_sge sges[];
};

struct receive_queue {
	struct list receives; /* That no message has taken; oldest first. */
	uint32_t count;
	/* In use: by those, and by ones taken and not polled. */
	uint32_t places;
	uint32_t size, max_sge;
};

struct nic_srq {
	struct nic_object object;
	struct receive_queue queue;
	uint32_t limit; /* 0 unless armed. */
	struct ibv_srq ibv;
};

/* A copy of what was posted. Inline bytes or a TSO header follow the SGEs. */
struct request {
	struct list node;
	size_t size;
	struct ibv_send_wr wr;
	union {
		struct window_bind bind;
		struct ibv_global_route route; /* Of a datagram. */
	};
	struct ibv_sge sges[];
};

struct nic_qp {
	struct nic_object object;
	struct numbered entry;
	struct ibv_qp_attr attr; /* Its real state, sizes and PSNs. */
	uint32_t life; /* Unique in the device, and renewed by RESET. */
	uint32_t unpolled; /* Its completions on both CQs. */
	bool sig_all, has_wr_calls;

	struct list requests; /* That have not ended; oldest first. */
	uint32_t pending; /* Their number. */
	uint32_t send_places; /* In use: by those, and by ones not polled. */
	uint32_t unreported; /* Ended with no completion since the last one. */
	uint8_t retries, rnr_retries; /* That the oldest request has used. */

	struct receive_queue own_receives;
	struct receive *arriving; /* Taken by a message that has not ended. */
	bool arriving_has_place;
	uint32_t first_rq_psn;
	uint32_t unpolled_receives; /* The places that its completions hold. */

	struct list turn; /* On a list of the schedule, or on none. */
	uint64_t retry_ns; /* When its wait ends, or 0 if it does not wait. */
	bool is_stalled;

	/* Of the ibv_wr_*() calls, which hold ibv.mutex and not the device's. */
	struct list drafts;
	int draft_error;
	union {
		struct ibv_qp ibv;
		struct ibv_qp_ex ex;
	};
};

extern struct numbers dca__nic_qp_numbers;

static inline struct nic_cq *to_cq(struct ibv_cq *cq)
{
	return container_of(cq, struct nic_cq, ibv);
}

static inline struct nic_srq *to_srq(struct ibv_srq *srq)
{
	return container_of(srq, struct nic_srq, ibv);
}

static inline struct nic_qp *to_qp(struct ibv_qp *qp)
{
	return container_of(qp, struct nic_qp, ibv);
}

static inline struct nic_channel *to_channel(struct ibv_comp_channel *channel)
{
	return container_of(channel, struct nic_channel, ibv);
}

static inline struct nic_qp *find_qp(uint32_t qp_num)
{
	struct numbered *entry =
		dca__nic_find_number(&dca__nic_qp_numbers, qp_num);

	return entry ? container_of(entry, struct nic_qp, entry) : NULL;
}

static inline struct receive_queue *receives_of(struct nic_qp *qp)
{
	return qp->ibv.srq ? &to_srq(qp->ibv.srq)->queue : &qp->own_receives;
}

static inline size_t receive_size(uint32_t num_sge)
{
	return sizeof(struct receive) + num_sge * sizeof(struct ibv_sge);
}

static inline struct request *oldest_request(struct nic_qp *qp)
{
	return list_first(&qp->requests, struct request, node);
}

static inline bool is_datagram(const struct nic_qp *qp)
{
	return qp->ibv.qp_type != IBV_QPT_RC;
}

static inline bool flushes_sends(const struct nic_qp *qp)
{
	return qp->attr.qp_state == IBV_QPS_ERR ||
	       qp->attr.qp_state == IBV_QPS_SQE;
}

static inline bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
	       opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* Whether the request writes to its SGEs. */
static inline bool fetches(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_RDMA_READ || is_atomic(opcode);
}

static inline void raise_on_qp(struct nic_qp *qp, enum ibv_event_type type)
{
	dca__nic_raise(&to_context(qp->ibv.context)->async, &qp->object,
		       (struct ibv_async_event){ .element.qp = &qp->ibv,
						 .event_type = type });
}

/* completions.c */
/* False if the CQ has overrun. */
bool dca__nic_cq_push(struct nic_cq *cq, const struct cqe *cqe, bool solicited);
bool dca__nic_cq_pop(struct nic_cq *cq, struct ibv_wc *wc);
void dca__nic_cq_clean(struct nic_cq *cq, const struct nic_qp *qp);

/* endings.c */
/* Makes the oldest receive the QP's arriving one, unless it has one. */
bool dca__nic_take_receive(struct nic_qp *qp);
/* Completes that one. It fills in wr_id and qp_num. */
void dca__nic_end_receive(struct nic_qp *qp, struct ibv_wc wc, bool solicited);
/* Completes and frees it. The QP's state stays. */
void dca__nic_end_request(struct nic_qp *qp, struct request *request,
			  enum ibv_wc_status status, uint64_t length);
void dca__nic_drop_request(struct nic_qp *qp, struct request *request);
void dca__nic_drop_receives(struct receive_queue *queue);
void dca__nic_flush_sends(struct nic_qp *qp);
void dca__nic_flush_receives(struct nic_qp *qp);
void dca__nic_move_to_err(struct nic_qp *qp);
/* Empties its queues with no completion, as RESET does. */
void dca__nic_empty_qp(struct nic_qp *qp);

#endif
