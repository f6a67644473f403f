// SPDX-License-Identifier: BSD-2-Clause
/* Structs that carry their own size, so that they can grow. */
#include <string.h>

#include "pool.h"

#define MAX_STRUCT_SIZE 4096

size_t dca__struct_size(const void *sized)
{
	uint64_t size;

	memcpy(&size, sized, sizeof(size));
	return size < sizeof(size) || size > MAX_STRUCT_SIZE ? 0 : (size_t)size;
}

/* Copies all but struct_size, which becomes @to_size. */
static void resize(const void *from, size_t from_size, void *to, size_t to_size)
{
	uint64_t struct_size = to_size;

	memset(to, 0, to_size);
	if (from)
		memcpy(to, from, from_size < to_size ? from_size : to_size);
	memcpy(to, &struct_size, sizeof(struct_size));
}

int dca_struct_read(const void *from, size_t size, void *to)
{
	size_t given = from ? dca__struct_size(from) : size;

	if (!to || !given || size < sizeof(uint64_t))
		return -EINVAL;
	for (size_t at = size; at < given; at++) {
		if (((const char *)from)[at])
			return -EINVAL;
	}
	resize(from, given, to, size);
	return 0;
}

int dca_struct_write(const void *from, size_t size, void *to)
{
	size_t given = to ? dca__struct_size(to) : 0;

	if (!from || !given)
		return -EINVAL;
	resize(from, size, to, given);
	return 0;
}
