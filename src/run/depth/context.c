// SPDX-License-Identifier: BSD-2-Clause
/* Taking over a context, forking with it, its summary, and closing it. */
#include <stdlib.h>

#include "../../common/providers.h"
#include "../base/report.h"
#include "cq.h"
#include "depth.h"
#include "events.h"
#include "post.h"
#include "qp.h"

/* The mutex guards the list, and is taken before any context's. */
static pthread_mutex_t contexts_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list contexts = { &contexts, &contexts };

static void lock_all(void)
{
	pthread_mutex_lock(&contexts_mutex);
	list_for_each(node, &contexts)
		context_lock(container_of(node, struct depth_context, node));
	dca__depth_table_lock();
}

static void unlock_all(void)
{
	dca__depth_table_unlock();
	list_for_each(node, &contexts)
		context_unlock(container_of(node, struct depth_context, node));
	pthread_mutex_unlock(&contexts_mutex);
}

/* The verbs layer's locks may be taken for good, so a child never enters it. */
static void inherit_all(void)
{
	list_for_each(node, &contexts) {
		struct depth_context *context =
			container_of(node, struct depth_context, node);

		context->is_inherited = true;
		dca__depth_shut_data_path(&context->ibv->ops);
	}
	unlock_all();
}

__attribute__((constructor(101))) static void prepare_for_fork(void)
{
	pthread_atfork(lock_all, unlock_all, inherit_all);
}

/* A provider takes no lock for the objects of a thread domain. */
static struct ibv_pd *
alloc_parent_domain(struct ibv_context *ibv,
		    struct ibv_parent_domain_init_attr *attr)
{
	struct depth_context *context = table_find(ibv);
	struct ibv_pd *pd = context->alloc_parent_domain(ibv, attr);
	struct parent_domain *domain;

	if (!pd || !attr->td)
		return pd;
	domain = malloc(sizeof(*domain));
	if (!domain || dca__depth_table_add(pd, domain)) {
		STOCK(ibv_dealloc_pd, "1.1")(pd);
		free(domain);
		return no_object(-ENOMEM);
	}
	domain->ibv = pd;
	context_lock(context);
	list_add(&context->parent_domains, &domain->node);
	context_unlock(context);
	return pd;
}

int dca__depth_dealloc_pd(struct ibv_pd *pd)
{
	struct parent_domain *domain = table_find(pd);
	struct depth_context *context = table_find(pd->context);
	int error;

	if (!domain)
		return STOCK(ibv_dealloc_pd, "1.1")(pd);
	dca__depth_table_remove(pd);
	error = STOCK(ibv_dealloc_pd, "1.1")(pd);
	if (error) {
		dca__depth_table_add(pd, domain);
		return error;
	}
	context_lock(context);
	list_remove(&domain->node);
	context_unlock(context);
	free(domain);
	return 0;
}

static bool can_resize_cqs(struct ibv_context *ibv)
{
	struct ibv_cq *cq = STOCK(ibv_create_cq, "1.1")(ibv, 1, NULL, NULL, 0);
	const bool can = cq && !STOCK(ibv_resize_cq, "1.1")(cq, cq->cqe + 1);

	if (cq)
		STOCK(ibv_destroy_cq, "1.1")(cq);
	return can;
}

/* A call that the provider lacks stays missing. */
#define REPLACE(context, call, ours)                            \
	do {                                                    \
		struct verbs_context *verbs =                   \
			verbs_get_ctx_op((context)->ibv, call); \
                                                                \
		if (verbs) {                                    \
			(context)->call = verbs->call;          \
			verbs->call = ours;                     \
		}                                               \
	} while (0)

