// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "../../common/providers.h"
#include "../base/direct.h"
#include "../base/report.h"
#include "cq.h"
#include "cq_ex.h"
#include "depth.h"
#include "events.h"

/* @attr is NULL for a CQ that is not extended. */
static enum fate fate_of(const struct depth_context *context,
			 const struct ibv_cq_init_attr_ex *attr)
{
	const uint32_t flags =
		attr && attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ?
			attr->flags :
			0;

	if (dca__direct_is_used(context->ops.poll_cq))
		return FATE_DIRECT;
	if (context->is_unsafe)
		return FATE_REFUSED;
	/* The verbs layer posts and polls from a thread of its own too. */
	if (!provider_allows_threads() ||
	    flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED ||
	    (attr && attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD))
		return FATE_SINGLE_THREADED;
	if (flags ||
	    (attr &&
	     (attr->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS ||
	      attr->comp_mask & ~(uint32_t)IBV_CQ_INIT_ATTR_MASK_FLAGS)))
		return FATE_EXTENDED;
	return FATE_SERVED;
}

/*
 * The layer's own completions need room that the program has not planned for. If
 * it cannot add that later, the CQ is made twice as large, and half is the layer's.
 */
static void add_room(struct depth_cq *cq, uint32_t *size)
{
	const struct depth_context *context = cq->context;
	const uint32_t depth =
		(uint32_t)context->settings.values[SETTING_DEPTH];

	if (cq->fate != FATE_SERVED || context->resizes_cqs)
		return;
	if (!*size || *size >= context->max_cqe) {
		cq->fate = FATE_REFUSED;
		return;
	}
	cq->added = min_u32(max_u32(*size, depth), context->max_cqe - *size);
	*size += cq->added;
}

/* A record for a CQ that is yet to be made, with this @size and @channel. */
static struct depth_cq *new_record(struct depth_context *context,
				   const struct ibv_cq_init_attr_ex *attr,
				   uint32_t *size,
				   struct ibv_comp_channel **channel)
{
	struct depth_cq *cq = malloc(sizeof(*cq));

	if (!cq)
		return NULL;
	*cq = (struct depth_cq){ .fate = fate_of(context, attr),
				 .context = context,
				 .channel = *channel ? table_find(*channel) :
						       NULL,
				 .poll_mutex = PTHREAD_MUTEX_INITIALIZER };
	if (cq->channel)
		*channel = cq->channel->context->relay.real;
	/* No relay reads a real channel, which only direct verbs are given. */
	else if (*channel)
		cq->fate = FATE_DIRECT;
	add_room(cq, size);
	return cq;
}

static int open_pool(struct depth_context *context)
{
	const struct dca_pool_attr attr = {
		.struct_size = sizeof(attr),
		.idle_ns = context->settings.values[SETTING_IDLE],
		.log = dca__report_log,
		.context = context->ibv->device,
	};
	int ret;

	context->pd = STOCK(ibv_alloc_pd, "1.1")(context->ibv);
	if (!context->pd)
		return -errno;
	ret = dca_verbs_pool_create(context->pd, &attr, &context->pool);
	if (ret)
		STOCK(ibv_dealloc_pd, "1.1")(context->pd);
	return ret;
}

/* These three need the context's lock. */
static void wrap(struct depth_cq *cq)
{
	struct depth_context *context = cq->context;
	const struct dca_verbs_cq_attr attr = { .struct_size = sizeof(attr),
						.max_sends = cq->added,
						.ops = &context->layers_ops };

	if (cq->fate == FATE_SERVED &&
	    (context->is_inherited || (!context->pool && open_pool(context)) ||
	     dca_verbs_cq_create(context->pool, cq->ibv, &attr, &cq->wrapped)))
		cq->fate = FATE_REFUSED;
}

static void enlist(struct depth_cq *cq)
{
	wrap(cq);
	dca__depth_table_set_wrapper(cq->ibv, cq->wrapped);
	list_add(&cq->context->cqs, &cq->node);
	dca__depth_join_channel(cq);
}

void dca__depth_unlist_cq(struct depth_cq *cq)
{
	dca__depth_table_remove(cq->ibv);
	dca__depth_leave_channel(cq);
	list_remove(&cq->node);
	if (cq->wrapped && !cq->context->is_inherited) {
		add_cq_counts(&cq->context->counts, cq);
		dca_verbs_cq_destroy(cq->wrapped);
	}
	cq->wrapped = NULL;
}

