/* SPDX-License-Identifier: BSD-2-Clause */
/* libibverbs' own versions of the calls that this library replaces. */
#ifndef DCA_IBVERBS_STOCK_H
#define DCA_IBVERBS_STOCK_H

#include "stand_in.h"

/*
 * The function that ours of that name hides. Many have an older version too, so
 * @version is the one in libdca-ibverbs.map.
 */
#define STOCK(name, version)                                              \
	({                                                                \
		static void *found;                                       \
		(__typeof__(name) *)dca__stock(#name, "IBVERBS_" version, \
					       &found);                   \
	})

/* Looks it up at its first use. Gives NULL if this libibverbs is too old. */
void *dca__stock(const char *name, const char *version, void **found);

#endif
