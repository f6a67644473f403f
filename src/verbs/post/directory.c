// SPDX-License-Identifier: BSD-2-Clause
#include <search.h>

#include "directory.h"
#include "harvest.h"

static struct dca_verbs_cq *find_wrapper(struct verbs_queues *queues,
					 const struct ibv_cq *real)
{
	list_for_each(node, &queues->cqs) {
		struct dca_verbs_cq *cq =
			container_of(node, struct dca_verbs_cq, node);

		if (cq->real == real)
			return cq;
	}
	return NULL;
}

struct dca_verbs_cq *dca__cq_lock_wrapper(struct verbs_queues *queues,
					  const struct ibv_cq *real)
{
	struct dca_verbs_cq *cq;

	pthread_mutex_lock(&queues->cqs_lock);
	cq = find_wrapper(queues, real);
	if (cq)
		lock_take(&cq->lock);
	pthread_mutex_unlock(&queues->cqs_lock);
	return cq;
}

void dca__cqs_harvest(struct verbs_queues *queues, const struct dca_pool *pool,
		      bool (*matches)(const struct ibv_wc *wc, const void *key),
		      const void *key)
{
	pthread_mutex_lock(&queues->cqs_lock);
	list_for_each(node, &queues->cqs) {
		struct dca_verbs_cq *cq =
			container_of(node, struct dca_verbs_cq, node);

		if (cq->pool != pool)
			continue;
		lock_take(&cq->lock);
		dca__harvest(cq, UINT32_MAX);
		if (matches)
			dca__harvest_purge(cq, matches, key);
		lock_drop(&cq->lock);
	}
	pthread_mutex_unlock(&queues->cqs_lock);
}

int dca__cq_enlist(struct dca_verbs_cq *cq)
{
	struct verbs_queues *queues = cq->queues;
	bool taken;

	pthread_mutex_lock(&queues->cqs_lock);
	taken = find_wrapper(queues, cq->real);
	if (!taken)
		list_add_tail(&queues->cqs, &cq->node);
	pthread_mutex_unlock(&queues->cqs_lock);
	return taken ? -EEXIST : 0;
}

int dca__cq_unlist(struct dca_verbs_cq *cq)
{
	bool busy;

	pthread_mutex_lock(&cq->queues->cqs_lock);
	lock_take(&cq->lock);
	busy = cq->stats.qps;
	if (!busy)
		list_remove(&cq->node);
	lock_drop(&cq->lock);
	pthread_mutex_unlock(&cq->queues->cqs_lock);
	return busy ? -EBUSY : 0;
}

static int compare_names(const void *left, const void *right)
{
	const struct qp_name *a = left, *b = right;

	if (a->context != b->context)
		return (uintptr_t)a->context < (uintptr_t)b->context ? -1 : 1;
	return (a->number > b->number) - (a->number < b->number);
}

int dca__qp_enlist(struct dca_verbs_qp *qp)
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

int dca_verbs_cq_find_qp(struct dca_verbs_cq *cq, uint32_t qp_num,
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
