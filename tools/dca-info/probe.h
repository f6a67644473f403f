/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef DCA_INFO_PROBE_H
#define DCA_INFO_PROBE_H

#include <libdca/pool.h>

#include "report.h"

#define DEVICE_FOLDER "/dev/infiniband/"

/* A log hook that keeps the first complaint in the verdict at @context. */
void keep_reason(void *context, enum dca_log_level level, const char *message);

/*
 * Try a backend by registering one default unit. If that works, *pool is the
 * caller's to destroy; @verdict must outlive it.
 */
bool probe_backend(struct dca_backend *backend, struct verdict *verdict,
		   struct dca_pool **pool);

#endif
