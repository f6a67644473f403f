// SPDX-License-Identifier: BSD-2-Clause
#include "../pool/pool.h"
#include "../qp/host_placer.h"
#include "../qp/qp.h"

struct buffer *dca__buffer_new(struct layout *layout)
{
	struct buffer *buffer =
		dca__record_get(&layout->pool->records, sizeof(*buffer));

	if (buffer)
		*buffer = (struct buffer){ .layout = layout };
	return buffer;
}

void dca__buffer_free(struct buffer *buffer)
{
	struct dca_pool *pool = buffer->layout->pool;

	if (buffer->is_sparse)
		dca__sparse_free(pool, &buffer->sparse);
	dca__extents_free(pool, &buffer->extents);
	dca__record_put(&pool->records, buffer, sizeof(*buffer));
}

void dca__buffer_bind(struct buffer *buffer, struct dca_qp *qp)
{
	struct buffers *buffers = &buffer->layout->pool->buffers;

	if (!buffer->is_sparse) {
		buffer->addr = buffer->extents.items[0].addr;
		buffer->lkey = buffer->extents.items[0].lkey;
		buffer->pages = (uint32_t)buffer->layout->pages;
	}
	buffer->owner = qp;
	qp->buffer = buffer;
	list_add_tail(&buffers->all, &buffer->node);
	buffers->count++;
}

void dca__buffer_release(struct buffer *buffer, struct account account)
{
	for (uint32_t i = 0; i < buffer->extents.count; i++) {
		struct extent *extent = &buffer->extents.items[i];

		dca__pages_give(account, extent->mem, extent->addr,
				extent->pages);
	}
	dca__cache_leave(buffer);
	list_remove(&buffer->node);
	buffer->layout->pool->buffers.count--;
	dca__buffer_free(buffer);
}

static struct demand demand_of_layout(const struct layout *layout)
{
	struct demand demand = { .pages = layout->pages };

	if (layout_is(layout, DCA_QP_DIRECT))
		return demand_of_blocks(layout->pages, 1);
	for (int ring = 0; ring < RINGS; ring++)
		demand.parts[ring] = layout->rings[ring].blocks;
	return demand;
}

int dca__buffer_attach(struct dca_qp *qp)
{
	struct layout *layout = qp_body(qp)->layout;
	struct demand demand;
	struct buffer *buffer;
	int ret;

	if (dca__cache_lend(qp))
		return 0;

	buffer = dca__buffer_new(layout);
	if (!buffer)
		return -ENOMEM;
	demand = demand_of_layout(layout);
	ret = dca__local_take(layout->pool, qp, &demand, &buffer->extents);
	if (ret) {
		dca__buffer_free(buffer);
		return ret;
	}
	dca__buffer_bind(buffer, qp);
	dca__cache_join(qp);
	return 0;
}
