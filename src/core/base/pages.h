/* SPDX-License-Identifier: BSD-2-Clause */
/* Anonymous pages from the system. */
#ifndef DCA_CORE_PAGES_H
#define DCA_CORE_PAGES_H

#include "util.h"

size_t dca__system_page_size(void);
/* Zeroed memory, with @flags added to those of mmap(); or NULL. */
void *dca__map(size_t length, int flags);
/* The same on a multiple of @alignment, which is a power of two. */
void *dca__map_aligned(size_t length, size_t alignment);

#endif
