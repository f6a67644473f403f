/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#ifndef HNS_STANDIN_MODULE_H
#define HNS_STANDIN_MODULE_H

#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

#include "../standin/standin.h"

struct context {
	struct ib_ucontext ibucontext;
	struct mutex mutex; /* Around every call into the stand-in. */
	struct delayed_work ageing;
	struct standin standin;
	void *status;
	u32 status_size;
};

struct qp {
	struct ib_qp ibqp;
	struct context *context;
	struct standin_qp standin;
};

extern const struct uapi_definition standin_methods_2021[];
extern const struct uapi_definition standin_methods_later[];

static inline struct context *to_context(struct ib_ucontext *ibucontext)
{
	return container_of(ibucontext, struct context, ibucontext);
}

static inline struct qp *to_qp(struct ib_qp *ibqp)
{
	return container_of(ibqp, struct qp, ibqp);
}

struct standin *context_lock(struct context *context);
void context_unlock(struct context *context);

#endif
