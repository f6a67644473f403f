/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libdca-ibverbs.so stands in front of libibverbs. A call on a context of the
 * hns driver goes to that driver. Any other goes on to libibverbs, by way of
 * src/run/depth if that needs to see it.
 */
#ifndef DCA_IBVERBS_SHIM_H
#define DCA_IBVERBS_SHIM_H

#include <errno.h>

#include "../base/report.h"
#include "../base/stock.h"
#include "../depth/depth.h"
#include "../hns/driver.h"

static inline bool is_ours(struct ibv_context *context)
{
	return dca__rc_owner(context) != NULL;
}

/* For a query. Each context of the hns driver is owned by one of libibverbs'. */
static inline struct ibv_context *stock_context(struct ibv_context *context)
{
	struct ibv_context *stock = dca__rc_owner(context);

	return stock ? stock : context;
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

/* For a context of the hns driver or of --depth. */
int dca__owe_summary(struct ibv_context *context);
/* Reports it, if that is owed. NULL stands for every context. */
void dca__settle_summary(const struct ibv_context *context);

/* These fill in a new context's calls that libibverbs makes inline. */
void dca__add_queries(struct verbs_context *verbs);
void dca__add_refusals(struct verbs_context *verbs);

#endif
