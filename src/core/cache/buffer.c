// SPDX-License-Identifier: BSD-2-Clause
#include "../heap/local.h"
#include "../pool/pool.h"
#include "../qp/qp.h"

struct buffer *dca__buffer_new(struct shape *shape)
{
	struct buffer *buffer =
		dca__spare_get(&shape->pool->spares, sizeof(*buffer));

	if (buffer)
		*buffer = (struct buffer){ .shape = shape };
	return buffer;
}

void dca__buffer_free(struct buffer *buffer)
{
	struct dca_pool *pool = buffer->shape->pool;

	if (buffer->is_sparse)
		dca__sparse_free(pool, &buffer->sparse);
	dca__extents_free(pool, &buffer->extents);
	dca__spare_put(&pool->spares, buffer, sizeof(*buffer));
}

void dca__buffer_bind(struct buffer *buffer, struct dca_qp *qp)
{
	struct buffers *buffers = &buffer->shape->pool->buffers;

	if (!buffer->is_sparse) {
		buffer->addr = buffer->extents.items[0].addr;
		buffer->lkey = buffer->extents.items[0].lkey;
		buffer->pages = (uint32_t)buffer->shape->pages;
	}
	buffer->owner = qp;
	qp->buffer = buffer;
	list_add_tail(&buffers->all, &buffer->node);
	buffers->count++;
}

void dca__buffer_release(struct buffer *buffer, struct payer payer)
{
	for (uint32_t i = 0; i < buffer->extents.count; i++) {
		struct extent *extent = &buffer->extents.items[i];

		dca__pages_give(payer, extent->mem, extent->addr,
				extent->pages);
	}
	dca__cache_leave(buffer);
	list_remove(&buffer->node);
	buffer->shape->pool->buffers.count--;
	dca__buffer_free(buffer);
}

static struct demand demand_of_shape(const struct shape *shape)
{
	struct demand demand = { .pages = shape->pages };

	if (shape_is(shape, DCA_QP_DIRECT))
		return demand_of_blocks(shape->pages, 1);
	for (int ring = 0; ring < RINGS; ring++)
		demand.parts[ring] = shape->rings[ring].blocks;
	return demand;
}

int dca__buffer_attach(struct dca_qp *qp)
{
	struct shape *shape = qp_body(qp)->shape;
	struct demand demand;
	struct buffer *buffer;
	int ret;

	if (dca__cache_lend(qp))
		return 0;

	buffer = dca__buffer_new(shape);
	if (!buffer)
		return -ENOMEM;
	demand = demand_of_shape(shape);
	ret = dca__local_take(shape->pool, qp, &demand, &buffer->extents);
	if (ret) {
		dca__buffer_free(buffer);
		return ret;
	}
	dca__buffer_bind(buffer, qp);
	dca__cache_join(qp);
	return 0;
}
