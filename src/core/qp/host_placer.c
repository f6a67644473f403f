// SPDX-License-Identifier: BSD-2-Clause
#include "host_placer.h"
#include "lending.h"

struct demand_request {
	struct request request;
	const struct demand *demand;
	struct extents *extents;
};

static int place(struct request *request, struct shortage *shortage)
{
	struct demand_request *own =
		container_of(request, struct demand_request, request);
	struct heap *heap = request->set->heap;
	int ret = dca__heap_take(heap, own->demand, own->extents, shortage);

	if (!ret)
		dca__account_charge(heap, qp_account(request->qp),
				    request->pages);
	return ret;
}

int dca__host_take(struct dca_qp *qp, const struct demand *demand,
		   struct extents *extents)
{
	struct demand_request own = {
		.request = { .place = place,
			     .set = qp_set(qp),
			     .qp = qp,
			     .pages = demand->pages },
		.demand = demand,
		.extents = extents,
	};

	return dca__supply(&own.request);
}

static struct demand demand_of_layout(const struct layout *layout)
{
	struct demand demand = { .pages = layout->pages };

	if (layout_is(layout, DCA_QP_DIRECT))
		return demand_of_runs(layout->pages, 1);
	for (int ring = 0; ring < RINGS; ring++)
		demand.parts[ring] = layout->rings[ring].blocks;
	return demand;
}

static int take_buffer(struct dca_qp *qp)
{
	struct layout *layout = qp_layout(qp);
	struct demand demand = demand_of_layout(layout);
	struct buffer *buffer = dca__buffer_new(layout);
	int ret;

	if (!buffer)
		return -ENOMEM;
	ret = dca__host_take(qp, &demand, &buffer->extents);
	if (ret) {
		dca__buffer_free(buffer);
		return ret;
	}
	dca__buffer_bind(buffer, qp);
	qp->buffer = buffer;
	dca__cache_join(qp);
	return 0;
}

static int attach(struct dca_qp *qp)
{
	int ret = dca__cache_lend(qp) ? 0 : take_buffer(qp);

	for (enum dca_ring ring = 0; !ret && ring < RINGS; ring++)
		qp_cursor(qp, ring)->position = 0;
	return ret;
}

static void init(struct qp_set *set)
{
	set->heap->owns_free_pages = true;
}

/* The device is never told of a QP. */
static void ignore(struct dca_qp *qp)
{
	(void)qp;
}

static bool was_dropped(struct dca_qp *qp)
{
	(void)qp;
	return false;
}

static bool frees_drained(const struct dca_qp *qp)
{
	(void)qp;
	return true;
}

static uint64_t upkeep(struct qp_set *set, uint64_t now_ns)
{
	(void)set;
	(void)now_ns;
	return NEVER;
}

static int withdraw(struct qp_set *set, uint64_t reserved_size,
		    struct mem **mem)
{
	(void)reserved_size;
	(void)mem;
	return set->heap->mems.empty_count > 1 ? 2 : 1;
}

const struct placer dca__host_placer = {
	.init = init,
	.await_ops = ignore,
	.was_dropped = was_dropped,
	.attach = attach,
	.frees_drained = frees_drained,
	.stop = ignore,
	.restart = ignore,
	.upkeep = upkeep,
	.withdraw = withdraw,
	.core_decides = true,
};
