// SPDX-License-Identifier: BSD-2-Clause
#include "qp.h"

static_assert(sizeof(struct qp_chunk) <= QP_CHUNK_SIZE, "found by masking");
static_assert(sizeof(struct qp_annex) == sizeof(struct dca_qp),
	      "found by adding");

static const struct table_kind qp_table = {
	.record_size = QP_CHUNK_SIZE / CHUNK_RECORDS,
	.max_records = DCA_MAX_QPS,
	/* The generation of each id, which old tokens must not match. */
	.notes_size = CHUNK_RECORDS * sizeof(uint16_t),
	.aligned = true,
	.rotates = true,
};

static uint16_t *generation_of(const struct qptable *table, uint32_t id)
{
	return (uint16_t *)dca__table_notes(&table->by_id, id) +
	       id % CHUNK_RECORDS;
}

void dca__qptable_init(struct qptable *table, struct device *device)
{
	table->number_lock = shards_spare(&device->shards);
	map_init(&table->by_number);
	dca__device_add_table(device, &table->by_id, &qp_table);
}

int dca__qptable_add(struct qptable *table, struct dca_qp **qp)
{
	struct dca_qp *new;
	uint32_t id;
	int ret = table_add(&table->by_id, &id);

	if (ret)
		return ret;
	new = qptable_at(table, id);
	*qp_annex(new) = (struct qp_annex){ 0 };
	*qp_body(new) = (struct qp_body){ 0 };
	list_init(&qp_waiter(new)->node);
	/* No stall has been seen, as the tail starts elsewhere. */
	qp_body(new)->stall_tail = UINT32_MAX;
	new->buffer = NULL;
	new->send = (struct cursor){ 0 };
	new->generation = *generation_of(table, id) &
			  ((1U << GENERATION_BITS) - 1);
	new->chunk = (id / CHUNK_RECORDS) & (DCA_MAX_QPS / CHUNK_RECORDS - 1);
	WRITE_ONCE(new->path, PATH_SLOW);
	*qp = new;
	return 0;
}

int dca__qptable_number(struct qptable *table, struct dca_qp *qp,
			uint32_t qp_num)
{
	int ret;

	if (!qp_num)
		return 0;
	*qp_number(qp) = qp_num;
	shard_lock(table->number_lock);
	ret = map_add(&table->by_number, qp_number(qp));
	shard_unlock(table->number_lock);
	return ret;
}

struct dca_qp *dca__qptable_find(const struct qptable *table, uint32_t qp_num)
{
	const uint64_t *found;

	shard_lock(table->number_lock);
	found = map_find(&table->by_number, qp_num);
	shard_unlock(table->number_lock);
	return found ? &chunk_of(found)->qps[found - chunk_of(found)->numbers] :
		       NULL;
}

void dca__qptable_remove(struct qptable *table, struct dca_qp *qp)
{
	if (*qp_number(qp)) {
		shard_lock(table->number_lock);
		map_remove(&table->by_number, qp_number(qp));
		shard_unlock(table->number_lock);
		*qp_number(qp) = 0;
	}
	WRITE_ONCE(qp->path, PATH_DEAD);
	*generation_of(table, qp_id(qp)) = qp->generation;
	dca__table_remove(&table->by_id, qp_id(qp));
	/* Upkeep trims the last empty chunk, or churn would fault it in each time. */
	if (list_has_several(&table->by_id.empty))
		dca__table_trim(&table->by_id);
}
