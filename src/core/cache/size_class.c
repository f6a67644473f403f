// SPDX-License-Identifier: BSD-2-Clause
#include "size_class.h"

/* The inverse of class_size(), for a length of one more than @n grains. */
#define SHIFT(n)                                                  \
	(((n) >= 16) + ((n) >= 32) + ((n) >= 64) + ((n) >= 128) + \
	 ((n) >= 256) + ((n) >= 512))
#define CLASS(n) (((n) >> SHIFT(n)) + 8 * SHIFT(n))

#define FROM_4(n) CLASS(n), CLASS((n) + 1), CLASS((n) + 2), CLASS((n) + 3)
#define FROM_16(n) FROM_4(n), FROM_4((n) + 4), FROM_4((n) + 8), FROM_4((n) + 12)
#define FROM_64(n) \
	FROM_16(n), FROM_16((n) + 16), FROM_16((n) + 32), FROM_16((n) + 48)
#define FROM_256(n) \
	FROM_64(n), FROM_64((n) + 64), FROM_64((n) + 128), FROM_64((n) + 192)
#define FROM_1024(n)                                           \
	FROM_256(n), FROM_256((n) + 256), FROM_256((n) + 512), \
		FROM_256((n) + 768)

const uint8_t dca__class_by_grains[] = { FROM_1024(0), FROM_1024(1024) };

static_assert(CLASS(MAX_CLASS_SIZE / GRAIN - 1) == CLASSES - 1, "they agree");
