// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <sys/mman.h>

#include "../device/mapping.h"
#include "qp.h"

#define MAX_BLOCKS (DCA_MAX_QPS / QPS_PER_BLOCK)

static_assert(sizeof(struct qp_block) <= QP_BLOCK_SIZE, "found by masking");

void dca__qptable_init(struct qptable *table)
{
	list_init(&table->with_room);
}

void dca__qptable_free(struct qptable *table)
{
	for (uint32_t i = 0; i < table->block_info_count; i++) {
		munmap(table->block_infos[i]->block, QP_BLOCK_SIZE);
		free(table->block_infos[i]);
	}
	free(table->block_infos);
	free(table->num_pages);
}

static int add_block_info(struct qptable *table)
{
	struct qp_block_info *block_info;

	if (table->block_info_count == MAX_BLOCKS)
		return -E2BIG;
	if (!table->block_infos)
		table->block_infos =
			malloc(MAX_BLOCKS * sizeof(struct qp_block_info *));
	block_info = table->block_infos ? calloc(1, sizeof(*block_info)) : NULL;
	if (!block_info)
		return -ENOMEM;
	block_info->block = dca__map_aligned(QP_BLOCK_SIZE, QP_BLOCK_SIZE);
	if (!block_info->block) {
		free(block_info);
		return -ENOMEM;
	}

	block_info->index = table->block_info_count;
	list_init(&block_info->unused);
	list_add(&table->with_room, &block_info->node);
	table->block_infos[table->block_info_count] = block_info;
	__atomic_store_n(&table->block_info_count, table->block_info_count + 1,
			 __ATOMIC_RELEASE);
	return 0;
}

static struct dca_qp *take_place(struct qp_block_info *block_info)
{
	struct list *oldest = block_info->unused.next;

	if (++block_info->count == QPS_PER_BLOCK)
		list_remove(&block_info->node);
	if (block_info->touched < QPS_PER_BLOCK)
		return &block_info->block->qps[block_info->touched++];
	list_remove(oldest);
	return qp_of_node(oldest);
}

int dca__qptable_add(struct dca_pool *pool, struct dca_qp **qp)
{
	struct qptable *table = &pool->qps;
	int ret = list_empty(&table->with_room) ? add_block_info(table) : 0;
	struct qp_block_info *block_info;
	uint32_t index;

	if (ret)
		return ret;
	block_info = list_first(&table->with_room, struct qp_block_info, node);
	*qp = take_place(block_info);
	index = (uint32_t)(*qp - block_info->block->qps);
	table->count++;

	*qp_body(*qp) = (struct qp_body){ 0 };
	list_init(&qp_body(*qp)->node);
	(*qp)->buffer = NULL;
	(*qp)->send = (struct cursor){ 0 };
	(*qp)->generation = block_info->generations[index] &
			    ((1U << GENERATION_BITS) - 1);
	(*qp)->block_info = block_info->index & (MAX_BLOCKS - 1);
	WRITE_ONCE((*qp)->path, PATH_SLOW);
	return 0;
}

void dca__qptable_remove(struct dca_pool *pool, struct dca_qp *qp)
{
	struct qptable *table = &pool->qps;
	struct qp_body *body = qp_body(qp);
	struct qp_block_info *block_info = table->block_infos[qp->block_info];

	dca__qp_move(qp, NULL);
	WRITE_ONCE(qp->path, PATH_DEAD);
	block_info->generations[qp - block_info->block->qps] = qp->generation;
	list_add_tail(&block_info->unused, &body->node);
	table->count--;
	if (block_info->count-- == QPS_PER_BLOCK)
		list_add(&table->with_room, &block_info->node);

	/* The one block with room stays, or churn would fault it in each time. */
	if (block_info->count || !list_has_several(&table->with_room))
		return;
	madvise(block_info->block, QP_BLOCK_SIZE, MADV_DONTNEED);
	list_init(&block_info->unused);
	block_info->touched = 0;
	list_move_tail(&table->with_room, &block_info->node);
}