/* Takes what the provider made, and gives it back; or frees both on failure. */
static struct ibv_cq *adopt(struct depth_cq *cq, struct ibv_cq *ibv)
{
	struct depth_context *context = cq->context;
	int cancel_state, ret = ibv ? dca__depth_table_add(ibv, cq) : -errno;

	if (!ibv || ret) {
		if (ibv)
			STOCK(ibv_destroy_cq, "1.1")(ibv);
		free(cq);
		return no_object(ret);
	}
	cq->ibv = ibv;
	cancel_state = defer_cancel();
	context_lock(context);
	enlist(cq);
	context_unlock(context);
	allow_cancel(cancel_state);
	return ibv;
}

struct ibv_cq *dca__depth_create_cq(struct ibv_context *ibv, int cqe,
				    void *cq_context,
				    struct ibv_comp_channel *channel,
				    int comp_vector)
{
	__auto_type create = STOCK(ibv_create_cq, "1.1");
	struct depth_context *context = serving(ibv);
	uint32_t size = (uint32_t)cqe;
	struct depth_cq *cq;

	if (!context)
		return create(ibv, cqe, cq_context, channel, comp_vector);
	cq = new_record(context, NULL, &size, &channel);
	if (!cq)
		return NULL;
	return adopt(cq,
		     create(ibv, (int)size, cq_context, channel, comp_vector));
}

struct ibv_cq_ex *dca__depth_create_cq_ex(struct ibv_context *ibv,
					  struct ibv_cq_init_attr_ex *attr)
{
	struct depth_context *context = table_find(ibv);
	struct ibv_comp_channel *const channel = attr->channel;
	const uint32_t size = attr->cqe;
	struct ibv_cq_ex *made;
	struct depth_cq *cq;

	if (context->is_inherited)
		return context->create_cq_ex(ibv, attr);
	/* In place, since a later libibverbs' struct may be longer than ours. */
	cq = new_record(context, attr, &attr->cqe, &attr->channel);
	if (!cq)
		return NULL;
	made = context->create_cq_ex(ibv, attr);
	attr->channel = channel;
	attr->cqe = size;
	if (!adopt(cq, ibv_cq_ex_to_cq(made)))
		return NULL;
	if (cq->wrapped)
		dca__depth_replace_polling(made);
	return made;
}

int __wrap_ibv_resize_cq(struct ibv_cq *ibv, int cqe)
{
	return STOCK(ibv_resize_cq, "1.1")(ibv, cqe);
}

int dca__depth_resize_cq(struct ibv_cq *ibv, int cqe)
{
	const struct depth_cq *cq = table_find(ibv);
	int ret;

	if (!cq || !cq->wrapped || cq->context->is_inherited || cqe <= 0)
		return __wrap_ibv_resize_cq(ibv, cqe);
	ret = dca_verbs_cq_resize(
		cq->wrapped,
		min_u32((uint32_t)cqe + cq->added,
			max_u32((uint32_t)cqe, cq->context->max_cqe)));
	return ret ? errno = -ret : 0;
}

int dca__depth_destroy_cq(struct ibv_cq *ibv)
{
	struct depth_cq *cq = table_find(ibv);
	struct depth_context *context;
	int cancel_state, error;

	if (!cq)
		return STOCK(ibv_destroy_cq, "1.1")(ibv);
	context = cq->context;
	cancel_state = defer_cancel();
	context_lock(context);
	error = cq->users ? EBUSY : 0;
	if (!error)
		dca__depth_unlist_cq(cq);
	context_unlock(context);
	allow_cancel(cancel_state);
	if (error)
		return errno = error;

	/* It waits for the program's acknowledgements, so hold no lock. */
	error = STOCK(ibv_destroy_cq, "1.1")(ibv);
	if (!error) {
		free(cq);
		return 0;
	}
	/* A QP that direct verbs made still uses it. */
	cancel_state = defer_cancel();
	context_lock(context);
	dca__depth_table_add(ibv, cq);
	enlist(cq);
	context_unlock(context);
	allow_cancel(cancel_state);
	return errno = error;
}
