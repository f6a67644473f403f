/* SPDX-License-Identifier: BSD-2-Clause */
/* Where QPs live, and how they are found by id and by number. */
#ifndef DCA_CORE_QPTABLE_H
#define DCA_CORE_QPTABLE_H

#include "../device/device.h"

/* The pool's lock guards it, but as marked. */
struct qptable {
	/* Read with no lock, for tokens. An unused record is a dead QP. */
	struct table by_id;
	/*
	 * A lookup takes only @number_lock, so that polling never waits for upkeep.
	 * A change takes both locks.
	 */
	struct map by_number;
	struct shard *number_lock;
	uint32_t quiesced; /* how many are */
};

void dca__qptable_init(struct qptable *table, struct device *device);
/* Gives a QP on the slow path that has only its id and generation. */
int dca__qptable_add(struct qptable *table, struct dca_qp **qp);
/* Lets a QP be found by @qp_num, unless that is 0. Gives 0, -EEXIST or -ENOMEM. */
int dca__qptable_number(struct qptable *table, struct dca_qp *qp,
			uint32_t qp_num);
/* The QP has no cache any more. */
void dca__qptable_remove(struct qptable *table, struct dca_qp *qp);
/* Needs no lock. Gives NULL if no QP has the number. */
struct dca_qp *dca__qptable_find(const struct qptable *table, uint32_t qp_num);

#endif
