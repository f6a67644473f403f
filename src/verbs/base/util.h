/* SPDX-License-Identifier: BSD-2-Clause */
/* Times, wr_ids and QP states, as all of the verbs layer uses them. */
#ifndef DCA_VERBS_UTIL_H
#define DCA_VERBS_UTIL_H

#include "../../backends/verbs/device.h"
#include "../../common/sync.h"

#define NS_PER_US UINT64_C(1000)

/* For reading what the device or the program may be writing. */
#define racy_read __attribute__((no_sanitize("thread")))

/* Cheaper than monotonic_ns(), and a few milliseconds behind it. */
static inline uint64_t coarse_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (uint64_t)now.tv_sec * NS_PER_SEC + (uint64_t)now.tv_nsec;
}

/*
 * Where @owner's wr_ids start to count. A failed completion says nothing else of
 * what it is for, and a caller's own wr_ids may be anything. So they lie at
 * random, far from small numbers, addresses and small negatives, and never wrap.
 */
static inline uint64_t first_wr_id(const void *owner)
{
	const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
	uint64_t bits = ((uintptr_t)owner * golden_ratio ^ monotonic_ns()) *
			golden_ratio;

	return UINT64_C(1) << 63 | bits >> 2;
}

/*
 * As the last ibv_modify_qp() or ibv_query_qp() left it. It asks no device. On
 * iWARP the kernel connects a QP, so one that is in use may still show RESET.
 */
static inline racy_read enum ibv_qp_state last_state(const struct ibv_qp *qp)
{
	return qp->state;
}

/* The rest give 0 or a negative errno. */

static inline int query_qp(struct ibv_qp *qp, int mask,
			   struct ibv_qp_attr *attr)
{
	struct ibv_qp_init_attr init;
	int ret;

	*attr = (struct ibv_qp_attr){ 0 };
	ret = ibv_query_qp(qp, attr, mask, &init);
	return ret ? dca__verbs_error(qp->pd, verbs_errno(ret)) : 0;
}

/* For RESET, INIT and ERR. Whoever connects the QP sets its real port later. */
static inline int move_qp(struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state, .port_num = 1 };
	int mask = IBV_QP_STATE, ret;

	if (state == IBV_QPS_INIT)
		mask |= IBV_QP_PORT | IBV_QP_PKEY_INDEX |
			(qp->qp_type == IBV_QPT_RC ||
					 qp->qp_type == IBV_QPT_UC ?
				 IBV_QP_ACCESS_FLAGS :
				 IBV_QP_QKEY);
	ret = ibv_modify_qp(qp, &attr, mask);
	return ret ? dca__verbs_error(qp->pd, verbs_errno(ret)) : 0;
}

#endif
