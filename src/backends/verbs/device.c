// SPDX-License-Identifier: BSD-2-Clause
/* Creating the backend, and learning what each of its devices can do. */
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../common/util.h"
#include "device.h"

/* Registration is slow and regions are few, so they are large. */
#define DEFAULT_UNIT_SIZE (2U << 20)
/* A limit on pinning is to hold this many, so that little of it is lost. */
#define LEAST_UNITS 3U
#define ALLOWED_ACCESS \
	(REMOTE_ACCESS | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING)
#define KNOWN_FLAGS (DCA_VERBS_READ_SINK | DCA_VERBS_NO_CPU_ACCESS)

/*
 * A removed soft device goes on answering until it is closed, but its node in
 * sysfs is gone. The class's folder tells that from a process with no sysfs.
 */
static bool has_lost_its_node(const struct ibv_device *device)
{
	char path[sizeof(device->dev_path)];

	memcpy(path, device->dev_path, sizeof(path));
	return path[0] == '/' && access(path, F_OK) && errno == ENOENT &&
	       !access(dirname(path), F_OK);
}

static bool answers(struct ibv_context *context)
{
	int cancel_state = defer_cancel();
	struct ibv_device_attr attr;
	int ret = ibv_query_device(context, &attr);

	allow_cancel(cancel_state);
	return !ret && !(context->device && has_lost_its_node(context->device));
}

int dca__verbs_error(struct ibv_pd *pd, int error)
{
	error = abs(error);
	/* A removed device answers all with EIO; a live one may, once. */
	if (error == ENODEV || error == ENXIO ||
	    (error == EIO && !answers(pd->context)))
		return -ENODEV;
	return error ? -error : -EIO;
}

/* It calls no verb, so a forked child leaves its parent's regions alone. */
static void close_device(void *priv)
{
	struct verbs_device *device = priv;

	/* It is held only in a child, forked as another thread made a change. */
	if (!pthread_mutex_trylock(&device->lock)) {
		list_for_each_safe(node, &device->regions)
			free(container_of(node, struct verbs_regions, node));
		dca__keys_free(&device->keys);
		pthread_mutex_unlock(&device->lock);
		pthread_mutex_destroy(&device->lock);
	}
	/* A child destroys its wrappers without taking them out of these. */
	if (!pthread_mutex_trylock(&device->wrappers.lock)) {
		map_free(&device->wrappers.cqs);
		map_free(&device->wrappers.qps);
		pthread_mutex_unlock(&device->wrappers.lock);
	}
	free(device);
}

static const struct dca_backend_ops verbs_ops = {
	.struct_size = sizeof(verbs_ops),
	.name = "verbs",
	.reg_mem = dca__verbs_reg_mem,
	.dereg_mem = dca__verbs_dereg_mem,
	.close = close_device,
};

struct verbs_device *dca__verbs_device(const struct dca_pool *pool)
{
	return dca_backend_priv(dca_pool_backend(pool), &verbs_ops);
}

int dca__verbs_pd_index(const struct verbs_device *device,
			const struct ibv_pd *pd)
{
	for (uint32_t i = 0; i < device->domain_count; i++) {
		if (device->domains[i].pd == pd)
			return (int)i;
	}
	return -EINVAL;
}

int dca_verbs_lkey(const struct dca_pool *pool, uint32_t lkey,
		   uint32_t pd_index, uint32_t *key)
{
	const struct verbs_device *device = dca__verbs_device(pool);
	const struct verbs_regions *regions;

	if (!device || pd_index >= device->domain_count || !key)
		return -EINVAL;
	if (!pd_index) {
		*key = lkey;
		return 0;
	}
	regions = dca__keys_find(&device->keys, lkey);
	if (!regions)
		return -ENOENT;
	*key = regions->on[pd_index]->lkey;
	return 0;
}

/* EAGAIN is how the kernel says that an RDMA cgroup is at its limit. */
static bool is_shortage(int error)
{
	return error == ENOMEM || error == ENOSPC || error == EAGAIN;
}

/*
 * The capability flags mislead both ways (bnxt_re, irdma), so try one. A device
 * that has only run out of windows has them.
 */
static uint32_t count_windows(struct ibv_pd *pd,
			      const struct ibv_device_attr *limits)
{
	struct ibv_mw *window;

	if (limits->max_mw <= 0)
		return 0;
	errno = 0;
	window = ibv_alloc_mw(pd, IBV_MW_TYPE_2);
	if (window)
		ibv_dealloc_mw(window);
	else if (!is_shortage(abs(errno)))
		return 0;
	return (uint32_t)limits->max_mw;
}

/* Lowers *max_mems to what this PD's device allows. */
static int probe_domain(struct verbs_device *device,
			struct verbs_domain *domain, uint32_t *max_mems)
{
	struct ibv_context *context = domain->pd->context;
	struct ibv_device_attr limits;
	int ret = ibv_query_device(context, &limits);
	int sharers = 1;

