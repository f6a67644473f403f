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
#define RIG_SLOW_MS 50

struct rig {
	struct dca_hns_attr attr;
	int fd;
	bool lacks_sq_record; /* Guest only: for the QPs created from now on. */
};

extern struct rig rig;

enum dca_hns_numbering rig_numbering(void);
/* These two fail the test themselves; close does so after any fault. */
void rig_open(void);
void rig_close(void);

/* The key by which sends may name this memory. */
uint32_t rig_register(void *bytes, size_t size);
/* A DCA QP with no receive ring. The kernel sizes its buffer. */
int rig_create_qp(uint32_t send_wqes, uint32_t send_sges,
		  struct hns_model_qp *qp);
int rig_modify_qp(uint32_t handle, enum standin_state state, uint32_t *dcan);
int rig_destroy_qp(uint32_t handle);
/* The device reads no WQE before the poll. */
int rig_doorbell(uint32_t handle, uint32_t head);
int rig_poll(struct standin_cqe *cqe);

/* The next WQE, which must be this QP's, ends with status 0x23. */
void rig_fail_wqe(uint32_t handle);
/* A fatal event, at which the kernel moves the QP to ERR by itself. */
void rig_fail_qp(uint32_t handle);
/* The firmware fails the next new attachment. */
void rig_fail_firmware(void);
/* Make ATTACH and DETACH hold a QP's handle for a while, or no longer. */
void rig_slow_methods(bool slow);

/* How many faults the device has seen since this was last called. */
uint64_t rig_take_faults(void);
/* As the kernel counts them, less what the rig itself has pinned. */
uint64_t rig_pinned_bytes(void);
/* Let this long pass for the kernel. */
void rig_wait(uint64_t ns);
/* Safe beside calls on other threads. In a guest it lasts until the next plug. */
int rig_remove_device(void);

/* Guest only: get a context of the one device, or fail the test. */
int rig_open_device(void);
/* Guest only: what the rig itself has pinned. */
uint64_t rig_own_pinned_bytes(void);

#endif
