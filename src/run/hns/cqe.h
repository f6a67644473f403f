/* SPDX-License-Identifier: BSD-2-Clause */
/* Completions as the device writes them. All fields are little-endian. */
#ifndef DCA_RC_CQE_H
#define DCA_RC_CQE_H

#include <infiniband/verbs.h>

#include "doorbell.h"

/* A CQ's entries are this or twice this; the driver needs no later byte. */
struct hns_cqe {
	uint32_t header;
	uint32_t immediate; /* Or the invalidated key. */
	uint32_t unused;
	uint32_t local_qp;
	uint32_t byte_count;
	uint32_t unused2[2];
	uint32_t remote_qp;
};

#define HNS_CQE_RECEIVE (1U << 6)
#define HNS_CQE_OWNER (1U << 7)
#define HNS_QP_NUM_MASK 0xffffffU

/* Whether the device has written the entry that is @count from the first. */
static inline bool hns_cqe_is_ready(const struct hns_cqe *cqe, uint32_t count,
				    uint32_t depth)
{
	const uint32_t header =
		le32toh(__atomic_load_n(&cqe->header, __ATOMIC_ACQUIRE));

	if (!(header & HNS_CQE_OWNER) == !(count & depth))
		return false;
	dma_read_barrier();
	return true;
}

static inline uint32_t hns_cqe_qp_num(const struct hns_cqe *cqe)
{
	return le32toh(cqe->local_qp) & HNS_QP_NUM_MASK;
}

static inline bool hns_cqe_is_receive(const struct hns_cqe *cqe)
{
	return le32toh(cqe->header) & HNS_CQE_RECEIVE;
}

/* To be taken modulo the queue's depth. */
static inline uint32_t hns_cqe_wqe_index(const struct hns_cqe *cqe)
{
	return le32toh(cqe->header) >> 16;
}

/* Fills all of @wc but wr_id. Gives whether the QP now belongs in ERR. */
bool dca__rc_read_cqe(const struct hns_cqe *cqe, struct ibv_wc *wc);
/* Copies an entry of @size bytes, but for its owner bit. */
void dca__rc_move_cqe(struct hns_cqe *to, const struct hns_cqe *from,
		      size_t size);

#endif
