// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "depth.h"
#include "events.h"
#include "post.h"
#include "qp.h"
#include "qp_ex.h"

/* How long a stop waits for requests that the device has not been given yet. */
#define STALL_NS (50 * NS_PER_MS)
#define MOST_WAIT_NS NS_PER_SEC
/* What a request takes in a typical send queue, beside its SGEs or its data. */
#define WQE_HEADER_SIZE 32U
#define MIN_WQE_SIZE 64U

/* A call of either creator. The shorter struct is the start of the longer. */
struct creation {
	struct depth_context *context;
	struct ibv_pd *pd;
	struct ibv_qp_init_attr *init;
	struct ibv_qp_init_attr_ex *extended; /* May be NULL. */
};

static struct ibv_qp *create_real(const struct creation *call)
{
	if (call->extended)
		return call->context->create_qp_ex(call->context->ibv,
						   call->extended);
	return STOCK(ibv_create_qp, "1.1")(call->pd, call->init);
}

static bool has_builders(const struct creation *call)
{
	return call->extended &&
	       call->extended->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
}

static enum fate foresee(const struct creation *call)
{
	const uint32_t known = IBV_QP_INIT_ATTR_PD |
			       IBV_QP_INIT_ATTR_CREATE_FLAGS |
			       IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	const struct depth_context *context = call->context;
	const struct ibv_qp_init_attr *init = call->init;
	const struct depth_cq *cq;

	if (init->qp_type != IBV_QPT_RC)
		return FATE_NOT_RC;
	if (init->cap.max_send_wr <= context->settings.values[SETTING_DEPTH])
		return FATE_SHALLOW;
	/* The provider is to refuse these, as it would without us. */
	if (!call->pd || !init->send_cq ||
	    init->cap.max_send_wr > context->max_depth)
		return FATE_REFUSED;
	if ((call->extended && call->extended->comp_mask & ~known) ||
	    (has_builders(call) && call->extended->send_ops_flags & ~BATCH_OPS))
		return FATE_EXTENDED;
	if (table_find(call->pd))
		return FATE_SINGLE_THREADED;
	cq = table_find(init->send_cq);
	if (!cq)
		return FATE_DIRECT;
	/* Each must have an entry kept for it, or it could wait on another's peer. */
	if (cq->added && cq_stats(cq).qps > 3 * (uint64_t)cq->added / 4)
		return FATE_REFUSED;
	return cq->fate;
}

static uint64_t entries_saved(const struct depth_qp *qp)
{
	return qp->depth - qp->real.cap.max_send_wr;
}

/* No provider tells the size of its WQEs. Most round it as this does. */
static uint64_t bytes_saved(const struct depth_qp *qp)
{
	const struct ibv_qp_cap *cap = &qp->real.cap;
	const uint64_t payload =
		max_u64(cap->max_send_sge * sizeof(struct ibv_sge),
			cap->max_inline_data);

	return entries_saved(qp) *
	       round_up(WQE_HEADER_SIZE + payload, MIN_WQE_SIZE);
}

static void count_savings(struct depth_qp *qp)
{
	struct depth_context *context = qp->cq->context;
	struct depth_counts *counts = &context->counts;

	context_lock(context);
	counts->saved_entries += entries_saved(qp);
	counts->saved_bytes += bytes_saved(qp);
	counts->peak_saved_entries =
		max_u64(counts->peak_saved_entries, counts->saved_entries);
	counts->peak_saved_bytes =
		max_u64(counts->peak_saved_bytes, counts->saved_bytes);
	context_unlock(context);
}

static int wrap(struct depth_qp *qp)
{
	const struct dca_verbs_qp_attr attr = {
		.struct_size = sizeof(attr),
		.depth = qp->depth,
		.flags = DCA_VERBS_QP_NO_POOL,
		.created = &qp->real,
	};
	int ret = dca_verbs_qp_create(qp->cq->wrapped, qp->ibv, &attr,
				      &qp->wrapped);

	if (!ret)
		dca__depth_add_shortcut(qp);
	return ret;
}

