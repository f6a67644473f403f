// SPDX-License-Identifier: BSD-2-Clause
/* How wrapped CQs and QPs find an SRQ among the backend's, and lock it. */
#include "srq.h"

static struct dca_verbs_srq *srq_of(struct list *node)
{
	return container_of(node, struct dca_verbs_srq, node);
}

static void refill_and_unlock(struct dca_verbs_srq *srq)
{
	if (srq) {
		dca__srq_refill(srq);
		lock_drop(&srq->lock);
	}
}

bool dca__srq_visit(struct srq_visit *visit, uint64_t wr_id)
{
	if (visit->srq && srq_owns(visit->srq, wr_id))
		return true;
	if (!visit->reading)
		pthread_rwlock_rdlock(&visit->queues->srqs_lock);
	visit->reading = true;
	list_for_each(node, &visit->queues->srqs) {
		if (!srq_owns(srq_of(node), wr_id))
			continue;
		refill_and_unlock(visit->srq);
		visit->srq = srq_of(node);
		lock_take(&visit->srq->lock);
		return true;
	}
	return false;
}

void dca__srq_leave(struct srq_visit *visit)
{
	refill_and_unlock(visit->srq);
	if (visit->reading)
		pthread_rwlock_unlock(&visit->queues->srqs_lock);
}

void dca__srqs_feed(struct verbs_queues *queues, const struct dca_pool *pool)
{
	pthread_rwlock_rdlock(&queues->srqs_lock);
	list_for_each(node, &queues->srqs) {
		if (srq_of(node)->pool == pool) {
			lock_take(&srq_of(node)->lock);
			refill_and_unlock(srq_of(node));
		}
	}
	pthread_rwlock_unlock(&queues->srqs_lock);
}

void dca__srq_lose_qp(struct verbs_queues *queues, const struct ibv_srq *real,
		      uint64_t retry_span_ns)
{
	pthread_rwlock_rdlock(&queues->srqs_lock);
	list_for_each(node, &queues->srqs) {
		struct dca_verbs_srq *srq = srq_of(node);

		lock_take(&srq->lock);
		if (srq->real == real)
			dca__srq_suspect(srq, retry_span_ns);
		lock_drop(&srq->lock);
	}
	pthread_rwlock_unlock(&queues->srqs_lock);
}
