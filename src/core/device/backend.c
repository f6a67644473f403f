// SPDX-License-Identifier: BSD-2-Clause
#include "backend.h"

int dca__backend_add_pool(struct dca_backend *backend, struct list *node)
{
	int ret = 0;

	if (backend_is_inherited(backend))
		return -ENODEV;

	pthread_mutex_lock(&backend->lock);
	if (backend->lost)
		ret = -ENODEV;
	/* The device would hand one pool's pages to the other's QPs. */
	else if (backend_places_pages(backend) && !list_empty(&backend->pools))
		ret = -EBUSY;
	else
		list_add_tail(&backend->pools, node);
	pthread_mutex_unlock(&backend->lock);
	return ret;
}

void dca__backend_remove_pool(struct dca_backend *backend, struct list *node)
{
	if (backend_is_inherited(backend)) {
		list_remove(node);
		return;
	}
	pthread_mutex_lock(&backend->lock);
	while (backend->visitors && !list_empty(node))
		cond_wait(&backend->unvisited, &backend->lock);
	list_remove(node);
	pthread_mutex_unlock(&backend->lock);
}
