/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef DCA_INFO_HNS_H
#define DCA_INFO_HNS_H

#include <infiniband/verbs.h>

#include "report.h"

struct verdict probe_hns(struct ibv_device *device,
			 const struct ibv_device_attr *limits);

#endif
