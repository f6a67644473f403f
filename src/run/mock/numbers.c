// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "numbers.h"

/* QPs 0 and 1 are special, and a small key is more likely a mistake. */
#define FIRST_NUMBER 16U
#define FIRST_BUCKETS 64U

static struct numbered **bucket_of(const struct numbers *numbers,
				   uint32_t number)
{
	return &numbers->buckets[number & (numbers->bucket_count - 1)];
}

static void insert(struct numbers *numbers, struct numbered *entry)
{
	struct numbered **bucket = bucket_of(numbers, entry->number);

	entry->next = *bucket;
	*bucket = entry;
}

static int grow(struct numbers *numbers)
{
	struct numbered **old = numbers->buckets, **buckets;
	uint32_t old_count = numbers->bucket_count;
	uint32_t count = max_u32(2 * old_count, FIRST_BUCKETS);

	buckets = calloc(count, sizeof(struct numbered *));
	if (!buckets)
		return -ENOMEM;
	numbers->buckets = buckets;
	numbers->bucket_count = count;
	for (uint32_t i = 0; i < old_count; i++) {
		while (old[i]) {
			struct numbered *entry = old[i];

			old[i] = entry->next;
			insert(numbers, entry);
		}
	}
	free(old);
	return 0;
}

static uint32_t next_free(struct numbers *numbers)
{
	uint32_t number = numbers->last_given;

	do {
		if (++number < FIRST_NUMBER || number == DCA_NIC_SINK)
			number = FIRST_NUMBER;
	} while (dca__nic_find_number(numbers, number));
	return numbers->last_given = number;
}

int dca__nic_number(struct numbers *numbers, struct numbered *entry, bool reuse)
{
	if (numbers->count == DCA_NIC_SINK - FIRST_NUMBER ||
	    (numbers->count == numbers->bucket_count && grow(numbers)))
		return -ENOMEM;
	entry->number = numbers->last_freed;
	if (!reuse || !entry->number ||
	    dca__nic_find_number(numbers, entry->number))
		entry->number = next_free(numbers);
	insert(numbers, entry);
	numbers->count++;
	return 0;
}

void dca__nic_unnumber(struct numbers *numbers, struct numbered *entry)
{
	struct numbered **link = bucket_of(numbers, entry->number);

	while (*link != entry)
		link = &(*link)->next;
	*link = entry->next;
	numbers->last_freed = entry->number;
	if (--numbers->count)
		return;
	free(numbers->buckets);
	numbers->buckets = NULL;
	numbers->bucket_count = 0;
}

struct numbered *dca__nic_find_number(const struct numbers *numbers,
				      uint32_t number)
{
	struct numbered *entry = numbers->count ? *bucket_of(numbers, number) :
						  NULL;

	while (entry && entry->number != number)
		entry = entry->next;
	return entry;
}
