// SPDX-License-Identifier: BSD-2-Clause
/*
 * QPs by number, in a two-level table. A lookup takes only a spin lock of its
 * own, and a change takes the pool's lock as well.
 */
#include <stdlib.h>

#include "qp.h"

#define NUMS_PER_PAGE 1024U
#define NUM_PAGES ((DCA_MAX_QP_NUM + 1) / NUMS_PER_PAGE)

struct qp_num_page {
	uint32_t count;
	uint32_t ids[NUMS_PER_PAGE]; /* plus one, so that 0 is no QP */
};

static struct shard *lock_of(const struct dca_pool *pool)
{
	return pool->threaded ? &pool->shards->of_qp_nums : NULL;
}

static struct qp_num_page *page_of(const struct qptable *table, uint32_t qp_num)
{
	return table->num_pages ? table->num_pages[qp_num / NUMS_PER_PAGE] :
				  NULL;
}

static struct qp_num_page *add_page(struct dca_pool *pool, uint32_t qp_num)
{
	struct qp_num_page **pages = pool->qps.num_pages;
	struct qp_num_page *page;

	if (!pages)
		pages = calloc(NUM_PAGES, sizeof(struct qp_num_page *));
	if (!pages)
		return NULL;
	page = calloc(1, sizeof(*page));

	shard_lock(lock_of(pool));
	pool->qps.num_pages = pages;
	pages[qp_num / NUMS_PER_PAGE] = page;
	shard_unlock(lock_of(pool));
	return page;
}

int dca__qp_num_reserve(struct dca_pool *pool, uint32_t qp_num)
{
	struct qp_num_page *page;

	if (!qp_num)
		return 0;
	page = page_of(&pool->qps, qp_num);
	if (!page)
		page = add_page(pool, qp_num);
	if (!page)
		return -ENOMEM;
	if (page->ids[qp_num % NUMS_PER_PAGE])
		return -EEXIST;
	page->count++;
	return 0;
}

void dca__qp_num_publish(struct dca_pool *pool, const struct dca_qp *qp)
{
	const struct qp_body *body = qp_body(qp);

	if (!body->qp_num)
		return;
	shard_lock(lock_of(pool));
	page_of(&pool->qps, body->qp_num)->ids[body->qp_num % NUMS_PER_PAGE] =
		qp_id(qp) + 1;
	shard_unlock(lock_of(pool));
}

void dca__qp_num_release(struct dca_pool *pool, uint32_t qp_num)
{
	struct qp_num_page *page;

	if (!qp_num)
		return;
	page = page_of(&pool->qps, qp_num);
	CHECK(page->count);
	page->count--;

	shard_lock(lock_of(pool));
	page->ids[qp_num % NUMS_PER_PAGE] = 0;
	if (!page->count)
		pool->qps.num_pages[qp_num / NUMS_PER_PAGE] = NULL;
	shard_unlock(lock_of(pool));
	if (!page->count)
		free(page);
}

int dca_pool_find_qp(struct dca_pool *pool, uint32_t qp_num, struct dca_qp **qp)
{
	const struct qp_num_page *page;
	uint32_t id;

	if (!pool || !qp)
		return -EINVAL;
	if (qp_num > DCA_MAX_QP_NUM)
		return -ENOENT;

	while (!shard_lock(lock_of(pool)))
		dca__pool_adopt(pool);
	page = page_of(&pool->qps, qp_num);
	id = page ? page->ids[qp_num % NUMS_PER_PAGE] : 0;
	shard_unlock(lock_of(pool));

	if (!id)
		return -ENOENT;
	*qp = qptable_at(&pool->qps, id - 1);
	return 0;
}
