/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * From a verbs object's address to our record of it, for the whole process.
 * Posts and polls search it with no lock, so an entry never moves and is never
 * freed: a vacant one serves the next object of its chain.
 */
#ifndef DCA_DEPTH_TABLE_H
#define DCA_DEPTH_TABLE_H

#include <stddef.h>

#include "../../common/util.h"

struct table_entry {
	const void *object; /* NULL if it is vacant. */
	void *wrapper; /* A copy from the record, which saves a cache miss. */
	void *record;
	struct table_entry *next;
};

struct table {
	uintptr_t mask;
	struct table *smaller; /* Which a search may still be reading. */
	struct table_entry chains[];
};

extern __attribute__((visibility("hidden"))) struct table *dca__depth_table;

static always_inline struct table_entry *table_chain(struct table *table,
						     const void *object)
{
	/* The high bits of the product depend on all of the address. */
	const uint64_t hash = (uint64_t)(uintptr_t)object * 0x61c88647;

	return &table->chains[hash >> 28 & table->mask];
}

/* Gives NULL if @object, which must be alive, has no record. */
static always_inline const struct table_entry *table_entry(const void *object)
{
	const struct table_entry *entry = table_chain(
		__atomic_load_n(&dca__depth_table, __ATOMIC_ACQUIRE), object);

	while (unlikely(__atomic_load_n(&entry->object, __ATOMIC_ACQUIRE) !=
			object)) {
		entry = __atomic_load_n(&entry->next, __ATOMIC_ACQUIRE);
		if (!entry)
			return NULL;
	}
	return entry;
}

static inline void *table_find(const void *object)
{
	const struct table_entry *entry = table_entry(object);

	return entry ? entry->record : NULL;
}

/* Gives 0 or -ENOMEM. */
int dca__depth_table_add(const void *object, void *record);
/* For an object that has a record, and that the program is not using. */
void dca__depth_table_set_wrapper(const void *object, void *wrapper);
/*
 * Call it before the object is freed, as its address may be reused at once. If
 * the object lives on after all, adding it back finds its entry vacant.
 */
void dca__depth_table_remove(const void *object);

/* Around fork(), so that the child gets a whole table. */
void dca__depth_table_lock(void);
void dca__depth_table_unlock(void);

#endif
