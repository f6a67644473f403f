/* SPDX-License-Identifier: BSD-2-Clause */
/* An intrusive hash table whose keys are a fixed number of 32-bit words. */
#ifndef DCA_CORE_HASH_H
#define DCA_CORE_HASH_H

#include "util.h"

struct hash_node {
	struct hash_node *next;
	const void *key;
};

/* The user's lock guards it. @size is a power of two, or 0 before any node. */
struct hash {
	struct hash_node **buckets;
	size_t size;
	size_t count;
	size_t key_size;
	uint64_t seed;
};

void dca__hash_init(struct hash *hash, size_t key_size);
void dca__hash_free(struct hash *hash);
/* Makes room, so that the next add cannot fail. */
int dca__hash_reserve(struct hash *hash);
/* @key must live as long as the node is in the table. */
void dca__hash_add(struct hash *hash, struct hash_node *node, const void *key);
void dca__hash_remove(struct hash *hash, struct hash_node *node);
struct hash_node *dca__hash_find(const struct hash *hash, const void *key);

#endif
