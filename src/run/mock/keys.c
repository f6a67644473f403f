// SPDX-License-Identifier: BSD-2-Clause
/* Every access to a program's memory goes through the checks in this file. */
#include <inttypes.h>
#include <string.h>

#include "memory.h"

static struct numbers keys;

/* The tags differ, so that a program cannot get by with assuming one. */
static uint32_t first_key(uint32_t number)
{
	return number << KEY_TAG_BITS | (uint8_t)(number * 29);
}

struct nic_memory *dca__nic_memory_new(struct ibv_pd *pd, enum nic_kind kind)
{
	struct nic_memory *memory =
		dca__nic_object_new(pd->context, kind, sizeof(*memory));

	if (!memory)
		return NULL;
	if (dca__nic_number(&keys, &memory->entry, false)) {
		dca__nic_object_free(&memory->object);
		return NULL;
	}
	memory->key = first_key(memory->entry.number);
	memory->pd = pd;
	to_pd(pd)->object.users++;
	return memory;
}

void dca__nic_memory_free(struct nic_memory *memory)
{
	to_pd(memory->pd)->object.users--;
	dca__nic_unnumber(&keys, &memory->entry);
	dca__nic_object_free(&memory->object);
}

struct nic_memory *dca__nic_memory_of(uint32_t key)
{
	struct numbered *entry =
		dca__nic_find_number(&keys, key >> KEY_TAG_BITS);

	return entry ? container_of(entry, struct nic_memory, entry) : NULL;
}

struct nic_memory *dca__nic_valid_key(uint32_t key)
{
	struct nic_memory *memory = dca__nic_memory_of(key);

	if (!memory || memory->key != key)
		return NULL;
	return !is_window(memory) || memory->region ? memory : NULL;
}

static bool may_have_been_valid(uint32_t key)
{
	const struct nic_memory *memory = dca__nic_memory_of(key);
	uint32_t number = key >> KEY_TAG_BITS;

	if (memory)
		return is_window(memory);
	return number && number <= keys.last_given && key == first_key(number);
}

static bool serves(const struct nic_memory *memory, const struct key_use *use)
{
	if (memory->pd != use->pd)
		return false;
	if (!is_window(memory))
		return true;
	return use->is_remote && (memory->mw.type == IBV_MW_TYPE_1 ||
				  memory->qp_handle == use->qp->handle);
}

struct nic_memory *dca__nic_check_key(const struct key_use *use, uint32_t key,
				      uint64_t addr, uint64_t length)
{
	struct nic_memory *memory = dca__nic_valid_key(key);
	enum dca_nic_violation kind = DCA_NIC_BAD_KEY;
	const char *why;

	if (!memory && may_have_been_valid(key)) {
		kind = DCA_NIC_STALE_KEY;
		why = "is valid no more";
	} else if (!memory) {
		why = "is unknown";
	} else if (!serves(memory, use)) {
		why = "is for another PD or QP";
	} else if (use->rights & ~memory->access) {
		kind = DCA_NIC_BAD_RIGHTS;
		why = "lacks the right";
	} else if (!range_holds(memory->iova, memory->length, addr, length)) {
		kind = DCA_NIC_BAD_BOUNDS;
		why = "does not reach";
	} else {
		return memory;
	}
	dca__nic_violation(kind,
			   "QP %u: %ckey %#x %s, for %" PRIu64
			   " bytes at %#" PRIx64,
			   use->qp->qp_num, use->is_remote ? 'r' : 'l', key,
			   why, length, addr);
	return NULL;
}

bool dca__nic_add_span(const struct key_use *use, const struct ibv_sge *sge,
		       struct spans *spans)
{
	const struct nic_memory *memory;

	if (!sge->length)
		return true;
	memory = dca__nic_check_key(use, sge->lkey, sge->addr, sge->length);
	if (!memory)
		return false;
	spans->parts[spans->count++] =
		(struct span){ memory->bytes + (sge->addr - memory->iova),
			       sge->length };
	spans->length += sge->length;
	return true;
}

void dca__nic_copy(const struct spans *to, uint64_t offset,
		   const struct spans *from, uint64_t limit)
{
	uint64_t from_offset = 0;
	uint32_t i = 0, j = 0;

	while (limit && i < to->count && j < from->count) {
		const struct span *target = &to->parts[i];
		const struct span *source = &from->parts[j];
		uint64_t length;

		if (offset >= target->length) {
			offset -= target->length;
			i++;
			continue;
		}
		length = min_u64(limit, min_u64(target->length - offset,
						source->length - from_offset));
		memmove(target->bytes + offset, source->bytes + from_offset,
			(size_t)length);
		limit -= length;
		offset += length;
		from_offset += length;
		if (from_offset == source->length) {
			from_offset = 0;
			j++;
		}
	}
}
