/* SPDX-License-Identifier: BSD-2-Clause */
/* The one way in which a claim or a lease gets memory that it does not have. */
#ifndef DCA_CORE_SUPPLY_H
#define DCA_CORE_SUPPLY_H

#include "qp.h"

/*
 * A result beside 0 and -errno. Nothing was taken, and the pool's lock was
 * dropped, so all that was checked must be checked again.
 */
#define LOOK_AGAIN 1

/* Why a request got -EAGAIN. */
enum refusal {
	REFUSED_BY_NOTHING,
	REFUSED_BY_CAP,
	REFUSED_BY_DEST,
	REFUSED_BY_MEM_LIMIT,
	REFUSED_BY_DEFERRAL,
	REFUSED_BY_WAITER,
};

struct request {
	/* Takes and charges the pages. Gives 0, NO_PLACE or -errno. */
	int (*place)(struct request *request, struct shortage *shortage);
	struct qp_set *set;
	struct dca_qp *qp; /* NULL for a lease */
	uint64_t pages;

	/* What came of it. */
	enum refusal refusal;
	uint32_t growths;
};

/* Admits, places, reclaims and grows. Gives 0, LOOK_AGAIN or -errno. */
int dca__supply(struct request *request);

#endif
