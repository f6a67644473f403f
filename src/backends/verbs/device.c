// SPDX-License-Identifier: BSD-2-Clause
/* The backend: each mem is one memory region. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "device.h"

/* Registration is slow and regions are few, so they are large. */
#define DEFAULT_UNIT_SIZE (2U << 20)
#define SOFT_ROCE_VENDOR_ID 0xffffff
#define ALLOWED_ACCESS (REMOTE_ACCESS | IBV_ACCESS_RELAXED_ORDERING)

int dca__verbs_error(struct ibv_pd *pd, int error)
{
	struct ibv_device_attr attr;

	if (error == ENODEV || error == ENXIO)
		return -ENODEV;
	/* A removed device answers all with EIO; a live one may, once. */
	if (error == EIO && ibv_query_device(pd->context, &attr))
		return -ENODEV;
	return error > 0 ? -error : -EIO;
}

static void log_refusal(struct verbs_device *device, const struct dca_mem *mem,
			int error)
{
	char limit[32] = "unlimited";
	struct rlimit memlock;

	if (!getrlimit(RLIMIT_MEMLOCK, &memlock) &&
	    memlock.rlim_cur != RLIM_INFINITY)
		snprintf(limit, sizeof(limit), "%ju bytes",
			 (uintmax_t)memlock.rlim_cur);
	dca_mem_log(
		mem, DCA_LOG_WARNING,
		"ibv_reg_mr refused %zu bytes (errno %d): RLIMIT_MEMLOCK is %s, and this backend holds %zu bytes",
		mem->length, error, limit,
		atomic_load(&device->registered_bytes));
}

static int verbs_reg_mem(void *priv, struct dca_mem *mem)
{
	struct verbs_device *device = priv;
	struct ibv_mr *region;

	region = ibv_reg_mr(device->pd, mem->addr, mem->length, device->access);
	if (!region) {
		int error = errno;

		/* The kernel answers EPERM when the limit is 0. */
		if (error == ENOMEM || error == EPERM)
			log_refusal(device, mem, error);
		return dca__verbs_error(device->pd, error);
	}

	atomic_fetch_add(&device->registered_bytes, mem->length);
	mem->handle = (uintptr_t)region;
	mem->lkey = region->lkey;
	return 0;
}

static int verbs_dereg_mem(void *priv, const struct dca_mem *mem)
{
	struct verbs_device *device = priv;
	int result = ibv_dereg_mr(verbs_region(mem));

	if (result)
		return dca__verbs_error(device->pd, verbs_errno(result));
	atomic_fetch_sub(&device->registered_bytes, mem->length);
	return 0;
}

static const struct dca_backend_ops verbs_ops = {
	.struct_size = sizeof(verbs_ops),
	.name = "verbs",
	.reg_mem = verbs_reg_mem,
	.dereg_mem = verbs_dereg_mem,
	/* It calls no verb, so a forked child leaves its parent's alone. */
	.close = free,
	.unit_size = DEFAULT_UNIT_SIZE,
};

struct verbs_device *dca__verbs_device(const struct dca_pool *pool)
{
	return dca_backend_priv(dca_pool_backend(pool), &verbs_ops);
}

static uint32_t count_windows(const struct ibv_device_attr *limits)
{
	const unsigned int type_2 = IBV_DEVICE_MEM_WINDOW_TYPE_2A |
				    IBV_DEVICE_MEM_WINDOW_TYPE_2B;

	if (!(limits->device_cap_flags & type_2) || limits->max_mw < 0)
		return 0;
	return (uint32_t)limits->max_mw;
}

int dca_verbs_backend_create(struct ibv_pd *pd,
			     const struct dca_verbs_attr *attr,
			     struct dca_backend **backend)
{
	struct dca_backend_ops ops = verbs_ops;
	struct dca_verbs_attr settings;
	struct ibv_device_attr limits;
	struct verbs_device *device;
	int ret;

	if (!pd || !backend)
		return -EINVAL;
	ret = dca_struct_read(attr, sizeof(settings), &settings);
	if (ret)
		return ret;
	if (settings.access & ~(ALLOWED_ACCESS | IBV_ACCESS_LOCAL_WRITE) ||
	    settings.reserved)
		return -EINVAL;

	ret = ibv_query_device(pd->context, &limits);
	if (ret)
		return dca__verbs_error(pd, verbs_errno(ret));
	if (limits.max_mr > 0)
		ops.max_mems = (uint32_t)limits.max_mr;

	device = malloc(sizeof(*device));
	if (!device)
		return -ENOMEM;
	device->pd = pd;
	device->max_windows = count_windows(&limits);
	device->access = settings.access | IBV_ACCESS_LOCAL_WRITE;
	/* This grants a peer nothing until a window is bound. */
	if (device->max_windows)
		device->access |= IBV_ACCESS_MW_BIND;
	device->invalidate_flags = IBV_WC_WITH_INV;
	/* It passes on the kernel's flag, whose value means this to a user. */
	if (limits.vendor_id == SOFT_ROCE_VENDOR_ID)
		device->invalidate_flags |= IBV_WC_IP_CSUM_OK;
	atomic_init(&device->registered_bytes, 0);

	ret = dca_backend_create(&ops, device, backend);
	if (ret)
		free(device);
	return ret;
}