int dca__depth_open(struct ibv_context *ibv, const struct settings *settings)
{
	struct depth_context *context;
	struct ibv_device_attr device;
	int ret = -STOCK(ibv_query_device, "1.1")(ibv, &device);

	if (ret)
		return ret;
	context = malloc(sizeof(*context));
	if (!context)
		return -ENOMEM;
	*context = (struct depth_context){
		.ibv = ibv,
		.settings = *settings,
		.max_depth = (uint32_t)device.max_qp_wr,
		.max_cqe = (uint32_t)device.max_cqe,
		/* On bnxt_re a resize that fails unmaps the CQ. */
		.resizes_cqs = device.vendor_id != VENDOR_BNXT_RE &&
			       can_resize_cqs(ibv),
		/* Its poll follows a pointer to the QP, which may be gone. */
		.is_unsafe = device.vendor_id == VENDOR_QEDR,
		.ops = ibv->ops,
		.layers_ops = ibv->ops,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
	};
	list_init(&context->channels);
	list_init(&context->cqs);
	list_init(&context->cq_users);
	list_init(&context->parent_domains);
	ret = dca__depth_table_add(ibv, context);
	if (ret) {
		free(context);
		return ret;
	}
	/* Its ibv_post_send() refuses to bind a window of type 1. */
	if (device.vendor_id == VENDOR_IONIC)
		context->layers_ops.post_send = dca__depth_post_or_bind;
	dca__depth_replace_data_path(&ibv->ops);
	ibv->ops.req_notify_cq = dca__depth_arm;
	REPLACE(context, create_qp_ex, dca__depth_create_qp_ex);
	REPLACE(context, create_cq_ex, dca__depth_create_cq_ex);
	REPLACE(context, alloc_parent_domain, alloc_parent_domain);
	pthread_mutex_lock(&contexts_mutex);
	list_add(&contexts, &context->node);
	pthread_mutex_unlock(&contexts_mutex);
	return 0;
}

/* A program need not destroy what it made. */
static void forget_objects(struct depth_context *context)
{
	list_for_each_safe(node, &context->cq_users)
		dca__depth_forget_qp(
			container_of(node, struct cq_user, node)->ibv);
	context_lock(context);
	list_for_each_safe(node, &context->cqs) {
		struct depth_cq *cq = container_of(node, struct depth_cq, node);

		dca__depth_unlist_cq(cq);
		free(cq);
	}
	context_unlock(context);
	list_for_each_safe(node, &context->parent_domains) {
		struct parent_domain *domain =
			container_of(node, struct parent_domain, node);

		dca__depth_table_remove(domain->ibv);
		free(domain);
	}
}

void dca__depth_close(struct ibv_context *ibv)
{
	struct depth_context *context = table_find(ibv);
	int cancel_state;

	if (!context)
		return;
	cancel_state = defer_cancel();
	pthread_mutex_lock(&contexts_mutex);
	list_remove(&context->node);
	pthread_mutex_unlock(&contexts_mutex);
	forget_objects(context);
	dca__depth_close_channels(context);
	if (context->pool && !context->is_inherited) {
		dca_pool_destroy(context->pool);
		STOCK(ibv_dealloc_pd, "1.1")(context->pd);
	}
	ibv->ops = context->ops;
	dca__depth_table_remove(ibv);
	if (!context->has_lost_readers)
		free(context);
	allow_cancel(cancel_state);
}

static void report(const struct ibv_device *device,
		   const struct depth_counts *counts)
{
	const uint64_t *qps = counts->qps;
	struct figure figures[] = {
		{ "QPs", 0 },
		{ "  with a shallow send queue", qps[FATE_SERVED] },
		{ "  passed through: not RC", qps[FATE_NOT_RC] },
		{ "  passed through: shallow enough", qps[FATE_SHALLOW] },
		{ "  passed through: single-threaded",
		  qps[FATE_SINGLE_THREADED] },
		{ "  passed through: extended features", qps[FATE_EXTENDED] },
		{ "  passed through: direct verbs", qps[FATE_DIRECT] },
		{ "  passed through: could not be set up", qps[FATE_REFUSED] },
		{ "requests", counts->requests },
		{ "  that had to wait", counts->held_back },
		{ "  that were signaled unasked", counts->own_signals },
		{ "peak send queue entries saved", counts->peak_saved_entries },
		{ "  their bytes, estimated", counts->peak_saved_bytes },
	};

	for (int fate = 0; fate < FATE_COUNT; fate++)
		figures[0].value += qps[fate];
	dca__report_summary(device, figures, ARRAY_SIZE(figures));
}

void dca__depth_report(struct ibv_context *ibv)
{
	struct depth_context *context = table_find(ibv);
	struct depth_counts counts;

	context_lock(context);
	counts = context->counts;
	list_for_each(node, &context->cqs)
		add_cq_counts(&counts,
			      container_of(node, struct depth_cq, node));
	context_unlock(context);
	report(ibv->device, &counts);
}
