// SPDX-License-Identifier: BSD-2-Clause
/* The host placer, for backends that leave placement to the core. */
#include "supply.h"

static int reserve(struct request *request, struct shortage *shortage)
{
	request->buffer = dca__bin_take(request->bin);
	return request->buffer ? 0 :
				 dca__buffer_take(qp_layout(request->qp),
						  &request->buffer, shortage);
}

static void init(struct qp_set *set)
{
	const struct pool_config *config = &set->device->config;

	set->heap->owns_free_pages = true;
	set->heap->reserve.pages = (uint32_t)min_u64(config->control_pages,
						     config->largest_mem_pages);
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

static void lose(struct qp_set *set)
{
	(void)set;
}

static uint64_t upkeep(struct qp_set *set, uint64_t now_ns)
{
	(void)set;
	(void)now_ns;
	return NEVER;
}

/* The mem that the core chose will do. Gives what dca_pool_shrink() does. */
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
	.attach = dca__supply,
	.reserve = reserve,
	.frees_drained = frees_drained,
	.stop = ignore,
	.restart = ignore,
	.lose = lose,
	.upkeep = upkeep,
	.withdraw = withdraw,
	.core_decides = true,
};
