// SPDX-License-Identifier: BSD-2-Clause
/* A default pool and one SRQ; a real queue of 7 that acts as one of 512. */
#include <libdca/dca.h>
#include <libdca/verbs.h>

#include "../../examples/verbs/port/pairs.h"
#include "footprint.h"

static struct dca_pool *pool;
static struct dca_verbs_cq *cq;
static struct endpoint {
	struct dca_verbs_qp *qp;
} * endpoints;

void open_endpoints(uint32_t count)
{
	const struct dca_verbs_qp_attr attr = { .struct_size = sizeof(attr),
						.depth = 512 };
	const struct dca_verbs_srq_attr receives = {
		.struct_size = sizeof(receives),
		.buffer_size = MESSAGE_SIZE,
		.min_posted = 16,
		.max_posted = 1024,
	};
	/* Hundreds of QPs that retry at once lock an emulated CPU up. */
	const struct dca_verbs_cq_attr sends = { .struct_size = sizeof(sends),
						 .max_sends = 64 };
	struct ibv_pd *pd = open_device();
	struct ibv_cq *real_cq = create_cq(pd, 4095);
	struct dca_backend *backend;
	struct dca_verbs_srq *srq;
	struct ibv_qp *pair[2];

	must(dca_verbs_backend_create(pd, NULL, &backend), "backend");
	must(dca_pool_create(backend, NULL, &pool), "pool");
	must(dca_verbs_cq_create(pool, real_cq, &sends, &cq), "CQ");
	must(dca_verbs_srq_create(pool, &receives, &srq), "SRQ");
	endpoints = must_get(calloc(count, sizeof(*endpoints)), "calloc");
	for (uint32_t i = 0; i < count; i++) {
		pair[i % 2] =
			create_qp(pd, real_cq, dca_verbs_srq_handle(srq), 7, 0);
		must(dca_verbs_qp_create(cq, pair[i % 2], &attr,
					 &endpoints[i].qp),
		     "QP");
		if (i % 2)
			connect_both(pair[0], pair[1]);
	}
}

uint32_t try_send(uint32_t endpoint, const void *bytes, uint32_t length)
{
	struct ibv_sge sge = { .addr = (uintptr_t)bytes, .length = length };
	struct ibv_send_wr *refused, wr = { .sg_list = &sge,
					    .num_sge = 1,
					    .opcode = IBV_WR_SEND,
					    .send_flags = IBV_SEND_INLINE };

	must(dca_verbs_post_send(endpoints[endpoint].qp, &wr, &refused),
	     "post");
	return length;
}

uint64_t progress(void)
{
	uint64_t received = 0;
	struct ibv_wc wc;

	while (must_sys(dca_verbs_poll_cq(cq, 1, &wc), "poll")) {
		must(wc.status ? EIO : 0, ibv_wc_status_str(wc.status));
		must(dca_lease_put(pool, wc.wr_id), "put");
		received += wc.byte_len;
	}
	must(dca_pool_dispatch(pool, 0, NULL), "dispatch");
	return received;
}
