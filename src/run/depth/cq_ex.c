// SPDX-License-Identifier: BSD-2-Clause
#include "cq_ex.h"
#include "../base/cq_readers.h"
#include "records.h"

static int next_poll(struct ibv_cq_ex *ibv)
{
	struct depth_cq *cq = table_find(ibv);
	const int polled = dca_verbs_poll_cq(cq->wrapped, 1, &cq->current);

	if (polled <= 0)
		return polled ? -polled : ENOENT;
	ibv->wr_id = cq->current.wr_id;
	ibv->status = cq->current.status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *ibv)
{
	struct depth_cq *cq = table_find(ibv);

	pthread_mutex_unlock(&cq->poll_mutex);
}

static int start_poll(struct ibv_cq_ex *ibv, struct ibv_poll_cq_attr *attr)
{
	struct depth_cq *cq = table_find(ibv);
	int error;

	if (attr && attr->comp_mask)
		return EINVAL;
	if (cq->context->is_inherited)
		return EACCES;
	pthread_mutex_lock(&cq->poll_mutex);
	error = next_poll(ibv);
	if (error)
		pthread_mutex_unlock(&cq->poll_mutex);
	return error;
}

static const struct ibv_wc *current(struct ibv_cq_ex *ibv)
{
	const struct depth_cq *cq = table_find(ibv);

	return &cq->current;
}

DEFINE_CQ_READERS(current)

void dca__depth_replace_polling(struct ibv_cq_ex *ibv)
{
	ibv->start_poll = start_poll;
	ibv->next_poll = next_poll;
	ibv->end_poll = end_poll;
	SET_CQ_READERS(ibv);
}
