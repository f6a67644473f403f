// SPDX-License-Identifier: BSD-2-Clause
/* Creating, destroying and reading a pool of windows. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "windows.h"

#define DEFAULT_FLUSH_BYTES (4U << 20)
#define DEFAULT_FLUSH_COUNT 16U
#define DEFAULT_HARD_LIMIT 4096U

static int read_attr(const struct dca_windows_attr *given,
		     const struct verbs_device *device,
		     struct dca_windows_attr *attr)
{
	int ret = dca_struct_read(given, sizeof(*attr), attr);
	uint32_t device_max;

	if (ret)
		return ret;
	if (attr->pd_index >= device->domain_count ||
	    attr->flags & ~DCA_WINDOWS_ONE_INVALIDATOR)
		return -EINVAL;
	device_max = device->domains[attr->pd_index].max_windows;
	if (!device_max)
		return -EOPNOTSUPP;
	if (attr->max_windows > device_max ||
	    attr->max_windows > DCA_MAX_WINDOWS)
		return -E2BIG;

	if (!attr->flush_bytes)
		attr->flush_bytes = DEFAULT_FLUSH_BYTES;
	if (!attr->flush_count)
		attr->flush_count = DEFAULT_FLUSH_COUNT;
	if (!attr->max_windows)
		attr->max_windows = device_max < DEFAULT_HARD_LIMIT ?
					    device_max :
					    DEFAULT_HARD_LIMIT;
	if (!attr->soft_max_windows)
		attr->soft_max_windows = (attr->max_windows + 1) / 2;
	if (attr->soft_max_windows > attr->max_windows || attr->reserved)
		return -EINVAL;
	return 0;
}

int dca_windows_create(struct dca_pool *pool,
		       const struct dca_windows_attr *attr,
		       struct dca_windows **windows)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };
	const struct verbs_device *device;
	const struct verbs_domain *domain;
	struct dca_windows_attr settings;
	struct dca_windows *new;
	int ret;

	if (!pool || !windows)
		return -EINVAL;
	device = dca__verbs_device(pool);
	if (!device)
		return -EOPNOTSUPP;
	ret = read_attr(attr, device, &settings);
	if (!ret)
		ret = dca_pool_query(pool, &stats);
	if (ret)
		return ret;

	new = calloc(1, sizeof(*new));
	if (!new)
		return -ENOMEM;
	domain = &device->domains[settings.pd_index];
	new->pool = pool;
	new->device = device;
	new->pd = domain->pd;
	new->ignores_bounds = domain->soft_roce;
	new->invalidate_flags = IBV_WC_WITH_INV;
	if (domain->soft_roce) {
		/* It gives the kernel's IB_WC_WITH_INVALIDATE, which has this value. */
		new->invalidate_flags |= IBV_WC_IP_CSUM_OK;
		new->flush_destroys =
			!(settings.flags & DCA_WINDOWS_ONE_INVALIDATOR);
		new->no_region.context = new->pd->context;
		new->no_region.pd = new->pd;
	}
	new->attr = settings;
	new->idle_ns = stats.idle_ns;
	new->owner = getpid();
	ret = dca__windows_init_table(new);
	if (ret) {
		free(new);
		return ret;
	}
	pthread_mutex_init(&new->lock, NULL);

	/* Refusals from before now are no reason to flush. */
	dca__windows_watch_pool(new);
	new->pool_short = false;
	*windows = new;
	return 0;
}

static int destroy_all(struct dca_windows *windows)
{
	int first_error = 0;

	dca__windows_watch_pool(windows);
	for (uint32_t i = 0; i < windows->table_used; i++) {
		struct window *window = dca__window_at(windows, i);
		int ret = 0;

		pthread_mutex_lock(&windows->lock);
		if (window->state != WINDOW_VACANT)
			ret = dca__window_destroy(windows, window);
		dca__windows_unlock(windows);
		if (!first_error)
			first_error = ret;
	}
	if (!first_error)
		first_error = dca__windows_drop_marker(windows);
	if (!first_error)
		pthread_mutex_destroy(&windows->lock);
	return first_error;
}

/* At the fork another thread may have held the lock, with a list half linked. */
static void forget_all(struct dca_windows *windows)
{
	for (uint32_t i = 0; i < windows->table_used; i++) {
		const struct window *window = dca__window_at(windows, i);

		if (window->qp)
			dca_lease_put(windows->pool, window->lease_id);
	}
}

int dca_windows_destroy(struct dca_windows *windows)
{
	if (!windows)
		return -EINVAL;
	if (getpid() == windows->owner) {
		int ret = destroy_all(windows);

		if (ret)
			return ret;
	} else {
		forget_all(windows);
	}
	dca__windows_free_table(windows);
	free(windows);
	return 0;
}

int dca_windows_query(struct dca_windows *windows,
		      struct dca_windows_stats *stats)
{
	struct dca_windows_stats now;

	if (!windows || !stats)
		return -EINVAL;

	pthread_mutex_lock(&windows->lock);
	now = windows->counters;
	now.windows = windows_total(windows);
	now.clean = windows_in(windows, WINDOW_CLEAN);
	now.in_use = windows_in(windows, WINDOW_IN_USE);
	now.stale = windows_in(windows, WINDOW_STALE);
	for (int state = WINDOW_DIRTY; state <= WINDOW_FLUSHING; state++) {
		now.dirty += windows->queues[state].count;
		now.dirty_bytes += windows->queues[state].bytes;
	}
	dca__windows_unlock(windows);
	return dca_struct_write(&now, sizeof(now), stats);
}
