// SPDX-License-Identifier: BSD-2-Clause
/* Wrapping a QP, and the backend's tree of them. */
#include <search.h>
#include <stdlib.h>

#include "post.h"

#define RING_FLAGS (DCA_QP_CONTROL | DCA_QP_UNORDERED)
#define KNOWN_FLAGS (RING_FLAGS | DCA_VERBS_PEER_TAKES_WRITES)
#define LONGEST_SLOT ((uint64_t)INT32_MAX & ~(uint64_t)(DCA_PAGE_SIZE - 1))

static int compare_names(const void *left, const void *right)
{
	const struct qp_name *a = left, *b = right;

	if (a->context != b->context)
		return (uintptr_t)a->context < (uintptr_t)b->context ? -1 : 1;
	return (a->number > b->number) - (a->number < b->number);
}

static int enlist(struct dca_verbs_qp *qp)
{
	struct verbs_queues *queues = qp->cq->queues;
	struct qp_name **found;
	int ret;

	pthread_mutex_lock(&queues->qps_lock);
	found = tsearch(&qp->name, &queues->qps, compare_names);
	if (found)
		ret = *found == &qp->name ? 0 : -EEXIST;
	else
		ret = -ENOMEM;
	pthread_mutex_unlock(&queues->qps_lock);
	return ret;
}

void dca__qp_unlist(struct dca_verbs_qp *qp)
{
	struct verbs_queues *queues = qp->cq->queues;

	pthread_mutex_lock(&queues->qps_lock);
	tdelete(&qp->name, &queues->qps, compare_names);
	pthread_mutex_unlock(&queues->qps_lock);
}

int dca_verbs_cq_find(struct dca_verbs_cq *cq, uint32_t qp_num,
		      uint64_t *user_data)
{
	struct qp_name name = { .number = qp_num }, **found;

	if (!cq || !user_data)
		return -EINVAL;
	name.context = cq->real->context;
	pthread_mutex_lock(&cq->queues->qps_lock);
	found = tfind(&name, &cq->queues->qps, compare_names);
	if (found)
		*user_data = container_of(*found, struct dca_verbs_qp, name)
				     ->attr.user_data;
	pthread_mutex_unlock(&cq->queues->qps_lock);
	return found ? 0 : -ENOENT;
}

int dca__qp_create_ring(struct dca_verbs_qp *qp, uint32_t depth, uint32_t flags,
			struct dca_qp **ring)
{
	static const uint8_t no_dest[DCA_GID_SIZE];
	struct dca_qp_attr attr = {
		.struct_size = sizeof(attr),
		.send.depth = depth,
		.flags = DCA_QP_SPARSE | flags | (qp->attr.flags & RING_FLAGS),
		.user_data = (uintptr_t)qp,
		.service = qp->cq->service,
	};
	uint64_t size = dca_service_room(
		attr.service, attr.flags & DCA_QP_CONTROL,
		memcmp(qp->attr.dest_gid, no_dest, DCA_GID_SIZE) != 0);
	int ret = -E2BIG;

	memcpy(attr.dest_gid, qp->attr.dest_gid, DCA_GID_SIZE);
	/* A slot is rounded up, and must fit in one mem too. */
	for (size = smaller(size, LONGEST_SLOT); size && ret == -E2BIG;
	     size -= size / 16 + 1) {
		attr.send.slot_size = (uint32_t)size;
		ret = dca_qp_create(qp->cq->pool, &attr, ring);
	}
	return ret ? ret : (int)attr.send.slot_size;
}

/* siw, irdma and others say that every QP has sq_sig_all, so ask of one without. */
static enum honesty test_provider(const struct ibv_qp *like)
{
	struct ibv_qp_init_attr init = {
		.send_cq = like->send_cq,
		.recv_cq = like->send_cq,
		.cap = { 1, 1, 1, 1, 0 },
		.qp_type = like->qp_type,
	};
	struct ibv_qp *qp = ibv_create_qp(like->pd, &init);
	enum honesty verdict = UNTESTED;
	struct ibv_qp_attr attr;

