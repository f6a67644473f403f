// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <sys/mman.h>

#include "../device/mapping.h"
#include "qp.h"

#define MAX_SHELVES (DCA_MAX_QPS / QPS_PER_BLOCK)

static_assert(sizeof(struct qp_block) <= QP_BLOCK_SIZE, "found by masking");

void dca__qptable_init(struct qptable *table)
{
	list_init(&table->with_room);
}

void dca__qptable_free(struct qptable *table)
{
	for (uint32_t i = 0; i < table->shelf_count; i++) {
		munmap(table->shelves[i]->block, QP_BLOCK_SIZE);
		free(table->shelves[i]);
	}
	free(table->shelves);
	free(table->num_pages);
}

static int add_shelf(struct qptable *table)
{
	struct qp_shelf *shelf;

	if (table->shelf_count == MAX_SHELVES)
		return -E2BIG;
	if (!table->shelves)
		table->shelves =
			malloc(MAX_SHELVES * sizeof(struct qp_shelf *));
	shelf = table->shelves ? calloc(1, sizeof(*shelf)) : NULL;
	if (!shelf)
		return -ENOMEM;
	shelf->block = dca__map_aligned(QP_BLOCK_SIZE, QP_BLOCK_SIZE);
	if (!shelf->block) {
		free(shelf);
		return -ENOMEM;
	}

	shelf->index = table->shelf_count;
	list_init(&shelf->unused);
	list_add(&table->with_room, &shelf->node);
	table->shelves[table->shelf_count] = shelf;
	__atomic_store_n(&table->shelf_count, table->shelf_count + 1,
			 __ATOMIC_RELEASE);
	return 0;
}

static struct dca_qp *take_place(struct qp_shelf *shelf)
{
	struct list *oldest = shelf->unused.next;

	if (++shelf->count == QPS_PER_BLOCK)
		list_remove(&shelf->node);
	if (shelf->touched < QPS_PER_BLOCK)
		return &shelf->block->qps[shelf->touched++];
	list_remove(oldest);
	return qp_of_node(oldest);
}

int dca__qptable_add(struct dca_pool *pool, struct dca_qp **qp)
{
	struct qptable *table = &pool->qps;
	int ret = list_empty(&table->with_room) ? add_shelf(table) : 0;
	struct qp_shelf *shelf;
	uint32_t index;

	if (ret)
		return ret;
	shelf = list_first(&table->with_room, struct qp_shelf, node);
	*qp = take_place(shelf);
	index = (uint32_t)(*qp - shelf->block->qps);
	table->count++;

	*qp_body(*qp) = (struct qp_body){ 0 };
	list_init(&qp_body(*qp)->node);
	(*qp)->buffer = NULL;
	(*qp)->send = (struct cursor){ 0 };
	(*qp)->generation = shelf->generations[index] &
			    ((1U << GENERATION_BITS) - 1);
	(*qp)->shelf = shelf->index & (MAX_SHELVES - 1);
	WRITE_ONCE((*qp)->lane, LANE_POOL);
	return 0;
}

void dca__qptable_remove(struct dca_pool *pool, struct dca_qp *qp)
{
	struct qptable *table = &pool->qps;
	struct qp_body *body = qp_body(qp);
	struct qp_shelf *shelf = table->shelves[qp->shelf];

	dca__qp_move(qp, NULL);
	WRITE_ONCE(qp->lane, LANE_DEAD);
	shelf->generations[qp - shelf->block->qps] = qp->generation;
	list_add_tail(&shelf->unused, &body->node);
	table->count--;
	if (shelf->count-- == QPS_PER_BLOCK)
		list_add(&table->with_room, &shelf->node);

	/* The one block with room stays, or churn would fault it in each time. */
	if (shelf->count || !list_has_several(&table->with_room))
		return;
	madvise(shelf->block, QP_BLOCK_SIZE, MADV_DONTNEED);
	list_init(&shelf->unused);
	shelf->touched = 0;
	list_move_tail(&table->with_room, &shelf->node);
}
