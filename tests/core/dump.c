// SPDX-License-Identifier: BSD-2-Clause
/* Dumps, read back by a strict JSON parser. */
#include <jansson.h>
#include <stdlib.h>

#include "loop.h"
#include "plain_ops.h"

static char *dump(enum dca_dump_format format)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	ck_assert_ptr_nonnull(out);
	expect_ok(dca_pool_dump(pool, format, out));
	expect_ok(fclose(out));
	return text;
}

static json_t *dump_json(void)
{
	char *text = dump(DCA_DUMP_JSON);
	json_error_t error;
	json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &error);

	ck_assert_msg(json_is_object(root), "%s in %.900s", error.text, text);
	free(text);
	return root;
}

static json_int_t number(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	ck_assert_msg(json_is_integer(value), "no number named %s", key);
	return json_integer_value(value);
}

static void open_busy_pool(void)
{
	open_ring_pool(2, .name = "replies");
	new_qp(.qp_num = 4242, .dest_gid = { 0xfe, 0x80, [15] = 0x2a });
	new_qps(3);
	claim_each(0, 2);
	refuse_and_wait(nth_qp(3));
}

TEST(json_lists_mems_qps_destinations_and_waiters)
{
	json_t *root, *qps;

	open_busy_pool();
	root = dump_json();
	qps = json_object_get(root, "qps");
	expect_eq(number(json_object_get(root, "pool"), "registered_bytes"),
		  2 * RING);
	expect_eq(json_array_size(json_object_get(root, "mems")), 2);
	expect_eq(json_array_size(json_object_get(root, "dests")), 1);
	expect_eq(json_array_size(json_object_get(root, "waiters")), 1);
	expect_eq(json_array_size(qps), 4);
	expect_eq(number(json_array_get(qps, 0), "qp_num"), 4242);
	expect_eq(number(json_array_get(qps, 0), "attached_bytes"), RING);
	json_decref(root);
}

TEST(json_lists_the_leases_that_keep_a_pool_busy)
{
	struct dca_lease out, waiting;
	json_t *root, *leases;

	open_ring_pool(1);
	out = lease_of(300);
	put_lease(lease_of(300));
	waiting = queue_lease(.length = RING);
	expect_eq(dca_pool_destroy(pool), -EBUSY);
	root = dump_json();
	leases = json_object_get(root, "leases");
	expect_eq(json_array_size(leases), 2);
	expect_eq(number(json_array_get(leases, 0), "length") +
			  number(json_array_get(leases, 1), "length"),
		  300 + RING);
	expect_eq(json_array_size(json_object_get(root, "waiters")), 1);
	json_decref(root);
	put_lease(waiting);
	put_lease(out);
}

TEST(text_shows_the_same_things)
{
	static const char *const words[] = { "replies", "mock", "4242",
					     "131072",	"fe80", "waiter" };
	char *text;

	open_busy_pool();
	text = dump(DCA_DUMP_TEXT);
	for (int i = 0; i < COUNT(words); i++)
		ck_assert_msg(strstr(text, words[i]), "no %s", words[i]);
	free(text);
}

static const struct {
	const char *text;
	bool is_utf8;
} names[] = {
	{ "", true },
	{ "\"}, \"mems\": [\\", true },
	{ "%s%n\n\t\b\x1b[2J\x7f", true },
	{ "caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x90\x9b", true },
	{ "\xff\xfe", false },
	{ "cut short \xe2\x82", false },
	{ "overlong \xc0\xaf \xe0\x80\xaf", false },
	{ "surrogate \xed\xa0\x80", false },
	{ "too high \xf4\x90\x80\x80", false },
};

TEST_EACH(hostile_names_are_copied_and_escaped, COUNT(names))
{
	struct dca_backend_ops ops = plain_ops();
	char *name = strdup(names[_i].text), *text;
	json_t *root;

	ops.name = name;
	expect_ok(dca_backend_create(&ops, NULL, &backend));
	open_pool(.name = name);
	free(name);

	root = dump_json();
	for (int i = 0; i < 2 && names[_i].is_utf8; i++)
		ck_assert_pstr_eq(json_string_value(json_object_get(
					  json_object_get(root, "pool"),
					  i ? "backend" : "name")),
				  names[_i].text);
	json_decref(root);

	text = dump(DCA_DUMP_TEXT);
	expect(!strchr(text, '\x1b'));
	free(text);
}

static ssize_t query_then_fail(void *cookie, const char *data, size_t size)
{
	(void)cookie;
	(void)data;
	(void)size;
	/* This would deadlock if the pool's lock were held. */
	expect_eq(stats().qps, 4);
	errno = ENOSPC;
	return 0;
}

TEST(a_failed_write_is_reported)
{
	cookie_io_functions_t functions = { .write = query_then_fail };
	FILE *out = fopencookie(NULL, "w", functions);

	open_busy_pool();
	expect_eq(dca_pool_dump(pool, DCA_DUMP_JSON, out), -EIO);
	fclose(out);
}
