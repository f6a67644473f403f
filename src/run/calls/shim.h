/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libdca-ibverbs.so stands in front of libibverbs. A call on a context of the
 * DCA driver goes to that driver; any other goes on to libibverbs untouched.
 */
#ifndef DCA_IBVERBS_SHIM_H
#define DCA_IBVERBS_SHIM_H

#include <errno.h>

#include "../../common/list.h"
#include "../base/report.h"
#include "../base/stock.h"
#include "../hns/driver.h"

/* A device that the program has opened, and that has DCA. */
struct opened {
	struct ibv_device *device;
	struct ibv_context *ours;
	struct ibv_context *stock; /* Answers queries, and owns no object. */
	struct list node; /* Listed while a summary is owed. */
};

static inline bool is_ours(struct ibv_context *context)
{
	return dca__rc_owner(context) != NULL;
}

/* The context to give libibverbs for a query. */
static inline struct ibv_context *stock_context(struct ibv_context *context)
{
	const struct opened *opened = dca__rc_owner(context);

	return opened ? opened->stock : context;
}

/* From the driver's negative errno to the three ways in which verbs fail. */
static inline int as_error(int ret)
{
	if (ret)
		errno = -ret;
	return -ret;
}

static inline int as_minus_one(int ret)
{
	return as_error(ret) ? -1 : 0;
}

#define as_object(ret, object) (as_error(ret) ? NULL : (object))

/* Says once that the driver has no @what. Sets errno, and gives EOPNOTSUPP. */
int dca__refuse(struct ibv_context *context, const char *what);
/* Whether libibverbs may have calls that this library does not know. */
bool dca__stock_is_newer(void);

/* These fill in a new context's calls that libibverbs makes inline. */
void dca__add_queries(struct verbs_context *verbs);
void dca__add_refusals(struct verbs_context *verbs);

#endif
