// SPDX-License-Identifier: BSD-2-Clause
/*
 * Growable structs of every size and content. Each lies in a block of exactly
 * its size, and must work as the same fields do in a struct of today's size.
 */
#include <stdlib.h>
#include <string.h>

#include "target.h"

#define MIN_SIZE sizeof(uint64_t)
#define MAX_SIZE 4096U

static struct rig_qp known_qp;
static const uint8_t known_gid[DCA_GID_SIZE] = { 1 };

/* Little can be pinned, so that an absurd floor costs nothing. */
static int create_pool(void *attr)
{
	struct dca_backend *backend;
	struct dca_lease lease;
	struct dca_pool *pool;
	int ret;

	require_ok(dca_mock_backend_create(
		&SIZED(dca_mock_attr, .max_pinned_bytes = 8 * MIB), &backend));
	ret = dca_pool_create(backend, attr, &pool);
	if (!ret) {
		if (!dca_lease_get(pool, PAGE, &lease))
			require_ok(dca_lease_put(pool, lease.id));
		require_ok(dca_pool_maintain(pool, UINT64_MAX, NULL));
		require_ok(dca_pool_destroy(pool));
	}
	require_ok(dca_backend_destroy(backend));
	return ret;
}

static void use_and_destroy(struct dca_qp *qp)
{
	struct dca_slot slot;

	for (enum dca_ring ring = 0; ring <= DCA_RING_RECV; ring++) {
		uint32_t length;

		if (dca_qp_claim(qp, ring, 1, &slot))
			continue;
		require_ok(dca_qp_find_slot(qp, ring, 0, &slot, &length));
		memset(slot.addr, 1, length);
	}
	require_ok(dca_qp_destroy(qp));
}

static int create_qp(void *attr)
{
	struct dca_qp *qp;
	int ret = dca_qp_create(rig.pool, attr, &qp);

	if (!ret)
		use_and_destroy(qp);
	return ret;
}

static int request_lease(void *attr)
{
	struct dca_lease lease;
	int ret = dca_lease_request(rig.pool, attr, &lease);

	if (!ret)
		memset(lease.addr, 1, lease.length);
	if (!ret || ret == -EINPROGRESS)
		require_ok(dca_lease_put(rig.pool, lease.id));
	return ret;
}

static int create_mock(void *attr)
{
	struct dca_backend *backend;
	int ret = dca_mock_backend_create(attr, &backend);

	return ret ? ret : dca_backend_destroy(backend);
}

static int create_hns(void *attr)
{
	struct dca_backend *backend;
	int ret = dca_hns_backend_create_fd(hns_model_fd(rig.kernel), attr,
					    &backend);

	return ret ? ret : dca_backend_destroy(backend);
}

static int create_hns_qp_with(const void *attr, const void *hns_attr)
{
	struct dca_qp *qp;
	int ret = dca_hns_qp_create(rig.pool, attr, hns_attr, &qp);

	return ret ? ret : dca_qp_destroy(qp);
}

static int create_hns_qp(void *attr)
{
	return create_hns_qp_with(attr, &SIZED(dca_hns_qp_attr,
					       .cap_flags = UINT64_MAX));
}

static int adopt_hns_qp(void *hns_attr)
{
	return create_hns_qp_with(&SIZED(dca_qp_attr, .send = { 64, 64 }),
				  hns_attr);
}

static int query_pool(void *stats)
{
	return dca_pool_query(rig.pool, stats);
}

static int query_qp(void *info)
{
	return dca_qp_query(known_qp.qp, info);
}

static int query_dest(void *info)
{
	return dca_pool_query_dest(rig.pool, known_gid, info);
}

static int query_mock(void *stats)
{
	return dca_mock_query(rig.backend, stats);
}

/* Pointers come last in each struct, and no library could check them. */
#define WITH_POINTERS(type, first) \
	sizeof(struct type), offsetof(struct type, first)
#define PLAIN(type) sizeof(struct type), sizeof(struct type)
#define OUTPUT(type) sizeof(struct type), 0

