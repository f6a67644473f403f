// SPDX-License-Identifier: BSD-2-Clause
/*
 * Which receives a QP that is not wrapped may hold. One that is missing from a
 * list of the SRQ's QPs can never hold a receive that was consumed before it.
 */
#include "srq.h"

/* @qp_num comes first, so that a number can be compared with one of these. */
struct listed_qp {
	uint32_t qp_num;
	bool is_ours;
	uint64_t low; /* as a stranger, it holds no id below this */
};

static int compare_numbers(const void *one, const void *other)
{
	uint32_t a = *(const uint32_t *)one, b = *(const uint32_t *)other;

	return (a > b) - (a < b);
}

static struct listed_qp *find_listed(const struct qp_list *list,
				     uint32_t qp_num)
{
	return list->count ? bsearch(&qp_num, list->qps, list->count,
				     sizeof(*list->qps), compare_numbers) :
			     NULL;
}

static void mark_ours(struct qp_list *list, const struct ibv_qp *real)
{
	struct listed_qp *qp = real ? find_listed(list, real->qp_num) : NULL;

	if (qp)
		qp->is_ours = true;
}

static const struct ibv_qp *any_of_ours(const struct dca_verbs_srq *srq)
{
	if (!list_empty(&srq->receivers))
		return list_first(&srq->receivers, struct receiver, node)->real;
	return srq->leaving ? srq->leaving : srq->loopback.qp;
}

static int fetch(struct dca_verbs_srq *srq, const struct ibv_qp *member,
		 struct qp_list *list)
{
	uint32_t *qp_nums;
	int count;

	lock_take(&srq->lock);
	list->consumed = srq->queue.first_posted;
	lock_drop(&srq->lock);
	count = dca__list_srq_qps(srq->queue.srq, member->qp_num,
				  &srq->in_kernel, &qp_nums);
	if (count < 0)
		return count;
	list->count = (uint32_t)count;
	list->qps = calloc(list->count, sizeof(*list->qps));
	for (uint32_t i = 0; list->qps && i < list->count; i++)
		list->qps[i].qp_num = qp_nums[i];
	free(qp_nums);
	return list->qps ? 0 : -ENOMEM;
}

/*
 * A wrapper is stopped before it goes, so its QP starts afresh as a stranger. A
 * number that has passed to a new QP keeps a bound that is only too low.
 */
static bool bound_strangers(struct qp_list *list, const struct qp_list *last,
			    const struct qp_list *older)
{
	bool has_strangers = false;

	list->low = list->consumed;
	for (uint32_t i = 0; i < list->count; i++) {
		struct listed_qp *qp = &list->qps[i];
		const struct listed_qp *before = find_listed(last, qp->qp_num);

		/* A destroy that fails can leave it out of a list. */
		if (!before)
			before = find_listed(older, qp->qp_num);
		qp->low = before ? before->low : last->consumed;
		if (qp->is_ours)
			qp->low = list->consumed;
		list->low = min_u64(list->low, qp->low);
		has_strangers |= !qp->is_ours;
	}
	return has_strangers;
}

static void warn_once(struct dca_verbs_srq *srq, int error)
{
	if (!srq->was_unlisted)
		dca_service_log(srq->queue.hub->service, DCA_LOG_WARNING,
				"cannot list an SRQ's QPs (error %d), so "
				"its lost receives keep their leases",
				error);
	srq->was_unlisted = true;
}

void dca__srq_look_for_strangers(struct dca_verbs_srq *srq)
{
	const struct ibv_qp *member = any_of_ours(srq);
	struct qp_list list = { 0 }, last = srq->listed;
	bool has_strangers;
	int ret;

	ret = member ? fetch(srq, member, &list) : -ENOENT;
	if (ret) {
		if (member)
			warn_once(srq, ret);
		lock_take(&srq->lock);
		srq->has_strangers = true;
		lock_drop(&srq->lock);
		return;
	}
	list_for_each(node, &srq->receivers)
		mark_ours(&list,
			  container_of(node, struct receiver, node)->real);
	mark_ours(&list, srq->leaving);
	mark_ours(&list, srq->loopback.qp);
	has_strangers = bound_strangers(&list, &last, &srq->older);
	/*
	 * The list before counts too. The CQs have been emptied since, of
	 * any last message of a QP that it lacks. And some kernels stop listing a QP
	 * as they begin to destroy it.
	 */
	srq->strangers_low = min_u64(last.low, list.low);
	free(srq->older.qps);
	srq->older = last;
	srq->listed = list;

	lock_take(&srq->lock);
	srq->has_strangers = has_strangers;
	lock_drop(&srq->lock);
}
