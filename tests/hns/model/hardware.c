// SPDX-License-Identifier: BSD-2-Clause
/*
 * The model's device, which digests sends instead of delivering them. It reads
 * each WQE as late as it can, at the poll, and through the pages that the
 * allocator gave the QP. So a wrong page table, a wrong ATTACH offset or an
 * early free shows as a bad WQE or a wrong digest.
 */
#include "state.h"

void model_schedule(struct hns_model *model, struct model_object *object)
{
	const struct standin_qp *qp = &object->qp;

	if (qp->executed == qp->posted ||
	    (qp->halted && qp->state != STANDIN_ERR))
		standin_unlink(&object->running);
	else if (!standin_linked(&object->running))
		standin_move_last(&model->running, &object->running);
}

static enum standin_cqe_status
execute(struct hns_model *model, struct model_object *object, bool *signaled)
{
	const enum standin_cqe_status status = object->next_status;
	struct standin_wqe wqe;

	if (object->qp.state == STANDIN_ERR)
		return STANDIN_CQE_FLUSHED;
	if (!standin_read_wqe(&model->standin, &object->qp, &wqe))
		return STANDIN_CQE_BAD_WQE;
	for (uint32_t i = 0; i < wqe.sge_count; i++)
		object->digest = standin_digest(
			object->digest,
			(const uint8_t *)(uintptr_t)wqe.sges[i].address,
			wqe.sges[i].length);
	*signaled = wqe.signaled;
	object->next_status = STANDIN_CQE_OK;
	return status;
}

int model_next_cqe(struct hns_model *model, struct standin_cqe *cqe)
{
	while (standin_linked(&model->running)) {
		struct model_object *object = standin_container(
			model->running.next, struct model_object, running);
		bool signaled = false;
		const enum standin_cqe_status status =
			execute(model, object, &signaled);

		*cqe = (struct standin_cqe){
			.qp_num = object->qp.qp_num,
			.wqe_index = standin_retire_wqe(&object->qp, status),
			.status = status,
			.digest = object->digest,
		};
		/* QPs take turns. */
		standin_unlink(&object->running);
		model_schedule(model, object);
		if (signaled || status != STANDIN_CQE_OK)
			return 0;
	}
	return -EAGAIN;
}