/* Makes a record for a new shallow QP. */
static int serve(const struct creation *call, struct ibv_qp *ibv,
		 uint32_t depth)
{
	struct depth_qp *qp = malloc(sizeof(*qp));
	int ret = -ENOMEM;

	if (!qp)
		return ret;
	*qp = (struct depth_qp){ .ibv = ibv,
				 .cq = table_find(call->init->send_cq),
				 .real = *call->init,
				 .depth = depth };
	if (has_builders(call)) {
		qp->batch = dca__depth_batch_new();
		if (!qp->batch)
			goto err_free;
	}
	ret = dca__depth_table_add(ibv, qp);
	if (ret)
		goto err_free;
	ret = wrap(qp);
	if (ret)
		goto err_remove;
	if (qp->batch)
		dca__depth_replace_posting((struct ibv_qp_ex *)ibv);
	count_savings(qp);
	return 0;

err_remove:
	dca__depth_table_remove(ibv);
err_free:
	dca__depth_batch_free(qp->batch);
	free(qp);
	return ret;
}

/* Gives NULL, with the program's attributes as they were, if it cannot be. */
static struct ibv_qp *create_shallow(const struct creation *call,
				     enum fate *fate)
{
	struct ibv_qp_cap *cap = &call->init->cap;
	const struct ibv_qp_cap asked = *cap;
	struct ibv_qp *ibv;

	cap->max_send_wr =
		(uint32_t)call->context->settings.values[SETTING_DEPTH];
	/* ibv_wr_set_inline_data() takes none, but the request that it makes does. */
	if (has_builders(call) && !cap->max_send_sge)
		cap->max_send_sge = 1;
	ibv = create_real(call);
	if (ibv && cap->max_send_wr >= asked.max_send_wr) {
		*fate = FATE_SHALLOW;
		return ibv;
	}
	if (ibv && !serve(call, ibv, asked.max_send_wr)) {
		cap->max_send_wr = asked.max_send_wr;
		return ibv;
	}
	if (ibv)
		STOCK(ibv_destroy_qp, "1.1")(ibv);
	*cap = asked;
	*fate = FATE_REFUSED;
	return NULL;
}

static void count_users(const struct cq_user *user, int change)
{
	for (size_t i = 0; i < ARRAY_SIZE(user->cqs); i++) {
		if (user->cqs[i])
			user->cqs[i]->users += (uint32_t)change;
	}
}

static int enlist(struct depth_context *context, struct ibv_qp *ibv,
		  enum fate fate)
{
	struct cq_user *user = malloc(sizeof(*user));

	if (!user || dca__depth_table_add(&ibv->qp_num, user)) {
		free(user);
		return -ENOMEM;
	}
	*user = (struct cq_user){
		.ibv = ibv,
		.cqs = { ibv->send_cq ? table_find(ibv->send_cq) : NULL,
			 ibv->recv_cq ? table_find(ibv->recv_cq) : NULL },
	};
	context_lock(context);
	count_users(user, 1);
	list_add(&context->cq_users, &user->node);
	context->counts.qps[fate]++;
	context_unlock(context);
	return 0;
}

static struct ibv_qp *create(const struct creation *call)
{
	const int cancel_state = defer_cancel();
	enum fate fate = foresee(call);
	struct ibv_qp *ibv = NULL;

	if (fate == FATE_SERVED)
		ibv = create_shallow(call, &fate);
	if (!ibv)
		ibv = create_real(call);
	if (ibv && enlist(call->context, ibv, fate)) {
		dca__depth_destroy_qp(ibv);
		ibv = no_object(-ENOMEM);
	}
	allow_cancel(cancel_state);
	return ibv;
}

struct ibv_qp *dca__depth_create_qp(struct ibv_pd *pd,
				    struct ibv_qp_init_attr *init)
{
	const struct creation call = { serving(pd->context), pd, init, NULL };

	return call.context ? create(&call) : create_real(&call);
}

struct ibv_qp *dca__depth_create_qp_ex(struct ibv_context *ibv,
				       struct ibv_qp_init_attr_ex *init)
{
	const struct creation call = {
		.context = serving(ibv),
		.pd = init->comp_mask & IBV_QP_INIT_ATTR_PD ? init->pd : NULL,
		.init = (struct ibv_qp_init_attr *)init,
		.extended = init,
	};
	const struct depth_context *inherited = table_find(ibv);

	return call.context ? create(&call) :
			      inherited->create_qp_ex(ibv, init);
}

int dca__depth_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init)
{
	const struct depth_qp *qp = table_find(ibv);
	int error = STOCK(ibv_query_qp, "1.1")(ibv, attr, mask, init);

	if (qp && !error)
		attr->cap.max_send_wr = init->cap.max_send_wr = qp->depth;
	return error;
}

