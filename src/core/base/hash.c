// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <string.h>

#include "hash.h"

/* A table this small never shrinks, so that churn does not call the allocator. */
#define MIN_BUCKETS 16U

static struct hash_node **bucket_at(const struct hash *hash, size_t index)
{
	return index ? &hash->others[index - 1] :
		       (struct hash_node **)&hash->first;
}

/* The bucket that @index is split from: the same without its highest bit. */
static size_t parent_of(size_t index)
{
	return index - ((size_t)1 << log2_round_up(index + 1)) / 2;
}

static struct hash_node **bucket_of(const struct hash *hash, const void *key)
{
	uint64_t value = hash->seed;
	uint32_t word;
	size_t index;

	for (size_t at = 0; at < hash->key_size; at += sizeof(word)) {
		memcpy(&word, (const char *)key + at, sizeof(word));
		value = (value ^ word) * UINT64_C(0x9e3779b97f4a7c15);
		value ^= value >> 32;
	}
	index = (size_t)value & (((size_t)1 << log2_round_up(hash->size)) - 1);
	return bucket_at(hash, index < hash->size ? index : parent_of(index));
}

static void link_node(struct hash *hash, struct hash_node *node)
{
	struct hash_node **bucket = bucket_of(hash, node->key);

	node->next = *bucket;
	*bucket = node;
}

/* Moves a bucket's nodes to where they belong, now that the size has changed. */
static void rehash(struct hash *hash, struct hash_node **bucket)
{
	struct hash_node *node = *bucket, *next;

	for (*bucket = NULL; node; node = next) {
		next = node->next;
		link_node(hash, node);
	}
}

static bool set_room(struct hash *hash, size_t room)
{
	struct hash_node **others =
		realloc(hash->others, room * sizeof(struct hash_node *));

	if (!others)
		return false;
	hash->others = others;
	hash->room = room;
	return true;
}

void dca__hash_init(struct hash *hash, size_t key_size)
{
	/* Peers choose their GIDs, so they should not know the buckets. */
	*hash = (struct hash){
		.size = 1,
		.key_size = key_size,
		.seed = monotonic_ns() ^ (uintptr_t)hash,
	};
}

void dca__hash_free(struct hash *hash)
{
	free(hash->others);
}

void dca__hash_add(struct hash *hash, struct hash_node *node, const void *key)
{
	node->key = key;
	link_node(hash, node);
	hash->count++;
	/* Without memory for another bucket, the chains just get longer. */
	while (hash->count > hash->size &&
	       (hash->size <= hash->room ||
		set_room(hash, 2 * hash->room + MIN_BUCKETS))) {
		size_t added = hash->size++;

		*bucket_at(hash, added) = NULL;
		rehash(hash, bucket_at(hash, parent_of(added)));
	}
}

void dca__hash_remove(struct hash *hash, struct hash_node *node)
{
	struct hash_node **link = bucket_of(hash, node->key);

	while (*link != node)
		link = &(*link)->next;
	*link = node->next;
	hash->count--;
	while (hash->size > 2 * hash->count + MIN_BUCKETS)
		rehash(hash, bucket_at(hash, --hash->size));
	if (hash->room > 4 * hash->size + MIN_BUCKETS)
		set_room(hash, hash->room / 2);
}

struct hash_node *dca__hash_find(const struct hash *hash, const void *key)
{
	struct hash_node *node = hash->count ? *bucket_of(hash, key) : NULL;

	while (node && memcmp(node->key, key, hash->key_size) != 0)
		node = node->next;
	return node;
}
