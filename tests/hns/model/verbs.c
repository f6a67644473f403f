// SPDX-License-Identifier: BSD-2-Clause
/* What a provider does to its QPs other than through the DCA methods. */
#include "state.h"

static int create_qp(struct hns_model *model,
		     const struct standin_qp_request *shape,
		     struct hns_model_qp *qp)
{
	struct model_object *object;
	int ret;

	if (model->removed)
		return -EIO;
	object = model_new_object(model);
	if (!object)
		return -ENOMEM;
	ret = standin_create_qp(&object->qp, model->next_qp_num++, shape);
	if (ret) {
		model_free_object(model, object);
		return ret;
	}
	object->is_qp = true;
	object->digest = STANDIN_EMPTY_DIGEST;
	qp->cap_flags = standin_cap_flags(&object->qp);
	qp->handle = object->handle;
	qp->qp_num = object->qp.qp_num;
	return 0;
}

static int unlock(struct hns_model *model, int ret)
{
	pthread_mutex_unlock(&model->mutex);
	return ret;
}

/* Takes the mutex, whatever it returns. */
static int lock_qp(struct hns_model *model, uint32_t handle,
		   struct model_object **object)
{
	pthread_mutex_lock(&model->mutex);
	return model->removed ? -EIO :
				model_find_object(model, handle, true, object);
}

int hns_model_create_qp(struct hns_model *model,
			const struct standin_qp_request *shape,
			struct hns_model_qp *qp)
{
	pthread_mutex_lock(&model->mutex);
	return unlock(model, create_qp(model, shape, qp));
}

int hns_model_modify_qp(struct hns_model *model, uint32_t handle,
			enum standin_state state, uint32_t *dcan)
{
	struct model_object *object;
	int ret = lock_qp(model, handle, &object);

	if (!ret && object->users == MODEL_EXCLUSIVE)
		ret = -EBUSY;
	if (!ret)
		ret = standin_modify_qp(&model->standin, &object->qp, state);
	if (ret)
		return unlock(model, ret);
	if (state == STANDIN_RESET)
		object->digest = STANDIN_EMPTY_DIGEST;
	model_schedule(model, object);
	if (dcan)
		*dcan = object->qp.dcan;
	return unlock(model, 0);
}

int hns_model_fail_qp(struct hns_model *model, uint32_t handle)
{
	struct model_object *object;
	int ret = lock_qp(model, handle, &object);

	if (!ret) {
		standin_fail_qp(&model->standin, &object->qp);
		model_schedule(model, object);
	}
	return unlock(model, ret);
}

int hns_model_destroy_qp(struct hns_model *model, uint32_t handle)
{
	struct model_object *object;
	int ret = lock_qp(model, handle, &object);

	if (!ret && object->users)
		ret = -EBUSY;
	if (!ret)
		model_free_object(model, object);
	return unlock(model, ret);
}

int hns_model_doorbell(struct hns_model *model, uint32_t handle, uint32_t head)
{
	struct model_object *object;
	int ret = lock_qp(model, handle, &object);

	if (!ret) {
		standin_doorbell(&model->standin, &object->qp, head);
		model_schedule(model, object);
	}
	return unlock(model, ret);
}

int hns_model_poll(struct hns_model *model, struct standin_cqe *cqe)
{
	pthread_mutex_lock(&model->mutex);
	if (model->removed)
		return unlock(model, -EIO);
	return unlock(model, model_next_cqe(model, cqe));
}

int hns_model_fail_wqe(struct hns_model *model, uint32_t handle,
		       enum standin_cqe_status status)
{
	struct model_object *object;
	int ret = lock_qp(model, handle, &object);

	if (!ret)
		object->next_status = status;
	return unlock(model, ret);
}

int hns_model_skip(struct hns_model *model, uint32_t handle, uint32_t head)
{
	struct model_object *object;
	int ret = lock_qp(model, handle, &object);

	if (!ret) {
		standin_unlink(&object->running);
		object->qp.resume_at[STANDIN_SQ] = STANDIN_NO_OFFSET;
		object->qp.resume_at[STANDIN_EXT_SGE] = STANDIN_NO_OFFSET;
		object->qp.posted = head;
		object->qp.executed = head;
	}
	return unlock(model, ret);
}

int hns_model_drop_buffer(struct hns_model *model, uint32_t handle)
{
	struct model_object *object;
	int ret = lock_qp(model, handle, &object);

	if (!ret)
		standin_drop_buffer(&model->standin, &object->qp);
	return unlock(model, ret);
}

int hns_model_set_busy(struct hns_model *model, uint32_t handle, bool busy)
{
	struct model_object *object;
	int ret = lock_qp(model, handle, &object);

	if (!ret)
		object->qp.busy = busy;
	return unlock(model, ret);
}

const void *hns_model_page(struct hns_model *model, uint32_t handle,
			   uint32_t index)
{
	struct model_object *object;
	const void *page = NULL;

	if (!lock_qp(model, handle, &object) && object->qp.buffer &&
	    index < object->qp.page_count)
		page = object->qp.buffer[index]->bytes;
	unlock(model, 0);
	return page;
}
