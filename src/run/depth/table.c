// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>

#include "table.h"

/* It keeps at least this many chains for each object, so most have one. */
#define SPARSENESS 2
#define GROWTH 2

static union {
	struct table table;
	char room[sizeof(struct table) + sizeof(struct table_entry)];
} first;

struct table *dca__depth_table = &first.table;
/* Guards the count, and every change. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t count;

void dca__depth_table_lock(void)
{
	pthread_mutex_lock(&mutex);
}

void dca__depth_table_unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static struct table_entry *search(struct table_entry *entry, const void *object)
{
	while (entry && entry->object != object)
		entry = entry->next;
	return entry;
}

static int insert(struct table *table, const void *object, void *record,
		  void *wrapper)
{
	struct table_entry *chain = table_chain(table, object);
	struct table_entry *entry = search(chain, NULL);

	if (!entry) {
		entry = calloc(1, sizeof(*entry));
		if (!entry)
			return -ENOMEM;
		entry->next = chain->next;
		__atomic_store_n(&chain->next, entry, __ATOMIC_RELEASE);
	}
	entry->record = record;
	entry->wrapper = wrapper;
	__atomic_store_n(&entry->object, object, __ATOMIC_RELEASE);
	return 0;
}

static void free_table(struct table *table)
{
	for (size_t i = 0; i <= table->mask; i++) {
		for (struct table_entry *entry = table->chains[i].next, *next;
		     entry; entry = next) {
			next = entry->next;
			free(entry);
		}
	}
	free(table);
}

/* Without the memory for it, chains just get longer. */
static void grow(void)
{
	struct table *old = dca__depth_table;
	const size_t chains = GROWTH * (old->mask + 1);
	struct table *table =
		calloc(1, sizeof(*table) + chains * sizeof(*table->chains));

	if (!table)
		return;
	table->mask = chains - 1;
	table->smaller = old;
	for (size_t i = 0; i <= old->mask; i++) {
		for (const struct table_entry *entry = &old->chains[i]; entry;
		     entry = entry->next) {
			if (entry->object &&
			    insert(table, entry->object, entry->record,
				   entry->wrapper)) {
				free_table(table);
				return;
			}
		}
	}
	__atomic_store_n(&dca__depth_table, table, __ATOMIC_RELEASE);
}

int dca__depth_table_add(const void *object, void *record)
{
	int ret;

	dca__depth_table_lock();
	if (SPARSENESS * count >= dca__depth_table->mask)
		grow();
	ret = insert(dca__depth_table, object, record, NULL);
	count += !ret;
	dca__depth_table_unlock();
	return ret;
}

void dca__depth_table_set_wrapper(const void *object, void *wrapper)
{
	struct table_entry *entry;

	dca__depth_table_lock();
	entry = search(table_chain(dca__depth_table, object), object);
	if (entry)
		entry->wrapper = wrapper;
	dca__depth_table_unlock();
}

void dca__depth_table_remove(const void *object)
{
	struct table_entry *entry;

	dca__depth_table_lock();
	entry = search(table_chain(dca__depth_table, object), object);
	if (entry) {
		__atomic_store_n(&entry->object, NULL, __ATOMIC_RELAXED);
		count--;
	}
	dca__depth_table_unlock();
}
