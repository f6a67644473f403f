// SPDX-License-Identifier: BSD-2-Clause
/* The backend's ops: each mem is one memory region on each PD. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "device.h"

int dca__verbs_map_mem(void *priv, struct dca_mem *mem)
{
	const struct dca_verbs_attr *attr =
		&((struct verbs_device *)priv)->attr;

	return -abs(attr->map(attr->context, mem->length, &mem->addr));
}

void dca__verbs_unmap_mem(void *priv, const struct dca_mem *mem)
{
	const struct dca_verbs_attr *attr =
		&((struct verbs_device *)priv)->attr;

	attr->unmap(attr->context, mem->addr, mem->length);
}

static void describe_limit(struct verbs_device *device, char *text, size_t size)
{
	char memlock[48];

	dca__verbs_describe_memlock(memlock, sizeof(memlock));
	snprintf(text, size, "%s, and this backend holds %zu bytes", memlock,
		 atomic_load(&device->registered_bytes));
}

static void log_refusal(struct verbs_device *device, uint32_t index,
			const struct dca_mem *mem, int error)
{
	const char *who = device->attr.reg ? "the reg hook" : "ibv_reg_mr";
	char where[32] = "", why[112] = "this is no shortage of memory";

	if (device->domain_count > 1)
		snprintf(where, sizeof(where), " on PD %" PRIu32, index);
	/* The kernel answers EPERM when the limit is 0. */
	if (error == ENOMEM || error == EPERM)
		describe_limit(device, why, sizeof(why));
	else if (error == EINVAL || error == EOPNOTSUPP)
		snprintf(
			why, sizeof(why),
			"the device does not support this size, this kind of memory or access flags %#" PRIx32,
			device->domains[index].access);
	else if (error == EFAULT)
		snprintf(why, sizeof(why), "the kernel cannot pin this memory");
	else if (error == EAGAIN || error == EBUSY || error == EINTR)
		snprintf(why, sizeof(why), "the device is busy");
	dca_mem_log(mem, DCA_LOG_WARNING,
		    "%s refused %zu bytes%s (errno %d): %s", who, mem->length,
		    where, error, why);
}

static int register_on(struct verbs_device *device, uint32_t index,
		       const struct dca_mem *mem, struct verbs_regions *regions)
{
	const struct verbs_domain *domain = &device->domains[index];
	const struct dca_verbs_attr *attr = &device->attr;
	struct ibv_mr *region;

	errno = 0;
	region = attr->reg ? attr->reg(attr->context, domain->pd, mem->addr,
				       mem->length, domain->access) :
			     ibv_reg_mr(domain->pd, mem->addr, mem->length,
					domain->access);
	if (!region) {
		int error = abs(errno);

		log_refusal(device, index, mem, error);
		/* No wait makes the caller's kind of memory one that can be pinned. */
		if (error == EFAULT && attr->map)
			return -EOPNOTSUPP;
		return dca__verbs_error(domain->pd, error);
	}
	regions->on[index] = region;
	atomic_fetch_add(verbs_mems_like(device, region->lkey), 1);
	atomic_fetch_add(&device->registered_bytes, mem->length);
	return 0;
}

/* Tries every PD, so that one dead device leaves nothing on the others. */
static int deregister_all(struct verbs_device *device,
			  const struct dca_mem *mem,
			  struct verbs_regions *regions)
{
	const struct dca_verbs_attr *attr = &device->attr;
	int ret = 0;

	for (uint32_t i = 0; i < device->domain_count; i++) {
		struct ibv_mr *region = regions->on[i];
		atomic_uint *alike;
		int result;

		if (!region)
			continue;
		alike = verbs_mems_like(device, region->lkey);
		result = attr->dereg ? attr->dereg(attr->context, region) :
				       ibv_dereg_mr(region);
		if (!result) {
			regions->on[i] = NULL;
			atomic_fetch_sub(alike, 1);
			atomic_fetch_sub(&device->registered_bytes,
					 mem->length);
		} else if (ret != -ENODEV) {
			ret = dca__verbs_error(device->domains[i].pd,
					       verbs_errno(result));
		}
	}
	return ret;
}

static int publish(struct verbs_device *device, struct dca_mem *mem,
		   struct verbs_regions *regions)
{
	uint32_t lkey = regions->on[0]->lkey;
	int ret = 0;

	pthread_mutex_lock(&device->lock);
	if (device->domain_count > 1)
		ret = dca__keys_add(&device->keys, lkey, regions);
	if (!ret)
		list_add(&device->regions, &regions->node);
	pthread_mutex_unlock(&device->lock);

	if (ret == -EEXIST) {
		dca_mem_log(
			mem, DCA_LOG_WARNING,
			"with several PDs, two mems cannot share lkey %#" PRIx32,
			lkey);
		return -EINVAL;
	}
	if (ret)
		return ret;
	mem->handle = (uintptr_t)regions;
	mem->lkey = lkey;
	return 0;
}

int dca__verbs_reg_mem(void *priv, struct dca_mem *mem)
{
	struct verbs_device *device = priv;
	struct verbs_regions *regions;
	int ret;

	regions = calloc(1, sizeof(*regions) + device->domain_count *
						       sizeof(struct ibv_mr *));
	if (!regions)
		return -ENOMEM;
	ret = register_on(device, 0, mem, regions);
	for (uint32_t i = 1; !ret && i < device->domain_count; i++)
		ret = register_on(device, i, mem, regions);
	if (!ret)
		ret = publish(device, mem, regions);
	dca__verbs_pin_limit(device);
	if (!ret)
		return 0;

	if (deregister_all(device, mem, regions))
		dca_mem_log(
			mem, DCA_LOG_ERROR,
			"a region of %zu bytes could not be undone, and stays until its device is closed",
			mem->length);
	free(regions);
	return ret;
}

int dca__verbs_dereg_mem(void *priv, const struct dca_mem *mem)
{
	struct verbs_regions *regions = verbs_regions(mem);
	struct verbs_device *device = priv;
	int ret;

	/* First, since the device may give the key to another mem at once. */
	pthread_mutex_lock(&device->lock);
	dca__keys_remove(&device->keys, mem->lkey, regions);
	pthread_mutex_unlock(&device->lock);

	ret = deregister_all(device, mem, regions);
	if (ret)
		return ret;
	pthread_mutex_lock(&device->lock);
	list_remove(&regions->node);
	pthread_mutex_unlock(&device->lock);
	free(regions);
	dca__verbs_pin_limit(device);
	return 0;
}