static const struct target {
	int (*call)(void *sized);
	enum rig_kind kind;
	size_t size;
	size_t numbers_end; /* 0 for an output */
} targets[] = {
	{ create_pool, RIG_MOCK, WITH_POINTERS(dca_pool_attr, name) },
	{ create_qp, RIG_MOCK, PLAIN(dca_qp_attr) },
	{ request_lease, RIG_MOCK, WITH_POINTERS(dca_lease_attr, service) },
	{ create_mock, RIG_MOCK, WITH_POINTERS(dca_mock_attr, receive) },
	{ create_hns, RIG_HNS, WITH_POINTERS(dca_hns_attr, status) },
	{ create_hns_qp, RIG_HNS, PLAIN(dca_qp_attr) },
	{ adopt_hns_qp, RIG_HNS, PLAIN(dca_hns_qp_attr) },
	{ query_pool, RIG_MOCK, OUTPUT(dca_pool_stats) },
	{ query_qp, RIG_MOCK, OUTPUT(dca_qp_info) },
	{ query_dest, RIG_MOCK, OUTPUT(dca_dest_info) },
	{ query_mock, RIG_MOCK, OUTPUT(dca_mock_stats) },
};

static uint8_t *new_struct(uint64_t struct_size, size_t room, uint8_t filler)
{
	uint8_t *bytes = malloc(room);

	require(bytes);
	memset(bytes, filler, room);
	memcpy(bytes, &struct_size, sizeof(struct_size));
	return bytes;
}

static void check_input(const struct target *target, struct dice *dice,
			uint64_t size, size_t room)
{
	uint8_t *given = new_struct(size, room, 0);
	uint8_t *known = new_struct(target->size, target->size, 0);
	bool valid = size == room;

	for (size_t at = MIN_SIZE; at < target->numbers_end;
	     at += sizeof(uint32_t)) {
		uint32_t word = one_in(dice, 2) ? awkward_word(dice) : 0;

		memcpy(known + at, &word, sizeof(word));
	}
	for (size_t at = MIN_SIZE; at < target->size; at++) {
		if (at < room)
			given[at] = known[at];
		else
			known[at] = 0;
	}
	if (room > target->size && one_in(dice, 2)) {
		given[room - 1 - roll(dice, (uint32_t)(room - target->size))] =
			1;
		valid = false;
	}
	require_eq(target->call(given), valid ? target->call(known) : -EINVAL);
	free(given);
	free(known);
}

static void check_output(const struct target *target, uint64_t size,
			 size_t room)
{
	uint8_t *given = new_struct(size, room, 0xaa);
	uint8_t *known = new_struct(target->size, target->size, 0x55);

	require_ok(target->call(known));
	require_eq(target->call(given), size == room ? 0 : -EINVAL);
	require(!memcmp(given, &size, sizeof(size)));
	for (size_t at = MIN_SIZE; at < room; at++)
		require_eq(given[at], at < target->size ? known[at] : 0);
	free(given);
	free(known);
}

static uint64_t some_size(struct dice *dice, size_t known_size)
{
	switch (roll(dice, 4)) {
	case 0:
		return known_size;
	case 1:
		return roll(dice, (uint32_t)known_size + 16);
	case 2:
		return roll(dice, MAX_SIZE + 16);
	default:
		return (uint64_t)awkward_word(dice) << 32 | known_size;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
	struct dice dice = dice_of_bytes(bytes, count);
	const struct target *target = &pick(&dice, targets);
	uint64_t size = some_size(&dice, target->size);
	/* Of a struct with an impossible size, only that size may be read. */
	size_t room = size < MIN_SIZE || size > MAX_SIZE ? MIN_SIZE :
							   (size_t)size;

	require_ok(rig_open_device(target->kind, 0));
	require_ok(rig_open_pool(&SIZED(dca_pool_attr, .max_size = MIB)));
	require_ok(rig_create_qp(&SIZED(dca_qp_attr, .send = { 64, 64 },
					.qp_num = 1, .dest_gid = { 1 }),
				 &known_qp));
	/* The spy follows one backend, and some targets create another. */
	spy.watching = target->call != create_pool &&
		       target->call != create_mock &&
		       target->call != create_hns;
	if (target->numbers_end)
		check_input(target, &dice, size, room);
	else
		check_output(target, size, room);
	spy.watching = true;
	rig_destroy_qp(&known_qp);
	rig_close();
	return 0;
}
