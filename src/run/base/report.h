/* SPDX-License-Identifier: BSD-2-Clause */
/* All that the library says, on stderr. */
#ifndef DCA_IBVERBS_REPORT_H
#define DCA_IBVERBS_REPORT_H

#include <infiniband/verbs.h>

#include <libdca/api.h>

#define SPEAKER "libdca-ibverbs"

/* A line of a summary. */
struct figure {
	const char *label;
	uint64_t value;
};

/* Says a line, unless one that differs only in its numbers has been said. */
void dca__report_once(const struct ibv_device *device, const char *text);
/* The same for a pool's log hook, whose context is the device. */
void dca__report_log(void *device, enum dca_log_level level,
		     const char *message);
void dca__report_summary(const struct ibv_device *device,
			 const struct figure *figures, size_t count);

#endif
