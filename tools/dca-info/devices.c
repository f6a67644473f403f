// SPDX-License-Identifier: BSD-2-Clause
/* The RDMA devices, and what libdca can do with each. */
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>

#include "hns.h"
#include "probe.h"
#include "transport.h"

struct abilities {
	struct verdict verbs, hns, type_1, type_2;
	struct transport transport;
};

static struct transport nothing_tried(const char *why)
{
	struct verdict verdict = untried("%s", why);

	return (struct transport){ verdict, verdict, verdict, verdict };
}

static void probe_verbs(struct ibv_context *context, struct abilities *can)
{
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct dca_backend *backend;
	struct dca_pool *pool;
	int ret;

	can->type_2 = unusable("they need the verbs backend");
	if (!pd) {
		can->verbs = unusable("allocating a PD: %s", strerror(errno));
		can->transport = nothing_tried("the device gives no PD");
		return;
	}
	probe_transport(pd, &can->transport);
	ret = dca_verbs_backend_create(pd, NULL, &backend);
	if (ret) {
		can->verbs = unusable("creating it: %s", strerror(-ret));
		goto out_dealloc;
	}
	if (probe_backend(backend, &can->verbs, &pool)) {
		can->type_2 = probe_windows(pd, pool);
		dca_pool_destroy(pool);
	}
	dca_backend_destroy(backend);
out_dealloc:
	ibv_dealloc_pd(pd);
}

static struct verdict judge_type_1(const struct ibv_device_attr *attr)
{
	if (!(attr->device_cap_flags & IBV_DEVICE_MEM_WINDOW))
		return unusable("the device has none");
	return unusable("the device has them, but libdca binds only type 2");
}

/* Returns 0, or the errno of opening or querying the device. */
static int probe_device(struct ibv_device *device, struct ibv_device_attr *attr,
			struct abilities *can)
{
	struct ibv_context *context = ibv_open_device(device);
	int error;

	if (!context)
		return errno ? errno : EIO;
	error = abs(ibv_query_device(context, attr));
	if (!error) {
		probe_verbs(context, can);
		can->hns = probe_hns(device, attr);
		can->type_1 = judge_type_1(attr);
	}
	ibv_close_device(context);
	return error;
}

/* libibverbs tries other paths after a refusal, and ends with ENOENT. */
static struct verdict explain_closed(const struct ibv_device *device, int error)
{
	char path[sizeof(DEVICE_FOLDER) + sizeof(device->dev_name)];

	snprintf(path, sizeof(path), DEVICE_FOLDER "%s", device->dev_name);
	if (access(path, R_OK | W_OK))
		error = errno;
	return unusable("opening %s: %s", path, strerror(error));
}

static void report_device(struct report *report, struct ibv_device *device)
{
	const char *name = ibv_get_device_name(device);
	struct ibv_device_attr attr = { 0 };
	struct abilities can = { 0 };
	int error = probe_device(device, &attr, &can);

	report_group(report, NULL, name);
	report_text(report, "name", NULL, name);
	if (error) {
		can.verbs = explain_closed(device, error);
		can.hns = can.type_1 = can.type_2 =
			unusable("the device does not open");
		can.transport = nothing_tried("the device does not open");
	} else {
		report_count(report, "max_qps", "most QPs",
			     (uint32_t)attr.max_qp);
		report_count(report, "max_regions", "most regions",
			     (uint32_t)attr.max_mr);
		report_count(report, "max_windows", "most windows",
			     (uint32_t)attr.max_mw);
	}
	report_verdict(report, "verbs", "verbs backend", can.verbs);
	report_verdict(report, "hns", "hns backend", can.hns);
	report_verdict(report, "type_1_windows", "type 1 windows", can.type_1);
	report_verdict(report, "type_2_windows", "type 2 windows", can.type_2);
	report_verdict(report, "in_order", "in-order completion",
		       can.transport.in_order);
	report_verdict(report, "unsignaled", "unsignaled sends",
		       can.transport.unsignaled);
	report_verdict(report, "srq", "SRQ", can.transport.srq);
	report_verdict(report, "rnr", "RNR retry", can.transport.rnr);
	report_group_end(report);
}

static struct verdict explain_absence(int error)
{
	glob_t known;

	if (error && error != ENOSYS)
		return unusable("listing them: %s", strerror(error));
	if (!glob("/sys/class/infiniband/*", 0, NULL, &known)) {
		globfree(&known);
		return unusable(
			"the kernel has some, but ib_uverbs, /dev/infiniband or their libibverbs provider is missing");
	}
	return unusable(
		"the kernel has none; for Soft-RoCE, run: rdma link add rxe0 type rxe netdev INTERFACE");
}

void report_devices(struct report *report)
{
	struct verdict rdma = { .usable = USABLE_YES };
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (!devices || !*devices)
		rdma = explain_absence(devices ? 0 : errno);
	report_verdict(report, "rdma", "RDMA devices", rdma);

	report_list(report, "devices");
	for (size_t i = 0; devices && devices[i]; i++)
		report_device(report, devices[i]);
	report_list_end(report);
	if (devices)
		ibv_free_device_list(devices);
}
