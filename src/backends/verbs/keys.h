/* SPDX-License-Identifier: BSD-2-Clause */
/* From a mem's lkey on the first PD to its regions, with no lock for readers. */
#ifndef DCA_VERBS_KEYS_H
#define DCA_VERBS_KEYS_H

#include <stdatomic.h>
#include <stdint.h>

struct key_table;
struct verbs_regions;

/* All zero is an empty map. Writers exclude each other. */
struct key_map {
	struct key_table *_Atomic table;
	uint32_t count;
};

/* 0, -ENOMEM, or -EEXIST if the key is there already. */
int dca__keys_add(struct key_map *map, uint32_t lkey,
		  const struct verbs_regions *regions);
/* Does nothing unless the key leads to @regions. */
void dca__keys_remove(struct key_map *map, uint32_t lkey,
		      const struct verbs_regions *regions);
/* NULL if absent. It may run beside a change to any other key. */
const struct verbs_regions *dca__keys_find(const struct key_map *map,
					   uint32_t lkey);
void dca__keys_free(struct key_map *map);

#endif