	if (ret)
		return dca__verbs_error(domain->pd, verbs_errno(ret));
	domain->soft_roce = limits.vendor_id == VENDOR_SOFT_ROCE;
	domain->vendor_id = limits.vendor_id;
	domain->max_cqe = (uint32_t)limits.max_cqe;
	domain->max_qp_wr = (uint32_t)limits.max_qp_wr;
	domain->max_sge = (uint32_t)limits.max_sge;
	domain->max_windows = count_windows(domain->pd, &limits);
	domain->access = device->attr.access | IBV_ACCESS_LOCAL_WRITE;
	/* This grants a peer nothing until a window is bound. */
	if (domain->max_windows)
		domain->access |= IBV_ACCESS_MW_BIND;
	if (device->attr.flags & DCA_VERBS_READ_SINK && verbs_is_iwarp(context))
		domain->access |= IBV_ACCESS_REMOTE_WRITE;

	/* A mem takes one of the device's regions for each PD on it. */
	for (struct verbs_domain *other = device->domains; other < domain;
	     other++)
		sharers += other->pd->context == context;
	if (limits.max_mr >= sharers &&
	    (!*max_mems || *max_mems > (uint32_t)(limits.max_mr / sharers)))
		*max_mems = (uint32_t)(limits.max_mr / sharers);
	return 0;
}

static int add_domains(struct verbs_device *device, struct ibv_pd *first,
		       uint32_t *max_mems)
{
	for (uint32_t i = 0; i <= device->attr.more_pd_count; i++) {
		struct ibv_pd *pd = i ? device->attr.more_pds[i - 1] : first;
		int ret;

		if (!pd || dca__verbs_pd_index(device, pd) >= 0)
			return -EINVAL;
		device->domains[device->domain_count++].pd = pd;
		ret = probe_domain(device, &device->domains[i], max_mems);
		if (ret)
			return ret;
	}
	return 0;
}

static int read_attr(const struct dca_verbs_attr *given,
		     struct dca_verbs_attr *attr)
{
	int ret = dca_struct_read(given, sizeof(*attr), attr);

	if (ret)
		return ret;
	if (attr->access & ~ALLOWED_ACCESS || attr->flags & ~KNOWN_FLAGS ||
	    attr->reserved || (attr->more_pd_count && !attr->more_pds))
		return -EINVAL;
	if (!attr->map != !attr->unmap || (attr->dereg && !attr->reg) ||
	    (attr->flags & DCA_VERBS_NO_CPU_ACCESS && !attr->map))
		return -EINVAL;
	return attr->more_pd_count < DCA_VERBS_MAX_PDS ? 0 : -E2BIG;
}

static uint64_t default_unit(struct verbs_device *device)
{
	uint64_t most = dca__verbs_pin_limit(device) / LEAST_UNITS;
	uint64_t unit = DEFAULT_UNIT_SIZE;

	while (unit > most && unit > DCA_PAGE_SIZE)
		unit /= 2;
	return unit;
}

int dca_verbs_backend_create(struct ibv_pd *pd,
			     const struct dca_verbs_attr *attr,
			     struct dca_backend **backend)
{
	struct dca_backend_ops ops = verbs_ops;
	struct dca_verbs_attr settings;
	struct verbs_device *device;
	int cancel_state, ret;

	if (!pd || !backend)
		return -EINVAL;
	ret = read_attr(attr, &settings);
	if (ret)
		return ret;
	if (settings.map) {
		ops.map_mem = dca__verbs_map_mem;
		ops.unmap_mem = dca__verbs_unmap_mem;
	}
	if (settings.flags & DCA_VERBS_NO_CPU_ACCESS)
		ops.flags = DCA_BACKEND_NO_CPU_ACCESS;

	device = calloc(1, sizeof(*device));
	if (!device)
		return -ENOMEM;
	device->attr = settings;
	list_init(&device->regions);
	pthread_mutex_init(&device->lock, NULL);
	pthread_mutex_init(&device->wrappers.lock, NULL);
	pthread_mutex_init(&device->wrappers.hubs_lock, NULL);
	list_init(&device->wrappers.hubs);
	map_init(&device->wrappers.cqs);
	map_init(&device->wrappers.qps);
	cancel_state = defer_cancel();
	ret = add_domains(device, pd, &ops.max_mems);
	allow_cancel(cancel_state);
	if (!ret) {
		ops.unit_size = default_unit(device);
		ret = dca_backend_create(&ops, device, &device->backend);
	}
	if (ret) {
		close_device(device);
		return ret;
	}
	dca__verbs_pin_limit(device);
	*backend = device->backend;
	return 0;
}

int dca_verbs_pool_create(struct ibv_pd *pd, const struct dca_pool_attr *attr,
			  struct dca_pool **pool)
{
	struct dca_backend *backend;
	int ret = dca_verbs_backend_create(pd, NULL, &backend);

	if (ret)
		return ret;
	ret = dca_pool_create(backend, attr, pool);
	if (ret)
		dca_backend_destroy(backend);
	else
		dca_pool_adopt_backend(*pool);
	return ret;
}
