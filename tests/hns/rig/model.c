// SPDX-License-Identifier: BSD-2-Clause
#include <check.h>
#include <unistd.h>

#include "../standin/standin.h"
#include "rig.h"

static struct hns_model *model;
static uint64_t faults_taken;

void rig_open(void)
{
	model = hns_model_create(&(struct hns_model_attr){
		.numbering = rig_numbering(), .status_qps = RIG_STATUS_QPS });
	ck_assert_ptr_nonnull(model);
	faults_taken = 0;
	rig.fd = hns_model_fd(model);
	rig.attr = hns_model_backend_attr(model);
}

void rig_close(void)
{
	ck_assert_uint_eq(rig_take_faults(), 0);
	hns_model_destroy(model);
}

uint32_t rig_register(void *bytes, size_t size)
{
	(void)bytes;
	(void)size;
	return 0;
}

int rig_create_qp(uint32_t send_wqes, uint32_t send_sges,
		  struct hns_model_qp *qp)
{
	struct standin_caps caps = { .send_wqes = send_wqes,
				     .send_sges = send_sges };
	struct standin_qp_request shape;
	int ret = standin_derive_shape(&caps, false, &shape);

	return ret ? ret : hns_model_create_qp(model, &shape, qp);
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

void rig_fail_wqe(uint32_t handle)
{
	ck_assert_int_eq(hns_model_fail_wqe(model, handle, STANDIN_CQE_GENERAL),
			 0);
}

void rig_fail_qp(uint32_t handle)
{
	ck_assert_int_eq(hns_model_fail_qp(model, handle), 0);
}

void rig_fail_firmware(void)
{
	hns_model_fail(model, STANDIN_ATTACH, -EIO, 1);
}

static void dawdle(void *context, enum hns_model_point point,
		   struct wire_call *call)
{
	(void)context;
	if (point == HNS_MODEL_BEFORE &&
	    (call->method == STANDIN_ATTACH || call->method == STANDIN_DETACH))
		usleep(RIG_SLOW_MS * 1000);
}

void rig_slow_methods(bool slow)
{
	hns_model_set_hook(model, slow ? dawdle : NULL, NULL);
}

uint64_t rig_take_faults(void)
{
	const uint64_t before = faults_taken;

	faults_taken = hns_model_stats(model).faults;
	return faults_taken - before;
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
