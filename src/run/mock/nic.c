// SPDX-License-Identifier: BSD-2-Clause
#include <stdarg.h>
#include <stdio.h>

#include "nic.h"

struct nic dca__nic = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.event_acked = PTHREAD_COND_INITIALIZER,
	.device = { .node_type = IBV_NODE_CA,
		    .transport_type = IBV_TRANSPORT_IB,
		    .name = "mock0",
		    .dev_name = "mock0",
		    .dev_path = "/nonexistent/mock0",
		    .ibdev_path = "/nonexistent/mock0" },
	.contexts = { &dca__nic.contexts, &dca__nic.contexts },
};

static int planned_error(struct failure_plan *plan)
{
	if (!plan->count)
		return 0;
	if (plan->calls_before) {
		plan->calls_before--;
		return 0;
	}
	if (plan->count != UINT64_MAX)
		plan->count--;
	return plan->error;
}

int dca__nic_admit(enum dca_nic_call call, const void *object)
{
	const struct dca_nic_attr *attr = &dca__nic.attr;
	/* Posts and polls do not reach the kernel, which knows of a removal. */
	bool needs_kernel = call < DCA_NIC_POST_SEND;
	int ret = 0;

	dca__nic.stats.calls[call]++;
	if (attr->before_call)
		ret = attr->before_call(attr->context, call, object);
	if (!ret)
		ret = planned_error(&dca__nic.plans[call]);
	return !ret && needs_kernel && dca__nic.is_removed ? -EIO : ret;
}

static int leave_in_style(int ret, uint32_t style)
{
	if (!nic_unlock(ret))
		return 0;
	errno = style == DCA_NIC_NEGATIVE ? 0 : -ret;
	if (style == DCA_NIC_MINUS_ONE)
		return -1;
	return style == DCA_NIC_NEGATIVE ? ret : -ret;
}

int dca__nic_leave(int ret)
{
	return leave_in_style(ret, dca__nic.attr.error_style);
}

int dca__nic_leave_post(int ret)
{
	if (nic_has(DCA_NIC_NEGATIVE_POSTS))
		return leave_in_style(ret, DCA_NIC_NEGATIVE);
	return dca__nic_leave(ret);
}

int dca__nic_leave_minus_one(int ret)
{
	return leave_in_style(ret, DCA_NIC_MINUS_ONE);
}

void *dca__nic_leave_with(int ret, void *object)
{
	return dca__nic_leave_minus_one(ret) ? NULL : object;
}

void dca__nic_violation(enum dca_nic_violation kind, const char *format, ...)
{
	struct dca_nic_stats *stats = &dca__nic.stats;
	va_list arguments;
	int state;

	va_start(arguments, format);
	vsnprintf(stats->last_violation, sizeof(stats->last_violation), format,
		  arguments);
	va_end(arguments);
	stats->violations++;
	if (stats->violations_of[kind]++ || nic_has(DCA_NIC_QUIET))
		return;
	state = defer_cancel();
	fprintf(stderr, "%s: %s\n", dca__nic.device.name,
		stats->last_violation);
	allow_cancel(state);
}
