/* SPDX-License-Identifier: BSD-2-Clause */
/* Regions and windows, and the checks of their keys. */
#ifndef DCA_RUN_MOCK_MEMORY_H
#define DCA_RUN_MOCK_MEMORY_H

#include "numbers.h"
#include "object.h"

#define KEY_TAG_BITS 8
#define REMOTE_RIGHTS                                       \
	(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | \
	 IBV_ACCESS_REMOTE_ATOMIC)

/* A region or a window. Its key is its number, followed by a tag. */
struct nic_memory {
	struct nic_object object;
	struct numbered entry;
	struct ibv_pd *pd;
	uint32_t key, access;
	uint64_t iova, length;
	uint8_t *bytes;
	/* Of a window: what it is bound to, or NULL; and for type 2, through what. */
	struct nic_memory *region;
	uint32_t qp_handle;
	union {
		struct ibv_mr mr;
		struct ibv_mw mw;
	};
};

/* Who uses a key, and for what. */
struct key_use {
	const struct ibv_qp *qp;
	const struct ibv_pd *pd; /* The QP's, or that of its SRQ. */
	uint32_t rights;
	bool is_remote;
};

/* The bytes that a list of SGEs names. */
struct spans {
	uint64_t length;
	uint32_t count;
	struct span {
		uint8_t *bytes;
		uint64_t length;
	} parts[NIC_MAX_SGE];
};

/* What a bind names. It has keys, not pointers, as its objects may be gone. */
struct window_bind {
	uint32_t old_key, new_key, region_key, access;
	uint64_t addr, length;
};

static inline bool is_window(const struct nic_memory *memory)
{
	return memory->object.kind == NIC_MW;
}

/* Whether the range at @addr lies in that at @start, whatever would wrap. */
static inline bool range_holds(uint64_t start, uint64_t size, uint64_t addr,
			       uint64_t length)
{
	return addr >= start && length <= size && addr - start <= size - length;
}

/* keys.c. What fails a check has been counted as a violation. */
struct nic_memory *dca__nic_memory_new(struct ibv_pd *pd, enum nic_kind kind);
void dca__nic_memory_free(struct nic_memory *memory);
/* Whatever its tag. */
struct nic_memory *dca__nic_memory_of(uint32_t key);
/* What has just this key, and is bound if it is a window. No violation. */
struct nic_memory *dca__nic_valid_key(uint32_t key);
struct nic_memory *dca__nic_check_key(const struct key_use *use, uint32_t key,
				      uint64_t addr, uint64_t length);
/* Adds one range to @spans. An empty one needs no key. */
bool dca__nic_add_span(const struct key_use *use, const struct ibv_sge *sge,
		       struct spans *spans);
/* Copies at most @limit bytes into @to, from its byte @offset on. */
void dca__nic_copy(const struct spans *to, uint64_t offset,
		   const struct spans *from, uint64_t limit);

/* regions.c */
void dca__nic_mr_release(struct nic_object *object);

/* windows.c */
struct ibv_mw *dca__nic_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int dca__nic_dealloc_mw(struct ibv_mw *mw);
void dca__nic_mw_release(struct nic_object *object);
bool dca__nic_bind(const struct ibv_qp *qp, const struct window_bind *bind);
bool dca__nic_invalidate(const struct ibv_qp *qp, uint32_t key);

#endif
