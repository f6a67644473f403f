// SPDX-License-Identifier: BSD-2-Clause
/*
 * Whether an hns device grants DCA. Only the maker of a context learns that, so
 * this opens one as dca-run would, with all of the driver's checks.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "hns.h"
#include "probe.h"
#include "run/hns/driver.h"

#define HUAWEI_VENDOR_ID 0x19e5
#define HIP09 0x130

struct verdict probe_hns(struct ibv_device *device,
			 const struct ibv_device_attr *limits)
{
	char node[sizeof(DEVICE_FOLDER) + sizeof(device->dev_name)];
	struct verdict verdict = { .usable = USABLE_NO };
	const struct rc_open_attr attr = { .device = device,
					   .limits = *limits,
					   .node = node,
					   .log = keep_reason,
					   .owner = &verdict };
	struct ibv_context *context;
	int ret;

	if (limits->vendor_id != HUAWEI_VENDOR_ID)
		return unusable("not an hns device");
	if (limits->hw_ver < HIP09)
		return unusable("DCA needs HIP09, and this device is older");
	snprintf(node, sizeof(node), DEVICE_FOLDER "%s", device->dev_name);
	ret = dca__rc_open(&attr, &context);
	if (!ret) {
		dca__rc_close(context);
		return (struct verdict){ .usable = USABLE_YES };
	}
	if (*verdict.why)
		return verdict;
	if (ret == -EOPNOTSUPP)
		return unusable(
			"the kernel grants no DCA: it needs openEuler's hns driver, and firmware that has DCA");
	return unusable("asking for DCA: %s", strerror(-ret));
}
