// SPDX-License-Identifier: BSD-2-Clause
/* Wrapping a QP. */
#include <stdlib.h>

#include "directory.h"
#include "flight.h"
#include "harvest.h"
#include "sig_all.h"
#include "slots.h"

#define KNOWN_FLAGS \
	(DCA_QP_CONTROL | DCA_QP_UNORDERED | DCA_VERBS_QP_PEER_TAKES_WRITES)

static int query_real_qp(struct dca_verbs_qp *qp)
{
	struct ibv_qp_init_attr init = { 0 };
	struct ibv_qp_attr attr = { 0 };
	int ret = ibv_query_qp(qp->real, &attr, IBV_QP_CAP, &init);

	if (ret)
		return dca__verbs_error(qp->real->pd, verbs_errno(ret));
	if (!init.cap.max_send_wr)
		return -EINVAL;
	qp->real_depth = min_u32(init.cap.max_send_wr, DCA_MAX_DEPTH);
	qp->depth = qp->attr.depth ? qp->attr.depth : qp->real_depth;
	qp->max_entries = init.cap.max_send_sge;
	if (init.sq_sig_all && dca__sig_all_is_credible(qp->cq, qp->real))
		qp->common_flags |= ASKED;
	return 0;
}

static void choose_signals(struct dca_verbs_qp *qp)
{
	uint32_t every = qp->attr.signal_every;

	qp->unordered = qp->attr.flags & DCA_QP_UNORDERED;
	qp->reads_lag = verbs_is_iwarp(qp->real->context);
	if (qp->unordered) {
		qp->common_flags |= MAY_LAG;
		every = 1;
	}
	qp->signal_every = every ? every : UINT32_MAX;
	if (every > 1 && qp->real->qp_type == IBV_QPT_RC)
		qp->tails = qp->attr.flags & DCA_VERBS_QP_PEER_TAKES_WRITES ?
				    TAILS_ALLOWED :
				    TAILS_ONCE_A_WRITE_SUCCEEDS;
}

static int create_slots(struct dca_verbs_qp *qp,
			const struct verbs_device *device)
{
	/* An unordered ring is full when its oldest slot is a depth behind. */
	int ret = qp->unordered ?
			  dca__slots_create(qp, DCA_MAX_DEPTH, DCA_QP_UNORDERED,
					    &qp->slots) :
			  dca__slots_create(qp, qp->depth, 0, &qp->slots);

	if (ret < 0)
		return ret;
	if (!(device->attr.flags & DCA_VERBS_NO_CPU_ACCESS))
		qp->longest_copy = (uint32_t)ret;
	/* A held request has pointers in it, which no peer may be able to reach. */
	for (uint32_t i = 0; i < device->domain_count; i++)
		qp->holds_on_heap |=
			(device->domains[i].access & REMOTE_ACCESS) != 0;
	return 0;
}

static int set_up(struct dca_verbs_qp *qp, const struct verbs_device *device)
{
	int ret = query_real_qp(qp);

	qp->name = (struct qp_name){ qp->real->context, qp->real->qp_num };
	qp->flights_end = &qp->first_flight;
	qp->held_end = &qp->first_held;
	list_init(&qp->unnamed);
	list_init(&qp->named);
	list_init(&qp->ready_node);
	list_init(&qp->tail_node);
	list_init(&qp->turn_node);
	choose_signals(qp);
	if (!ret)
		ret = create_slots(qp, device);
	if (ret)
		return ret;
	ret = dca__qp_enlist(qp);
	if (ret)
		dca_qp_destroy(qp->slots);
	return ret;
}

/* If a destroyed QP had this number, its last flushes are on the CQ by now. */
static void forget_ghost(struct verbs_queues *queues, const struct ibv_cq *real,
			 uint32_t qp_num)
{
	struct dca_verbs_cq *cq = dca__cq_lock_wrapper(queues, real);

	if (!cq)
		return;
	if (dca__ghosts_have(&cq->ghosts, qp_num)) {
		dca__harvest(cq, UINT32_MAX);
		dca__ghosts_forget(&cq->ghosts, qp_num);
	}
	lock_drop(&cq->lock);
}

int dca_verbs_qp_create(struct dca_verbs_cq *send_cq, struct ibv_qp *qp,
			const struct dca_verbs_qp_attr *attr,
			struct dca_verbs_qp **out)
{
	const struct verbs_device *device;
	struct dca_verbs_qp_attr settings;
	struct dca_verbs_qp *new;
	int ret;

	if (!send_cq || !qp || !out || qp->send_cq != send_cq->real ||
	    dca_struct_read(attr, sizeof(settings), &settings) ||
	    settings.reserved || settings.flags & ~KNOWN_FLAGS)
		return -EINVAL;
	if (settings.depth > DCA_MAX_DEPTH)
		return -E2BIG;
	device = dca__verbs_device(send_cq->pool);
	ret = dca__verbs_pd_index(device, qp->pd);
	if (ret < 0)
		return ret;

	new = calloc(1, sizeof(*new));
	if (!new)
		return -ENOMEM;
	new->cq = send_cq;
	new->real = qp;
	new->attr = settings;
	new->pd_index = (uint32_t)ret;
	ret = set_up(new, device);
	if (ret) {
		free(new);
		return ret;
	}
	forget_ghost(send_cq->queues, qp->send_cq, qp->qp_num);
	forget_ghost(send_cq->queues, qp->recv_cq, qp->qp_num);
	lock_take(&send_cq->lock);
	send_cq->stats.qps++;
	lock_drop(&send_cq->lock);
	*out = new;
	return 0;
}
