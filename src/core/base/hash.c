// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <string.h>

#include "hash.h"

#define MIN_BUCKETS 8

static struct hash_node **bucket_of(const struct hash *hash, const void *key)
{
	uint64_t value = hash->seed;
	uint32_t word;

	for (size_t at = 0; at < hash->key_size; at += sizeof(word)) {
		memcpy(&word, (const char *)key + at, sizeof(word));
		value = (value ^ word) * UINT64_C(0x9e3779b97f4a7c15);
		value ^= value >> 32;
	}
	return &hash->buckets[value & (hash->size - 1)];
}

static void link_node(struct hash *hash, struct hash_node *node)
{
	struct hash_node **bucket = bucket_of(hash, node->key);

	node->next = *bucket;
	*bucket = node;
}

void dca__hash_init(struct hash *hash, size_t key_size)
{
	/* Peers choose their GIDs, so they should not know the buckets. */
	*hash = (struct hash){
		.key_size = key_size,
		.seed = monotonic_ns() ^ (uintptr_t)hash,
	};
}

void dca__hash_free(struct hash *hash)
{
	free(hash->buckets);
}

int dca__hash_reserve(struct hash *hash)
{
	struct hash old = *hash;
	size_t size = old.size ? 2 * old.size : MIN_BUCKETS;
	struct hash_node **buckets;

	if (old.count < old.size)
		return 0;
	buckets = calloc(size, sizeof(struct hash_node *));
	if (!buckets)
		return -ENOMEM;

	hash->buckets = buckets;
	hash->size = size;
	for (size_t i = 0; i < old.size; i++) {
		while (old.buckets[i]) {
			struct hash_node *node = old.buckets[i];

			old.buckets[i] = node->next;
			link_node(hash, node);
		}
	}
	free(old.buckets);
	return 0;
}

void dca__hash_add(struct hash *hash, struct hash_node *node, const void *key)
{
	node->key = key;
	link_node(hash, node);
	hash->count++;
}

void dca__hash_remove(struct hash *hash, struct hash_node *node)
{
	struct hash_node **link = bucket_of(hash, node->key);

	while (*link != node)
		link = &(*link)->next;
	*link = node->next;
	hash->count--;
}

struct hash_node *dca__hash_find(const struct hash *hash, const void *key)
{
	struct hash_node *node = hash->count ? *bucket_of(hash, key) : NULL;

	while (node && memcmp(node->key, key, hash->key_size) != 0)
		node = node->next;
	return node;
}
