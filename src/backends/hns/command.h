/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel's six DCA methods. Each returns 0 or a negative errno, which is
 * -ENODEV once the device is gone, and -EIO if only its firmware failed.
 */
#ifndef DCA_HNS_COMMAND_H
#define DCA_HNS_COMMAND_H

#include <libdca/backend.h>
#include <libdca/hns.h>

/* No file has this many objects. */
#define HNS_STALE_HANDLE UINT32_MAX

int dca__hns_reg(int fd, enum dca_hns_numbering numbering, struct dca_mem *mem);
int dca__hns_dereg(int fd, uint64_t mem_handle);
int dca__hns_shrink(int fd, uint64_t mem_handle, uint64_t reserved_size,
		    uint64_t *key, uint32_t *empty_mems);
int dca__hns_attach(int fd, uint32_t qp_handle, struct dca_attachment *answer);
int dca__hns_detach(int fd, uint32_t qp_handle, uint32_t send_index);
int dca__hns_query(int fd, uint32_t qp_handle, uint32_t index,
		   struct dca_page_run *run);

#endif
