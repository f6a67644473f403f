// SPDX-License-Identifier: BSD-2-Clause
/* The hash table that finds QPs and overtaken receives. */
#include "../../src/common/map.h"
#include "device.h"
#include "runner.h"

#define ITEMS 600

static struct map map;
static uint64_t keys[ITEMS];
static bool is_in[ITEMS];

/* Keys that count up; or that all belong in the last slot, and so wrap round. */
static void make_keys(bool collide)
{
	const struct map largest = { .shift = 64 - 11 };
	uint64_t key = 0;

	for (int i = 0; i < ITEMS; i++) {
		while (collide &&
		       map_home(&largest, key) != map_size(&largest) - 1)
			key++;
		keys[i] = key++;
		is_in[i] = false;
	}
	map_init(&map);
}

static void check_all(void)
{
	uint32_t count = 0, visited = 0;

	for (int i = 0; i < ITEMS; i++) {
		require(map_find(&map, keys[i]) ==
			(is_in[i] ? &keys[i] : NULL));
		count += is_in[i];
	}
	map_for_each(slot, &map)
		visited += *slot != NULL;
	require(map.count == count && visited == count);
	require(2 * (size_t)count < map_size(&map));
}

/* Every few hundred steps it turns from filling to emptying, or back. */
START_TEST(it_agrees_with_an_array)
{
	unsigned int seed = 1;

	make_keys(_i);
	for (int step = 0; step < 8 * ITEMS; step++) {
		int i = rand_r(&seed) % ITEMS;
		bool adds = (rand_r(&seed) % 8 != 0) ==
			    (step / (2 * ITEMS) % 2 == 0);

		if (adds)
			require(map_add(&map, &keys[i]) ==
				(is_in[i] ? -EEXIST : 0));
		else
			map_remove(&map, &keys[i]);
		is_in[i] = adds;
		if (step % 64 == 0)
			check_all();
	}
	map_free(&map);
}
END_TEST

START_TEST(it_shrinks_as_items_go_and_then_owns_nothing)
{
	struct map empty;

	map_init(&empty);
	make_keys(false);
	for (int i = 0; i < ITEMS; i++)
		assert_ok(map_add(&map, &keys[i]));
	for (int i = 0; i < ITEMS; i++) {
		require(map_size(&map) <= 32 * (size_t)map.count);
		map_remove(&map, &keys[i]);
	}
	ck_assert_ptr_eq(map.slots, empty.slots);
	check_all();
}
END_TEST

START_TEST(another_item_with_the_same_key_removes_nothing)
{
	uint64_t twin;

	make_keys(false);
	twin = keys[0];
	assert_ok(map_add(&map, &keys[0]));
	ck_assert_int_eq(map_add(&map, &twin), -EEXIST);
	map_remove(&map, &twin);
	ck_assert_ptr_eq(map_find(&map, twin), &keys[0]);
	map_free(&map);
}
END_TEST

START_TEST(without_memory_an_add_changes_nothing_and_a_remove_works)
{
	unsigned int refusals = 0;

	make_keys(false);
	for (int i = 0; i < 2 * ITEMS; i++) {
		int ret = 0;

		failing_allocation = 1;
		if (i < ITEMS)
			ret = map_add(&map, &keys[i]);
		else
			map_remove(&map, &keys[i - ITEMS]);
		failing_allocation = 0;
		if (ret) {
			require(ret == -ENOMEM);
			check_all();
			assert_ok(map_add(&map, &keys[i]));
			refusals++;
		}
		is_in[i % ITEMS] = i < ITEMS;
		check_all();
	}
	ck_assert_uint_gt(refusals, 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("map");
	TCase *tests = tcase_create("map");

	tcase_set_timeout(tests, 100);
	tcase_add_loop_test(tests, it_agrees_with_an_array, 0, 2);
	tcase_add_test(tests, it_shrinks_as_items_go_and_then_owns_nothing);
	tcase_add_test(tests, another_item_with_the_same_key_removes_nothing);
	tcase_add_test(
		tests,
		without_memory_an_add_changes_nothing_and_a_remove_works);
	suite_add_tcase(suite, tests);
	return suite;
}
