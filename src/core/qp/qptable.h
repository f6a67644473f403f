/* SPDX-License-Identifier: BSD-2-Clause */
/* Where QPs live, and how they are found by id and by number. */
#ifndef DCA_CORE_QPTABLE_H
#define DCA_CORE_QPTABLE_H

#include "../base/table.h"

struct qp_set;

/* The pool's lock guards it, but as marked. */
struct qptable {
	/* Read with no lock, for tokens. An unused place is a dead QP. */
	struct table by_id;
	/* By the high bits of qp_num. Changed under two locks: see qpnum.c. */
	struct qp_num_page **num_pages;
	uint32_t quiesced; /* how many are */
};

void dca__qptable_init(struct qptable *table);
void dca__qptable_free(struct qptable *table);
/* Gives a QP on the slow path that has only its id and generation. */
int dca__qptable_add(struct qptable *table, struct dca_qp **qp);
/* The QP has no cache any more. */
void dca__qptable_remove(struct qptable *table, struct dca_qp *qp);

/* Number 0 is none, and these do nothing for it. */
int dca__qp_num_reserve(struct qp_set *set, uint32_t qp_num);
/* Lets a QP be found by the number reserved for it. */
void dca__qp_num_publish(struct qp_set *set, const struct dca_qp *qp);
void dca__qp_num_release(struct qp_set *set, uint32_t qp_num);
/* Needs no lock. Gives NULL if no QP has the number. */
struct dca_qp *dca__qp_num_find(struct qp_set *set, uint32_t qp_num);

#endif
