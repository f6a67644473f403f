/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The least that the owner of an hns context does to send from libdca's rings,
 * on the rig's device. Make one call at a time; the pool's maintenance may run
 * beside it.
 */
#ifndef HNS_PROVIDER_H
#define HNS_PROVIDER_H

#include <stdbool.h>

#include "rig/rig.h"

#define PROVIDER_MAX_SGES 32

struct provider_qp {
	struct dca_qp *rings;
	struct provider_request *requests; /* By WQE index. */
	enum standin_state state;
	uint32_t handle;
	uint32_t qp_num;
	uint32_t head; /* Requests since RESET, those posted in ERR too. */
	uint32_t depth;
	uint32_t sge_depth;
	uint32_t max_sges;
};

struct provider_sge {
	const void *addr;
	uint32_t length;
	uint32_t lkey;
};

struct provider_send {
	uint64_t wr_id;
	const struct provider_sge *sges;
	uint32_t sge_count;
	bool signaled;
};

struct provider_completion {
	struct provider_qp *qp;
	uint64_t wr_id;
	uint32_t status;
	uint32_t digest;
};

/* @qp must stay where it is until it is destroyed. */
int provider_create_qp(struct dca_pool *pool, uint32_t max_sends,
		       uint32_t max_sges, struct provider_qp *qp);
int provider_modify_qp(struct provider_qp *qp, enum standin_state state);
int provider_destroy_qp(struct provider_qp *qp);
/* Fails as dca_qp_claim() does, and then has posted nothing. */
int provider_post_send(struct provider_qp *qp,
		       const struct provider_send *send);
/* -EAGAIN if there is no completion. */
int provider_poll_cq(struct dca_pool *pool,
		     struct provider_completion *completion);

#endif