/* On a deep queue the device would have had these since they were posted. */
static void send_held(const struct depth_qp *qp)
{
	const uint64_t end_ns = monotonic_ns() + MOST_WAIT_NS;

	if (!qp_stats(qp).held)
		return;
	while (qp_stats(qp).stalled_ns < STALL_NS && monotonic_ns() < end_ns &&
	       dca_verbs_qp_drain(qp->wrapped, NS_PER_MS) == -ETIMEDOUT)
		;
}

static void expect_purge(const struct depth_qp *qp)
{
	dca__depth_expect_purge(qp->cq);
	dca__depth_expect_purge(
		qp->ibv->recv_cq ? table_find(qp->ibv->recv_cq) : NULL);
}

/* The provider drops a QP's completions, but not those that the layer has kept. */
static void purge_unserved(const struct ibv_qp *ibv)
{
	const struct cq_user *user = table_find(&ibv->qp_num);

	for (size_t i = 0; user && i < ARRAY_SIZE(user->cqs); i++) {
		struct depth_cq *cq = user->cqs[i];

		if (cq && cq->wrapped && !cq->context->is_inherited) {
			dca__depth_expect_purge(cq);
			dca_verbs_cq_purge(cq->wrapped, ibv->qp_num);
		}
	}
}

static void unserve(struct depth_qp *qp)
{
	struct depth_context *context = qp->cq->context;

	if (!context->is_inherited) {
		expect_purge(qp);
		/* This too sends what is held. With no pool memory, it cannot fail. */
		dca_verbs_qp_destroy(qp->wrapped);
	}
	dca__depth_remove_shortcut(qp->ibv);
	dca__depth_table_remove(qp->ibv);
	context_lock(context);
	context->counts.saved_entries -= entries_saved(qp);
	context->counts.saved_bytes -= bytes_saved(qp);
	context_unlock(context);
	if (!context->is_inherited)
		dca__depth_batch_free(qp->batch);
	free(qp);
}

int __wrap_ibv_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	return STOCK(ibv_modify_qp, "1.1")(ibv, attr, mask);
}

static int change_state(const struct depth_qp *qp, struct ibv_qp_attr *attr,
			int mask)
{
	int error = 0;

	/* Only the provider knows whether a reset may set anything else. */
	if (attr->qp_state != IBV_QPS_RESET || mask != IBV_QP_STATE)
		error = __wrap_ibv_modify_qp(qp->ibv, attr, mask);
	if (error || attr->qp_state != IBV_QPS_RESET)
		return error;
	expect_purge(qp);
	error = -dca_verbs_qp_reset(qp->wrapped);
	return error ? errno = error : 0;
}

int dca__depth_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	const struct depth_qp *qp = table_find(ibv);
	int cancel_state, error;

	if (!qp || qp->cq->context->is_inherited || !(mask & IBV_QP_STATE)) {
		error = __wrap_ibv_modify_qp(ibv, attr, mask);
		if (!error && mask & IBV_QP_STATE &&
		    attr->qp_state == IBV_QPS_RESET)
			purge_unserved(ibv);
		return error;
	}
	cancel_state = defer_cancel();
	if (attr->qp_state == IBV_QPS_RESET || attr->qp_state == IBV_QPS_SQD ||
	    attr->qp_state == IBV_QPS_ERR)
		send_held(qp);
	if (qp->batch)
		dca__depth_pause_building(qp);
	error = change_state(qp, attr, mask);
	if (qp->batch)
		dca__depth_resume_building(qp);
	allow_cancel(cancel_state);
	return error;
}

void dca__depth_forget_qp(struct ibv_qp *ibv)
{
	struct depth_context *context = table_find(ibv->context);
	struct cq_user *user = table_find(&ibv->qp_num);
	struct depth_qp *qp = table_find(ibv);

	if (qp)
		unserve(qp);
	else
		purge_unserved(ibv);
	if (!user)
		return;
	dca__depth_table_remove(&ibv->qp_num);
	context_lock(context);
	count_users(user, -1);
	list_remove(&user->node);
	context_unlock(context);
	free(user);
}

int dca__depth_destroy_qp(struct ibv_qp *ibv)
{
	dca__depth_forget_qp(ibv);
	return STOCK(ibv_destroy_qp, "1.1")(ibv);
}
