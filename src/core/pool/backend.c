// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on a backend. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pool.h"

static bool ops_are_valid(const struct dca_backend_ops *ops)
{
	int placing = !!ops->attach + !!ops->detach + !!ops->query +
		      !!ops->shrink + !!ops->stop;

	return ops->name && ops->reg_mem && ops->dereg_mem && !ops->reserved &&
	       !ops->reserved2 && !ops->map_mem == !ops->unmap_mem &&
	       !(ops->flags & ~DCA_BACKEND_NO_CPU_ACCESS) &&
	       (ops->map_mem || !(ops->flags & DCA_BACKEND_NO_CPU_ACCESS)) &&
	       (placing == 0 || placing == 5) &&
	       (!ops->page_size || (is_power_of_two(ops->page_size) &&
				    ops->page_size <= HUGE_PAGE_SIZE));
}

int dca_backend_create(const struct dca_backend_ops *ops, void *priv,
		       struct dca_backend **backend)
{
	struct dca_backend_ops known;
	struct dca_backend *new;
	size_t name_size;

	if (!backend || dca_struct_read(ops, sizeof(known), &known) ||
	    !ops_are_valid(&known))
		return -EINVAL;

	name_size = strlen(known.name) + 1;
	new = calloc(1, sizeof(*new) + name_size);
	if (!new)
		return -ENOMEM;
	new->ops = known;
	new->ops.name = memcpy(new->name, known.name, name_size);
	new->priv = priv;
	new->pid = getpid();
	new->pin_room = UINT64_MAX;
	pthread_mutex_init(&new->lock, NULL);
	pthread_cond_init(&new->unvisited, NULL);
	list_init(&new->pools);

	*backend = new;
	return 0;
}

int dca_backend_destroy(struct dca_backend *backend)
{
	if (!backend)
		return -EINVAL;
	if (!list_empty(&backend->pools))
		return -EBUSY;

	if (backend->ops.close) {
		int cancel_state = defer_cancel();

		backend->ops.close(backend->priv);
		allow_cancel(cancel_state);
	}
	if (!backend_is_inherited(backend)) {
		pthread_cond_destroy(&backend->unvisited);
		pthread_mutex_destroy(&backend->lock);
	}
	free(backend);
	return 0;
}

int dca_backend_set_lost(struct dca_backend *backend)
{
	if (!backend)
		return -EINVAL;
	if (backend_is_inherited(backend))
		return 0;

	/* Now no pool can join, and none can leave, so hooks may run. */
	pthread_mutex_lock(&backend->lock);
	backend->lost = true;
	backend->visitors++;
	pthread_mutex_unlock(&backend->lock);

	list_for_each(node, &backend->pools) {
		struct dca_pool *pool = container_of(node, struct dca_pool,
						     device.backend_node);

		pool_enter(pool);
		dca__device_lose(&pool->device);
		dca__pool_handle_loss(pool);
		while (pool->device.ops_running)
			dca__device_sleep(&pool->device);
		dca__pool_leave(pool);
	}

	pthread_mutex_lock(&backend->lock);
	backend->visitors--;
	pthread_cond_broadcast(&backend->unvisited);
	pthread_mutex_unlock(&backend->lock);
	return 0;
}

int dca_backend_set_room(struct dca_backend *backend, uint64_t bytes)
{
	if (!backend)
		return -EINVAL;
	WRITE_ONCE(backend->pin_room, bytes);
	return 0;
}

void *dca_backend_priv(const struct dca_backend *backend,
		       const struct dca_backend_ops *ops)
{
	if (!backend || !ops || backend->ops.reg_mem != ops->reg_mem)
		return NULL;
	return backend->priv;
}

void dca_mem_log(const struct dca_mem *mem, enum dca_log_level level,
		 const char *format, ...)
{
	struct device *device;
	va_list args;

	if (!mem || !format)
		return;
	device = container_of(mem, struct region, desc)->device;
	va_start(args, format);
	device_lock(device);
	dca__vlog(&device->hooks, level, format, args);
	device_unlock(device);
	va_end(args);
}
