// SPDX-License-Identifier: BSD-2-Clause
/* Calling the backend, and what ends that: a lost device, or a fork. */

#include <unistd.h>

#include "device.h"

int dca__device_init(struct device *device, struct dca_backend *backend,
		     const struct dca_pool_attr *attr,
		     const struct pool_config *config)
{
	*device = (struct device){
		.config = *config,
		.backend = backend,
		.pid = getpid(),
		.threaded = !(config->flags & DCA_POOL_SINGLE_THREADED),
		.hooks = { .log = attr->log,
			   .wake = attr->wake,
			   .context = attr->context },
	};
	if (dca__shards_init(&device->shards, device->threaded))
		return -ENOMEM;
	pthread_mutex_init(&device->lock, NULL);
	pthread_cond_init(&device->changed, NULL);
	list_init(&device->backend_node);
	return 0;
}

void dca__device_add_table(struct device *device, struct table *table,
			   const struct table_kind *kind)
{
	dca__table_init(table, kind);
	table->next = device->tables;
	device->tables = table;
}

void dca__device_free(struct device *device)
{
	for (struct table *table = device->tables; table; table = table->next)
		dca__table_free(table);
	dca__shards_free(&device->shards);
	pthread_cond_destroy(&device->changed);
	pthread_mutex_destroy(&device->lock);
}

void dca__device_contend(struct device *device)
{
	__atomic_add_fetch(&device->contenders, 1, __ATOMIC_RELAXED);
	pthread_mutex_lock(&device->lock);
	__atomic_sub_fetch(&device->contenders, 1, __ATOMIC_RELAXED);
	WRITE_ONCE(device->contenders_served, device->contenders_served + 1);
}

void dca__device_yield(struct device *device)
{
	uint32_t served = device->contenders_served;

	if (!READ_ONCE(device->contenders) || device->forked)
		return;
	/* A mutex is not fair: taken again at once, it would stay ours. */
	dca__op_begin(device);
	while (READ_ONCE(device->contenders_served) == served)
		nap(1000);
	dca__op_end(device);
}

void dca__device_notify(struct device *device)
{
	if (device->threaded)
		pthread_cond_broadcast(&device->changed);
}

void dca__device_sleep(struct device *device)
{
	CHECK(device->threaded);
	cond_wait(&device->changed, &device->lock);
}

void dca__op_begin(struct device *device)
{
	device->ops_running++;
	device_unlock(device);
}

void dca__op_end(struct device *device)
{
	device_lock(device);
	device->ops_running--;
	dca__device_notify(device);
}

int dca__op_failed(struct device *device, const char *op, int ret)
{
	if (ret > 0)
		ret = -EPROTO;
	device->stats.refused_backend++;
	device->stats.backend_error = ret;
	device_log(device, DCA_LOG_WARNING, "%s: %s failed with errno %ld",
		   device->backend->name, op, -(long)ret);
	if (ret == -ENODEV)
		dca__device_lose(device);
	return ret;
}

void dca__job_await(struct device *device, const bool *running)
{
	/* A child does not have the thread that would end the job. */
	while (*running && !device->forked)
		dca__device_sleep(device);
}

void dca__job_begin(struct device *device, bool *running)
{
	dca__job_await(device, running);
	*running = true;
	device->jobs_running++;
}

void dca__job_end(struct device *device, bool *running)
{
	*running = false;
	device->jobs_running--;
	dca__device_notify(device);
}

void dca__device_lose(struct device *device)
{
	if (!device->lost)
		device_log(device, DCA_LOG_ERROR, "%s: the device is lost",
			   device->backend->name);
	device->lost = true;
}

/* The parent's hooks and threads are not the child's to use. */
static void disown(struct device *device, bool was_locked)
{
	device->forked = device->lost = true;
	device->torn |= was_locked || device->ops_running ||
			device->jobs_running ||
			shards_may_be_torn(&device->shards);
	device->hooks = (struct hooks){ 0 };
	pthread_cond_init(&device->changed, NULL);
	dca__shards_revive(&device->shards);
}

void dca__device_adopt(struct device *device)
{
	bool was_locked = pthread_mutex_trylock(&device->lock);

	if (was_locked)
		pthread_mutex_init(&device->lock, NULL);
	else
		pthread_mutex_unlock(&device->lock);
	disown(device, was_locked);
}

int dca__device_check(struct device *device)
{
	/* Emulators do not wipe the shards, which is how a fork is first seen. */
	if (!device->forked && device->pid != getpid())
		disown(device, false);
	return device->lost ? -ENODEV : 0;
}
