// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "records.h"

#define LOG_LARGEST 17

/* By the logarithm of their size. */
static struct spare {
	struct spare *next;
} * spares[LOG_LARGEST + 1];

void *dca__nic_record_get(size_t size)
{
	unsigned int log = log2_round_up(size);
	struct spare *spare = spares[log];

	if (!spare)
		return malloc((size_t)1 << log);
	spares[log] = spare->next;
	return spare;
}

void dca__nic_record_put(void *record, size_t size)
{
	struct spare **first = &spares[log2_round_up(size)], *spare = record;

	spare->next = *first;
	*first = spare;
}

void dca__nic_records_free(void)
{
	for (size_t log = 0; log < ARRAY_SIZE(spares); log++) {
		while (spares[log])
			free(dca__nic_record_get((size_t)1 << log));
	}
}
