/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One open hns context, for the tests that run both on the model (model.c) and
 * on the module in a guest (kernel.c). HNS_NUMBERING=2021 in the environment
 * says that REG has the early numbering.
 */
#ifndef HNS_RIG_H
#define HNS_RIG_H

#include "../model/model.h"

#define RIG_STATUS_QPS 2048

struct rig {
	struct dca_hns_attr attr;
	int fd;
};

extern struct rig rig;

enum dca_hns_numbering rig_numbering(void);
/* These two fail the test themselves; close does so after any fault. */
void rig_open(void);
void rig_close(void);

int rig_create_qp(const struct standin_qp_request *shape,
		  struct hns_model_qp *qp);
int rig_modify_qp(uint32_t handle, enum standin_state state, uint32_t *dcan);
int rig_destroy_qp(uint32_t handle);
int rig_doorbell(uint32_t handle, uint32_t head);
int rig_poll(struct standin_cqe *cqe);

/* As the kernel counts them. */
uint64_t rig_pinned_bytes(void);
/* Let this long pass for the kernel. */
void rig_wait(uint64_t ns);
/* Safe beside calls on other threads. In a guest it lasts until insmod. */
int rig_remove_device(void);

/* Guest only: open a device by name and get its context, or fail the test. */
int rig_open_device(const char *name, struct standin_context_reply *reply);

#endif
