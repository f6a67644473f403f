/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef DCA_RC_SRQ_H
#define DCA_RC_SRQ_H

#include "context.h"

/*
 * WQEs complete in any order, so the device takes their numbers from a ring of
 * its own, the index queue. Each WQE is either posted or on the stack of spare
 * ones. The lock guards all that changes.
 */
struct rc_srq {
	struct ibv_srq ibv;
	struct rc_lock lock;
	uint32_t head; /* Of the index queue; free-running. */
	uint32_t spare_count;
	uint32_t *spare;
	uint64_t *wr_ids; /* By WQE. */

	struct rc_context *context;
	struct hns_sge *wqes;
	uint32_t *index_queue;
	uint32_t *record;
	uint32_t depth;
	uint32_t sges; /* In each WQE. */
	uint32_t number;
	bool has_record; /* Or else the device wants a doorbell. */
	uint32_t async_events; /* Given to the program; atomic. */
};

static inline struct rc_srq *rc_srq_of(struct ibv_srq *srq)
{
	return container_of(srq, struct rc_srq, ibv);
}

/* Frees the WQE that a CQE names, and gives its wr_id. */
uint64_t dca__rc_srq_complete(struct rc_srq *srq, uint32_t index);
int dca__rc_post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr,
			  struct ibv_recv_wr **bad_wr);

#endif
