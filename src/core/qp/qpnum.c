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

static struct shard *lock_of(const struct qp_set *set)
{
	return shards_spare(&set->device->shards);
}

static struct qp_num_page *page_of(const struct qptable *table, uint32_t qp_num)
{
	return table->num_pages ? table->num_pages[qp_num / NUMS_PER_PAGE] :
				  NULL;
}

static struct qp_num_page *add_page(struct qp_set *set, uint32_t qp_num)
{
	struct qp_num_page **pages = set->qps.num_pages;
	struct qp_num_page *page;

	if (!pages)
		pages = calloc(NUM_PAGES, sizeof(struct qp_num_page *));
	if (!pages)
		return NULL;
	page = calloc(1, sizeof(*page));

	shard_lock(lock_of(set));
	set->qps.num_pages = pages;
	pages[qp_num / NUMS_PER_PAGE] = page;
	shard_unlock(lock_of(set));
	return page;
}

int dca__qp_num_reserve(struct qp_set *set, uint32_t qp_num)
{
	struct qp_num_page *page;

	if (!qp_num)
		return 0;
	page = page_of(&set->qps, qp_num);
	if (!page)
		page = add_page(set, qp_num);
	if (!page)
		return -ENOMEM;
	if (page->ids[qp_num % NUMS_PER_PAGE])
		return -EEXIST;
	page->count++;
	return 0;
}

void dca__qp_num_publish(struct qp_set *set, const struct dca_qp *qp)
{
	const struct qp_body *body = qp_body(qp);

	if (!body->qp_num)
		return;
	shard_lock(lock_of(set));
	page_of(&set->qps, body->qp_num)->ids[body->qp_num % NUMS_PER_PAGE] =
		qp_id(qp) + 1;
	shard_unlock(lock_of(set));
}

void dca__qp_num_release(struct qp_set *set, uint32_t qp_num)
{
	struct qp_num_page *page;

	if (!qp_num)
		return;
	page = page_of(&set->qps, qp_num);
	CHECK(page->count);
	page->count--;

	shard_lock(lock_of(set));
	page->ids[qp_num % NUMS_PER_PAGE] = 0;
	if (!page->count)
		set->qps.num_pages[qp_num / NUMS_PER_PAGE] = NULL;
	shard_unlock(lock_of(set));
	if (!page->count)
		free(page);
}

struct dca_qp *dca__qp_num_find(struct qp_set *set, uint32_t qp_num)
{
	const struct qp_num_page *page;
	uint32_t id;

	shard_lock(lock_of(set));
	page = page_of(&set->qps, qp_num);
	id = page ? page->ids[qp_num % NUMS_PER_PAGE] : 0;
	shard_unlock(lock_of(set));
	return id ? qptable_at(&set->qps, id - 1) : NULL;
}
