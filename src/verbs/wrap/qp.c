// SPDX-License-Identifier: BSD-2-Clause
/* Wrapping a QP. */
#include "qp.h"
#include "../../core/pool/loan.h"
#include "../post/harvest.h"
#include "../post/watch.h"
#include "dump.h"
#include "provider.h"
#include "receives.h"

#define KNOWN_FLAGS                                                           \
	(DCA_QP_CONTROL | DCA_QP_UNORDERED | DCA_VERBS_QP_PEER_TAKES_WRITES | \
	 DCA_VERBS_QP_NO_POOL)

static int read_attr(const struct dca_verbs_qp_attr *given,
		     struct dca_verbs_qp_attr *attr)
{
	if (dca_struct_read(given, sizeof(*attr), attr) || attr->reserved ||
	    attr->reserved2 || attr->flags & ~KNOWN_FLAGS ||
	    attr->receive_flags & ~DCA_VERBS_RECEIVE_FIT)
		return -EINVAL;
	if (attr->receive_size && attr->flags & DCA_VERBS_QP_NO_POOL)
		return -EINVAL;
	if (attr->receive_size ?
		    attr->max_receives &&
			    attr->min_receives > attr->max_receives :
		    attr->min_receives || attr->max_receives ||
			    attr->receive_flags)
		return -EINVAL;
	return attr->depth > DCA_MAX_DEPTH ? -E2BIG : 0;
}

static struct dca_verbs_qp *take_place(struct hub *hub, uint32_t *index)
{
	struct table *table = &hub->wrappers;
	struct dca_verbs_qp *place = NULL;

	pthread_mutex_lock(&hub->lock);
	if (!table_add(table, index)) {
		place = table_at(table, *index);
		unpoison(place, sizeof(struct dca_verbs_qp));
	}
	pthread_mutex_unlock(&hub->lock);
	return place;
}

void dca__qp_free(struct dca_verbs_qp *qp)
{
	struct hub *hub = qp->cq->hub;
	uint32_t index = qp->index;

	poison(qp, sizeof(*qp));
	pthread_mutex_lock(&hub->lock);
	dca__table_remove(&hub->wrappers, index);
	/* One empty chunk may stay, or a QP that comes and goes would fault it in. */
	if (hub->wrappers.empty.next != hub->wrappers.empty.prev)
		dca__table_trim(&hub->wrappers);
	pthread_mutex_unlock(&hub->lock);
}

static struct dca_verbs_qp *new_qp(struct dca_verbs_cq *cq, struct ibv_qp *real,
				   const struct dca_verbs_qp_attr *attr)
{
	uint32_t index;
	struct dca_verbs_qp *qp = take_place(cq->hub, &index);

	if (!qp)
		return NULL;
	*qp = (struct dca_verbs_qp){
		.name = cq->name_base + real->qp_num,
		.user_data = attr->user_data,
		.cq = cq,
		.real = real,
		.may_copy = !(cq->hub->device->attr.flags &
			      DCA_VERBS_NO_CPU_ACCESS) &&
			    !(attr->flags & DCA_VERBS_QP_NO_POOL),
		.attr = *attr,
		.index = index,
	};
	fifo_init(&qp->requests);
	fifo_init(&qp->reserves);
	fifo_init(&qp->spent);
	list_init(&qp->active_node);
	list_init(&qp->ready_node);
	list_init(&qp->event_node);
	return qp;
}

/* Claims the QP's name, and finds the wrapper of its receive CQ. */
static int enter_directory(struct dca_verbs_qp *qp)
{
	struct hub *hub = qp->cq->hub;
	struct verbs_wrappers *wrappers = &hub->device->wrappers;
	uint64_t *key;
	int ret;

	pthread_mutex_lock(&wrappers->lock);
	ret = map_add(&wrappers->qps, &qp->name);
	key = map_find(&wrappers->cqs, (uintptr_t)qp->real->recv_cq);
	if (key && container_of(key, struct dca_verbs_cq, key)->hub == hub)
		qp->recv_cq = container_of(key, struct dca_verbs_cq, key);
	pthread_mutex_unlock(&wrappers->lock);
	return ret;
}

static void leave_directory(struct dca_verbs_qp *qp)
{
	struct verbs_wrappers *wrappers = &qp->cq->hub->device->wrappers;

	pthread_mutex_lock(&wrappers->lock);
	map_remove(&wrappers->qps, &qp->name);
	pthread_mutex_unlock(&wrappers->lock);
}

