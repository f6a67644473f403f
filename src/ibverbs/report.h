/* SPDX-License-Identifier: BSD-2-Clause */
/* All that the library says, on stderr. */
#ifndef DCA_IBVERBS_REPORT_H
#define DCA_IBVERBS_REPORT_H

#include "../hns/driver.h"

#define SPEAKER "libdca-ibverbs"

/* Says a line, unless one that differs only in its numbers has been said. */
void dca__report_once(const struct ibv_device *device, const char *text);
void dca__report_summary(const struct ibv_device *device,
			 const struct rc_summary *summary);

#endif
