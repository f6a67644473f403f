// SPDX-License-Identifier: BSD-2-Clause
#include <check.h>

#include "rig.h"

static struct hns_model *model;

void rig_open(void)
{
	model = hns_model_create(&(struct hns_model_attr){
		.numbering = rig_numbering(), .status_qps = RIG_STATUS_QPS });
	ck_assert_ptr_nonnull(model);
	rig.fd = hns_model_fd(model);
	rig.attr = hns_model_backend_attr(model);
}

void rig_close(void)
{
	ck_assert_uint_eq(hns_model_stats(model).faults, 0);
	hns_model_destroy(model);
}

int rig_create_qp(const struct standin_qp_request *shape,
		  struct hns_model_qp *qp)
{
	return hns_model_create_qp(model, shape, qp);
}

int rig_modify_qp(uint32_t handle, enum standin_state state, uint32_t *dcan)
{
	return hns_model_modify_qp(model, handle, state, dcan);
}

int rig_destroy_qp(uint32_t handle)
{
	return hns_model_destroy_qp(model, handle);
}

int rig_doorbell(uint32_t handle, uint32_t head)
{
	return hns_model_doorbell(model, handle, head);
}

int rig_poll(struct standin_cqe *cqe)
{
	return hns_model_poll(model, cqe);
}

uint64_t rig_pinned_bytes(void)
{
	return hns_model_stats(model).pinned_bytes;
}

void rig_wait(uint64_t ns)
{
	hns_model_advance(model, ns);
}

int rig_remove_device(void)
{
	hns_model_remove_device(model);
	return 0;
}
