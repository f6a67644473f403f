/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where QPs live, and how they are found by id and by number.
 *
 * A block's mapping lasts as long as the pool, so a token can be looked up with
 * no lock. An empty block gives its pages back, and reads as dead QPs.
 */
#ifndef DCA_CORE_QPTABLE_H
#define DCA_CORE_QPTABLE_H

#include "../base/list.h"

#define QPS_PER_BLOCK 1024U

/* What must be remembered of a block even when it is empty. */
struct qp_block_info {
	struct qp_block *block;
	struct list node; /* on with_room */
	struct list unused; /* oldest first, so that generations wrap late */
	uint32_t index;
	uint32_t touched; /* QPs from here on are unused too */
	uint32_t count;
	uint16_t generations[QPS_PER_BLOCK];
};

struct qptable {
	struct qp_block_info **block_infos; /* by id / QPS_PER_BLOCK */
	struct qp_num_page **num_pages; /* by the high bits of qp_num */
	uint32_t block_info_count;
	uint32_t count;
	uint32_t quiesced;
	struct list with_room;
};

void dca__qptable_init(struct qptable *table);
void dca__qptable_free(struct qptable *table);
/* Gives a seized QP that has only its id and generation. */
int dca__qptable_add(struct dca_pool *pool, struct dca_qp **qp);
void dca__qptable_remove(struct dca_pool *pool, struct dca_qp *qp);

/* Number 0 is none, and these do nothing for it. */
int dca__qp_num_reserve(struct dca_pool *pool, uint32_t qp_num);
/* Lets a QP be found by the number reserved for it. */
void dca__qp_num_publish(struct dca_pool *pool, const struct dca_qp *qp);
void dca__qp_num_release(struct dca_pool *pool, uint32_t qp_num);

#endif
