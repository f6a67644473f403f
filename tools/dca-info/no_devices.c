// SPDX-License-Identifier: BSD-2-Clause
/* The report on devices, in a build without libibverbs. */
#include "report.h"

void report_devices(struct report *report)
{
	report_verdict(report, "rdma", "RDMA devices",
		       unusable("this libdca was built without libibverbs"));
	report_list(report, "devices");
	report_list_end(report);
}