static int join_cq(struct dca_verbs_qp *qp, struct dca_verbs_cq *cq)
{
	int ret;

	lock_take(&cq->lock);
	/* If a destroyed QP had this number, its last flushes have come by now. */
	if (dca__ghosts_have(&cq->ghosts, qp->real->qp_num)) {
		dca__cq_refresh(cq, false);
		dca__harvest(cq, UINT32_MAX);
		dca__ghosts_forget(&cq->ghosts, qp->real->qp_num);
	}
	ret = map_add(&cq->qps, &qp->name);
	lock_drop(&cq->lock);
	return ret;
}

static void leave_cq(struct dca_verbs_qp *qp, struct dca_verbs_cq *cq)
{
	lock_take(&cq->lock);
	map_remove(&cq->qps, &qp->name);
	lock_drop(&cq->lock);
}

void dca__qp_unwrap(struct dca_verbs_qp *qp)
{
	leave_cq(qp, qp->cq);
	if (qp->recv_cq)
		leave_cq(qp, qp->recv_cq);
	dca__receives_close(qp);
	leave_directory(qp);
}

static void count_sender(struct dca_verbs_qp *qp)
{
	struct dca_verbs_cq *cq = qp->cq;

	lock_take(&cq->lock);
	cq->room.senders++;
	dca__room_plan(&cq->room);
	if (qp->receives && qp->real->qp_type == IBV_QPT_RC && !qp->reads_lag) {
		qp->checks_rnr_timer = true;
		list_add_tail(&cq->active, &qp->active_node);
		dca__cq_refresh(cq, true);
	}
	lock_drop(&cq->lock);
}

/* Expects upkeep_lock. */
static int wrap(struct dca_verbs_qp *qp, uint32_t receives)
{
	int ret = enter_directory(qp);

	if (!ret)
		ret = dca__receives_open(qp, receives);
	if (ret) {
		leave_directory(qp);
		return ret;
	}
	ret = join_cq(qp, qp->cq);
	if (!ret && qp->recv_cq && qp->recv_cq != qp->cq)
		ret = join_cq(qp, qp->recv_cq);
	if (!ret)
		ret = dca__receives_start(qp);
	if (ret)
		dca__qp_unwrap(qp);
	else
		count_sender(qp);
	return ret;
}

static int set_up(struct dca_verbs_qp *qp)
{
	struct hub *hub = qp->cq->hub;
	uint32_t receives;
	int ret = dca__provider_describe_qp(qp, qp->attr.created, &receives);

	qp->attr.created = NULL;
	if (ret)
		return ret;
	if (!qp->real_depth && (qp->depth || !qp->attr.receive_size))
		return -EINVAL;
	ret = dca__borrower_init(&qp->borrower, hub->service,
				 qp->attr.flags & DCA_QP_CONTROL,
				 qp->attr.dest_gid);
	if (ret)
		return ret;
	pthread_mutex_lock(&hub->upkeep_lock);
	ret = wrap(qp, receives);
	pthread_mutex_unlock(&hub->upkeep_lock);
	if (ret)
		dca__borrower_free(&qp->borrower);
	else
		dca__dump_enlist(qp);
	return ret;
}

int dca_verbs_qp_create(struct dca_verbs_cq *send_cq, struct ibv_qp *qp,
			const struct dca_verbs_qp_attr *attr,
			struct dca_verbs_qp **out)
{
	struct dca_verbs_qp_attr settings;
	struct dca_verbs_qp *new;
	int cancel_state, ret;

	if (!send_cq || !qp || !out || qp->send_cq != send_cq->real)
		return -EINVAL;
	ret = read_attr(attr, &settings);
	if (!ret && settings.flags & DCA_VERBS_QP_NO_POOL)
		ret = send_cq->domain ? 0 : -EINVAL;
	else if (!ret)
		ret = dca__verbs_pd_index(send_cq->hub->device, qp->pd);
	if (ret < 0)
		return ret;
	new = new_qp(send_cq, qp, &settings);
	if (!new)
		return -ENOMEM;
	new->pd_index = (uint8_t)ret;

	cancel_state = defer_cancel();
	ret = set_up(new);
	allow_cancel(cancel_state);
	if (ret)
		dca__qp_free(new);
	else
		*out = new;
	return ret;
}
