/* SPDX-License-Identifier: BSD-2-Clause */
/* An open uverbs file with a DCA context: its mappings, and its health. */
#ifndef DCA_RC_DEVICE_H
#define DCA_RC_DEVICE_H

#include "base.h"
#include "driver.h"
#include "kernel.h"

/* Two words that the kernel shares. Only 6.6 ever sets the second. */
struct hns_reset_state {
	uint32_t resetting;
	uint32_t healthy;
};

/* Fixed once it is open, but for @failed, which is atomic and only ever set. */
struct rc_device {
	uint64_t *doorbell;
	const struct hns_reset_state *reset; /* Never NULL. */
	uint32_t was_healthy; /* 1 if reset->healthy was set at the opening. */
	uint32_t failed;

	int fd;
	int async_fd;
	uint32_t comp_vectors;
	uint32_t cqe_size;
	uint32_t max_inline;
	bool is_2021; /* The layouts are those of the first patch series. */
	bool has_exsge; /* Inline data counts when an SGE ring is sized. */
	struct ibv_device_attr limits;

	void *status;
	uint32_t status_size;
	uint32_t status_qps;
	void *doorbell_page;
	void *reset_page;

	void (*log)(void *owner, enum dca_log_level level, const char *message);
	void *owner;
};

/* Fails as dca__rc_open() does. */
int dca__rc_device_open(struct rc_device *device,
			const struct rc_open_attr *attr);
void dca__rc_device_close(struct rc_device *device);
/* Closes the files alone, and leaves the mappings. */
void dca__rc_device_close_files(struct rc_device *device);

/* Whether it is resetting, or is known to be gone. Makes no system call. */
static always_inline bool rc_device_is_down(const struct rc_device *device)
{
	const struct hns_reset_state *reset = device->reset;

	return __atomic_load_n(&device->failed, __ATOMIC_RELAXED) ||
	       __atomic_load_n(&reset->resetting, __ATOMIC_RELAXED) ||
	       __atomic_load_n(&reset->healthy, __ATOMIC_RELAXED) <
		       device->was_healthy;
}

/* As rc_device_is_down(), but it asks the kernel too. A yes stands for good. */
bool dca__rc_device_check(struct rc_device *device);

/*
 * Destroys a PD or MR, which have no @reply; or a CQ, SRQ or QP. A device that is
 * gone has no objects, so this then succeeds with a reply of zeros.
 */
int dca__rc_device_destroy(struct rc_device *device, uint32_t number,
			   uint32_t handle, struct rc_bytes reply);

/* Logs that the driver has no @what, and gives -EOPNOTSUPP. */
int dca__rc_lacks(const struct rc_device *device, const char *what);
/* Logs which part of a reply is wrong, and gives -EPROTO. */
int dca__rc_unknown_layout(const struct rc_device *device, const char *clue);
__attribute__((format(printf, 3, 4))) void
dca__rc_log(const struct rc_device *device, enum dca_log_level level,
	    const char *format, ...);

#endif
