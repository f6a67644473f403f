/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The sizes to which sparse slots and leases are rounded up: steps of 64 bytes
 * to 1 KiB, eight steps to each doubling up to 64 KiB, and whole pages above.
 *
 * Each step is a power of two that divides the sizes it gives. So a length that
 * is a multiple of 512 or 4,096 gets a size that is one too, and that alignment.
 */
#ifndef DCA_CORE_SIZE_CLASS_H
#define DCA_CORE_SIZE_CLASS_H

#include "../base/util.h"

#define GRAIN 64U
#define MAX_CLASS_SIZE (128U << 10)
#define CLASSES 80U
/* The class of all that is larger. It is never cached. */
#define NO_CLASS CLASSES

extern __attribute__((visibility("hidden")))
const uint8_t dca__class_by_grains[MAX_CLASS_SIZE / GRAIN];

/* @length is from 1 to MAX_CLASS_SIZE. */
static always_inline uint32_t class_of_small(size_t length)
{
	return dca__class_by_grains[(length - 1) / GRAIN];
}

static inline uint32_t class_of(size_t length)
{
	return length > MAX_CLASS_SIZE ? NO_CLASS : class_of_small(length);
}

static inline uint32_t class_size(uint32_t class)
{
	uint32_t shift = class < 8 ? 0 : min_u32(class / 8 - 1, 6);

	return ((class - 8 * shift + 1) << shift) * GRAIN;
}

/* The bytes that a block of @length takes. */
static inline uint32_t rounded_size(uint32_t length)
{
	return length > MAX_CLASS_SIZE ? (uint32_t)bytes_in(pages_for(length)) :
					 class_size(class_of_small(length));
}

#endif
