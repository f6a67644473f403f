/* SPDX-License-Identifier: BSD-2-Clause */
/* What all of the core uses: page counts, and the common headers. */
#ifndef DCA_CORE_UTIL_H
#define DCA_CORE_UTIL_H

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <libdca/api.h>

#include "../../common/list.h"
#include "../../common/map.h"
#include "../../common/sync.h"

#define CACHE_LINE 64

static inline uint64_t pages_for(uint64_t bytes)
{
	return div_round_up(bytes, DCA_PAGE_SIZE);
}

static inline uint64_t bytes_in(uint64_t pages)
{
	return pages * DCA_PAGE_SIZE;
}

#endif
