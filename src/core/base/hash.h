/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An intrusive hash table whose keys are a fixed number of 32-bit words. It grows
 * and shrinks a bucket at a time (linear hashing), so no call rehashes it all.
 */
#ifndef DCA_CORE_HASH_H
#define DCA_CORE_HASH_H

#include "util.h"

struct hash_node {
	struct hash_node *next;
	const void *key;
};

/* The user's lock guards it. 1 <= @size <= @room + 1. */
struct hash {
	struct hash_node *first; /* bucket 0, so that adding needs no memory */
	struct hash_node **others;
	size_t room; /* of @others */
	size_t size; /* buckets in use */
	size_t count; /* of nodes */
	size_t key_size;
	uint64_t seed;
};

void dca__hash_init(struct hash *hash, size_t key_size);
void dca__hash_free(struct hash *hash);
/* @key must live as long as the node is in the table. It cannot fail. */
void dca__hash_add(struct hash *hash, struct hash_node *node, const void *key);
void dca__hash_remove(struct hash *hash, struct hash_node *node);
struct hash_node *dca__hash_find(const struct hash *hash, const void *key);

#endif
