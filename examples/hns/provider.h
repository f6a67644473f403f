/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The send path of an hns provider whose WQE rings come from libdca. What a
 * provider has already, its QP commands, doorbell and CQ, is behind
 * struct provider_device. Make one call at a time on a provider; the pool's
 * maintenance may run beside it.
 */
#ifndef EXAMPLE_HNS_PROVIDER_H
#define EXAMPLE_HNS_PROVIDER_H

#include <stdbool.h>

#include <libdca/hns.h>

#define PROVIDER_MAX_SGES 32

/* The values of enum ibv_qp_state. */
enum provider_state {
	PROVIDER_RESET = 0,
	PROVIDER_INIT = 1,
	PROVIDER_RTR = 2,
	PROVIDER_RTS = 3,
	PROVIDER_ERR = 6,
};

struct provider_cqe {
	uint32_t qp_num;
	uint32_t wqe_index;
	uint32_t status; /* 0 is success. */
	uint32_t vendor_data;
};

/* Each returns 0 or a negative errno. */
struct provider_device {
	/* With buf_addr 0. Sets attr->qp_num, and the handle and cap_flags. */
	int (*create_qp)(void *context, struct dca_qp_attr *attr,
			 struct dca_hns_qp_attr *reply);
	int (*modify_qp)(void *context, uint32_t handle,
			 enum provider_state state, uint32_t *dcan);
	int (*destroy_qp)(void *context, uint32_t handle);
	/* Like the register write that it stands for, it cannot fail. */
	void (*ring_doorbell)(void *context, uint32_t handle, uint32_t head);
	/* -EAGAIN if the CQ is empty. */
	int (*next_cqe)(void *context, struct provider_cqe *cqe);
};

struct provider {
	const struct provider_device *device;
	void *context;
	struct dca_pool *pool; /* On the context's hns backend. */
};

struct provider_qp {
	const struct provider *provider;
	struct dca_qp *rings;
	struct provider_request *requests; /* By WQE index. */
	enum provider_state state;
	uint32_t handle;
	uint32_t qp_num;
	uint32_t depth;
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
	uint32_t vendor_data;
};

/* @qp must stay where it is until it is destroyed. */
int provider_create_qp(const struct provider *provider, uint32_t max_sends,
		       uint32_t max_sges, struct provider_qp *qp);
int provider_modify_qp(struct provider_qp *qp, enum provider_state state);
int provider_destroy_qp(struct provider_qp *qp);
/* Fails as dca_qp_claim() does, and then has posted nothing. */
int provider_post_send(struct provider_qp *qp,
		       const struct provider_send *send);
/* -EAGAIN if there is no completion. */
int provider_poll_cq(const struct provider *provider,
		     struct provider_completion *completion);

#endif
