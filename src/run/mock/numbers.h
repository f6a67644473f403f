/* SPDX-License-Identifier: BSD-2-Clause */
/* Gives objects 24-bit numbers, and finds them by those in constant time. */
#ifndef DCA_RUN_MOCK_NUMBERS_H
#define DCA_RUN_MOCK_NUMBERS_H

#include "nic.h"

struct numbered {
	struct numbered *next; /* In its bucket. */
	uint32_t number;
};

/* Numbers rise until they wrap, so one that has been freed stays free for long. */
struct numbers {
	struct numbered **buckets; /* A power of two, or none if it is empty. */
	uint32_t bucket_count, count;
	uint32_t last_given, last_freed;
};

/* With @reuse, it takes the number that was freed last, if that is still free. */
int dca__nic_number(struct numbers *numbers, struct numbered *entry,
		    bool reuse);
void dca__nic_unnumber(struct numbers *numbers, struct numbered *entry);
struct numbered *dca__nic_find_number(const struct numbers *numbers,
				      uint32_t number);

#endif
