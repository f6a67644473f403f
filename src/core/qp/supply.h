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

/* A wish for a whole buffer, or for blocks. */
struct request {
	/* Takes the memory and charges the account. Gives 0, NO_PAGES or -errno. */
	int (*take)(struct request *request, struct shortage *shortage);
	struct qp_set *set;
	struct dca_qp *qp; /* NULL for a lease */
	struct block_order order; /* of no blocks, for a buffer */
	enum account account;
	uint64_t pages; /* that it would need in an empty pool */
	struct dest *dest;
	uint64_t bytes, dest_cap;

	/* What came of it. */
	struct buffer *buffer;
	uint32_t last_block;
	bool hit_limit; /* it was refused by a cap, or the limit on mems */
	uint32_t growths, attaches; /* made for it, and asked of a device */
};

/* For @count slots of @length; or with no @count, for the whole buffer. */
void dca__request_of_qp(struct request *request, struct dca_qp *qp,
			uint32_t count, uint32_t length);
void dca__request_of_lease(struct request *request, struct qp_set *set,
			   enum account account, uint32_t length,
			   uint32_t alignment);
void dca__request_of_waiter(struct request *request, struct qp_set *set,
			    struct waiter *waiter);

/*
 * Takes the memory unless a waiter comes first, emptying bins and growing the pool
 * as needed, and charges the destination. Gives 0,
 * LOOK_AGAIN or -errno.
 */
int dca__supply(struct request *request);
/* Only takes it, emptying bins as needed, so the lock stays held. Gives 0, NO_PAGES or -errno. */
int dca__supply_at_hand(struct request *request, struct shortage *shortage);

#endif
