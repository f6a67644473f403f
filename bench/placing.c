// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "load.h"
#include "placing.h"

#define RING_PAGES (RING_SIZE / DCA_PAGE_SIZE)

struct device {
	struct dca_page_run unused; /* what is left of the newest mem */
	uint32_t attached; /* the watched word */
};

static int reg_mem(void *priv, struct dca_mem *mem)
{
	((struct device *)priv)->unused = (struct dca_page_run){
		.key = mem->key,
		.pages = (uint32_t)(mem->length / DCA_PAGE_SIZE),
	};
	return 0;
}

static int dereg_mem(void *priv, const struct dca_mem *mem)
{
	struct device *device = priv;

	if (device->unused.key == mem->key)
		device->unused.pages = 0;
	return 0;
}

/* A QP's state is its one run of pages. */
static int attach(void *priv, void *state, struct dca_attachment *answer)
{
	struct dca_page_run *run = state;
	struct device *device = priv;

	if (!run->pages && device->unused.pages >= RING_PAGES) {
		*run = device->unused;
		run->pages = RING_PAGES;
		device->unused.offset += RING_SIZE;
		device->unused.pages -= RING_PAGES;
		answer->is_new = 1;
	}
	answer->pages = run->pages;
	answer->watch = &device->attached;
	answer->watch_mask = device->attached;
	return 0;
}

static int detach(void *priv, void *state, uint32_t send_index)
{
	(void)priv;
	(void)state;
	(void)send_index;
	return 0;
}

static int query(void *priv, void *state, uint32_t index,
		 struct dca_page_run *run)
{
	(void)priv;
	*run = *(struct dca_page_run *)state;
	run->offset += index * DCA_PAGE_SIZE;
	run->pages -= index;
	return 0;
}

static int shrink(void *priv, const struct dca_mem *any, uint64_t reserved_size,
		  uint64_t *key)
{
	(void)priv;
	(void)any;
	(void)reserved_size;
	(void)key;
	return 0;
}

static void stop(void *priv, void *state)
{
	(void)priv;
	(void)state;
}

struct dca_backend *placing_open_backend(void)
{
	struct dca_backend_ops ops = {
		.struct_size = sizeof(ops),
		.name = "placing bench",
		.reg_mem = reg_mem,
		.dereg_mem = dereg_mem,
		.close = free,
		.attach = attach,
		.detach = detach,
		.query = query,
		.shrink = shrink,
		.stop = stop,
	};
	struct device *device = allocate(1, sizeof(*device));
	struct dca_backend *backend;

	device->attached = 1;
	require(!dca_backend_create(&ops, device, &backend),
		"dca_backend_create");
	return backend;
}

struct dca_qp *placing_open_qp(struct dca_pool *pool,
			       const struct dca_qp_attr *attr)
{
	const struct dca_page_run no_pages = { 0 };
	struct dca_qp *qp;

	require(!dca_placed_qp_create(pool, attr, &no_pages, sizeof(no_pages),
				      &qp),
		"dca_placed_qp_create");
	require(!dca_placed_qp_allow_detach(qp, true),
		"dca_placed_qp_allow_detach");
	return qp;
}