	if (!qp)
		return UNTESTED;
	if (!ibv_query_qp(qp, &attr, IBV_QP_CAP, &init))
		verdict = init.sq_sig_all ? DISHONEST : HONEST;
	ibv_destroy_qp(qp);
	return verdict;
}

static bool believes_sig_all(struct dca_verbs_cq *cq, const struct ibv_qp *real)
{
	enum honesty verdict = atomic_load(&cq->about_sig_all);

	if (verdict == UNTESTED) {
		verdict = test_provider(real);
		atomic_store(&cq->about_sig_all, verdict);
	}
	if (verdict == UNTESTED)
		return real->context->device->transport_type !=
		       IBV_TRANSPORT_IWARP;
	return verdict == HONEST;
}

static int learn_sizes(struct dca_verbs_qp *qp)
{
	struct ibv_qp_init_attr init = { 0 };
	struct ibv_qp_attr attr = { 0 };
	int ret = ibv_query_qp(qp->real, &attr, IBV_QP_CAP, &init);

	if (ret)
		return dca__verbs_error(qp->real->pd, verbs_errno(ret));
	if (!init.cap.max_send_wr)
		return -EINVAL;
	qp->real_depth = (uint32_t)smaller(init.cap.max_send_wr, DCA_MAX_DEPTH);
	qp->depth = qp->attr.depth ? qp->attr.depth : qp->real_depth;
	qp->max_entries = init.cap.max_send_sge;
	if (init.sq_sig_all && believes_sig_all(qp->cq, qp->real))
		qp->all_flags |= ASKED;
	return 0;
}

static void choose_signals(struct dca_verbs_qp *qp)
{
	uint32_t every = qp->attr.signal_every;

	qp->unordered = qp->attr.flags & DCA_QP_UNORDERED;
	qp->reads_lag = qp->real->context->device->transport_type ==
			IBV_TRANSPORT_IWARP;
	if (qp->unordered) {
		qp->all_flags |= MAY_LAG;
		every = 1;
	}
	qp->signal_every = every ? every : UINT32_MAX;
	if (every > 1 && qp->real->qp_type == IBV_QPT_RC) {
		qp->may_be_quiet = qp->attr.flags & DCA_VERBS_PEER_TAKES_WRITES;
		qp->awaits_write = !qp->may_be_quiet;
	}
}

static int create_slots(struct dca_verbs_qp *qp,
			const struct verbs_device *device)
{
	/* An unordered ring is full when its oldest slot is a depth behind. */
	int ret = dca__qp_create_ring(
		qp, qp->unordered ? DCA_MAX_DEPTH : qp->depth, 0, &qp->slots);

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
	int ret = learn_sizes(qp);

	qp->name = (struct qp_name){ qp->real->context, qp->real->qp_num };
	qp->flights_end = &qp->oldest;
	qp->held_end = &qp->first_held;
	list_init(&qp->unnamed);
	list_init(&qp->named);
	list_init(&qp->ready_node);
	list_init(&qp->quiet_node);
	list_init(&qp->turn_node);
	choose_signals(qp);
	if (!ret)
		ret = create_slots(qp, device);
	if (ret)
		return ret;
	ret = enlist(qp);
	if (ret)
		dca_qp_destroy(qp->slots);
	return ret;
}

/* If a destroyed QP had this number, its last flushes are on the CQ by now. */
static void lay_ghost(struct verbs_queues *queues, const struct ibv_cq *real,
		      uint32_t qp_num)
{
	struct dca_verbs_cq *cq = dca__cq_lock_wrapper(queues, real);

	if (!cq)
		return;
	if (dca__is_ghost(cq, qp_num)) {
		dca__harvest(cq, UINT32_MAX);
		dca__ghost_forget(cq, qp_num);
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
	lay_ghost(send_cq->queues, qp->send_cq, qp->qp_num);
	lay_ghost(send_cq->queues, qp->recv_cq, qp->qp_num);
	lock_take(&send_cq->lock);
	send_cq->stats.qps++;
	lock_drop(&send_cq->lock);
	*out = new;
	return 0;
}
