/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Packing: choosing the mems that should empty, so that they can be released.
 *
 * Nothing that is in use ever moves. But an emptying mem serves nothing new, so
 * each buffer or block that comes back from it is replaced by one elsewhere.
 */
#ifndef DCA_CORE_PACKING_H
#define DCA_CORE_PACKING_H

#include "store.h"

/* One pass over the mems, oldest first. All zeros is its start. */
struct packing {
	uint32_t slot; /* the next in the memtable */
	/* Bytes that the mems that are to stay could still take. */
	uint64_t room_for_any;
	uint64_t room[USES];
	/* A mem that has long been far too large, and what would do instead. */
	uint64_t oversized_key;
	uint64_t replacement_pages;
};

/* Goes on with a pass for one slice, and says whether it has ended. */
bool dca__pack_some(struct store *store, struct packing *packing);
/* Lets an emptying mem serve again, if there is one. One with a free @run is preferred. */
bool dca__reopen_emptying_mem(struct store *store, uint64_t run);

#endif
