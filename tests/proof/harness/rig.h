/* SPDX-License-Identifier: BSD-2-Clause */
/* One device of any kind, behind the spy, with one pool. */
#ifndef PROOF_RIG_H
#define PROOF_RIG_H

#include <libdca/dca.h>
#include <libdca/mock.h>

#include "model.h"
#include "refusals.h"
#include "spy.h"

enum rig_kind {
	RIG_MOCK,
	RIG_PLACING_MOCK,
	RIG_HNS,
	RIG_HNS_NO_STATUS,
	RIG_KINDS
};

extern struct rig {
	enum rig_kind kind;
	struct hns_model *kernel;
	struct dca_backend *backend;
	struct dca_pool *pool;
	uint64_t now_ns;
	bool owns_clock; /* CLOCK_MONOTONIC follows now_ns; for one thread only */
	bool kernel_lies; /* so it will see faults */
	long heap_blocks, mapped_pages; /* before it was opened */
} rig;

struct rig_qp {
	struct dca_qp *qp;
	struct dca_qp_attr attr;
	struct dca_mock_qp *mock;
	uint32_t handle;
};

static inline bool rig_places_pages(void)
{
	return rig.kind != RIG_MOCK;
}

/* Whatever these give, rig_close() must follow. @page_size may be 0. */
int rig_open_device(enum rig_kind kind, uint32_t page_size);
int rig_open_pool(const struct dca_pool_attr *attr);
/* Requires that the device saw no fault, and that nothing has leaked. */
void rig_close(void);
/* Moves the device's clock, and rig.now_ns. */
void rig_advance(uint64_t ns);
struct dca_pool_stats rig_stats(void);
struct dca_qp_info rig_info(struct dca_qp *qp);

/* The QP is ready to send. */
int rig_create_qp(const struct dca_qp_attr *attr, struct rig_qp *qp);
void rig_destroy_qp(struct rig_qp *qp);
void rig_reset_qp(struct rig_qp *qp);
/* The device's side alone moves to ERR. */
void rig_break_qp(struct rig_qp *qp);
/* Requires that the device would find the slot where the claim put it. */
void rig_check_slot(struct rig_qp *qp, enum dca_ring ring,
		    const struct dca_slot *slot);
/* Has the device catch up with the sends claimed, so that the QP can age. */
void rig_catch_up(struct rig_qp *qp);

/* Bytes of a buffer that a ring takes up. */
uint64_t ring_bytes(struct dca_ring_attr ring);

static inline struct dca_ring_attr ring_of(const struct dca_qp_attr *attr,
					   enum dca_ring ring)
{
	if (ring == DCA_RING_SEND)
		return attr->send;
	return ring == DCA_RING_SGE ? attr->sge : attr->recv;
}

#endif
