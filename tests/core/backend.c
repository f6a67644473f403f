// SPDX-License-Identifier: BSD-2-Clause
/* What the core promises a third party's backend. */
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#include "plain_ops.h"

/* One letter for each op, in order. */
static char calls[32];
static struct dca_mem registered;
static int map_error;

static void note(void *priv, char letter)
{
	expect(priv == calls && strlen(calls) + 1 < sizeof(calls));
	calls[strlen(calls)] = letter;
}

static int noting_reg(void *priv, struct dca_mem *mem)
{
	note(priv, 'r');
	expect_eq(mem->struct_size, sizeof(*mem));
	expect_eq((uintptr_t)mem->addr % (uintptr_t)getpagesize(), 0);
	expect(mem->key && mem->key != registered.key);
	expect(mem->key != (uintptr_t)mem->addr && mem->key != (uintptr_t)mem);
	mem->handle = UINT64_MAX - 1;
	mem->lkey = 0xfeedf00d;
	registered = *mem;
	return 0;
}

static int noting_dereg(void *priv, const struct dca_mem *mem)
{
	note(priv, 'd');
	expect(mem->addr == registered.addr && is_mapped(mem->addr));
	expect_eq(mem->handle, registered.handle);
	return 0;
}

static int noting_map(void *priv, struct dca_mem *mem)
{
	note(priv, 'm');
	if (map_error)
		return map_error;
	return -posix_memalign(&mem->addr, (size_t)getpagesize(), mem->length);
}

static void noting_unmap(void *priv, const struct dca_mem *mem)
{
	note(priv, 'u');
	/* It is ours again, so no poison may be left on it. */
	explicit_bzero(mem->addr, mem->length);
	free(mem->addr);
}

static void noting_close(void *priv)
{
	note(priv, 'c');
}

static struct dca_backend_ops noting_ops(bool own_memory)
{
	memset(calls, 0, sizeof(calls));
	registered.key = 0;
	map_error = 0;
	return SIZED(dca_backend_ops, .name = "noting", .reg_mem = noting_reg,
		     .dereg_mem = noting_dereg, .close = noting_close,
		     .map_mem = own_memory ? noting_map : NULL,
		     .unmap_mem = own_memory ? noting_unmap : NULL,
		     .unit_size = 2 * RING);
}

TEST_EACH(ops_run_in_order_and_keys_are_not_reused, 2)
{
	struct dca_backend_ops ops = noting_ops(_i);

	expect_ok(dca_backend_create(&ops, calls, &backend));
	memset(&ops, 0, sizeof(ops));
	for (int round = 0; round < 2; round++) {
		struct dca_slot slot;

		open_pool();
		slot = claim(new_qp(), 1);
		expect_eq(registered.length, 2 * RING);
		expect_eq(slot.lkey, 0xfeedf00d);
		expect((uintptr_t)slot.addr - (uintptr_t)registered.addr <
		       registered.length);
		close_pool();
	}
	expect_ok(dca_backend_destroy(backend));
	backend = NULL;
	ck_assert_str_eq(calls, _i ? "mrdumrduc" : "rdrdc");
}

TEST(a_backends_own_memory_can_be_refused)
{
	struct dca_backend_ops ops = noting_ops(true);

	expect_ok(dca_backend_create(&ops, calls, &backend));
	expect_eq(try_pool(.flags = DCA_POOL_HUGE_PAGES), -EINVAL);
	expect_eq(try_pool(.flags = DCA_POOL_NUMA), -EINVAL);
	open_pool();
	map_error = -ENOSPC;
	expect_eq(try_claim(new_qp(), 1), -ENOMEM);
	expect_eq(stats().refused_map, 1);
	ck_assert_str_eq(calls, "m");
}

TEST(nobody_waits_for_memory_that_can_never_be_mapped)
{
	struct dca_backend_ops ops = noting_ops(true);

	expect_ok(dca_backend_create(&ops, calls, &backend));
	open_pool();
	map_error = -EOPNOTSUPP;
	expect_eq(try_claim(new_qp(), 1), -EOPNOTSUPP);
	map_error = 0;
	claim(nth_qp(0), 1);
}

static void never_stop(void *priv, void *state)
{
	note(priv, 's');
	(void)state;
}

TEST_ONCE(incomplete_ops_are_refused_without_a_close)
{
	struct dca_backend_ops bad[9];

	for (int i = 0; i < COUNT(bad); i++)
		bad[i] = noting_ops(true);
	bad[0].name = NULL;
	bad[1].reg_mem = NULL;
	bad[2].dereg_mem = NULL;
	bad[3].map_mem = NULL;
	bad[4].unmap_mem = NULL;
	bad[5].stop = never_stop;
	bad[6].page_size = 3 * 4096;
	bad[7].reserved = calls;
	bad[8].struct_size = offsetof(struct dca_backend_ops, dereg_mem);
	for (int i = 0; i < COUNT(bad); i++)
		expect_eq(dca_backend_create(&bad[i], calls, &backend),
			  -EINVAL);
	expect_eq(dca_backend_create(NULL, calls, &backend), -EINVAL);
	bad[0] = plain_ops();
	expect_eq(dca_backend_create(&bad[0], calls, NULL), -EINVAL);
	expect(!backend && !calls[0]);
}

TEST(the_first_four_fields_are_enough)
{
	struct dca_backend_ops ops = plain_ops(), other = noting_ops(false);

	ops.struct_size = offsetof(struct dca_backend_ops, map_mem);
	ops.close = noting_close;
	ops.page_size = 3;
	expect_ok(dca_backend_create(&ops, &map_error, &backend));
	expect(dca_backend_priv(backend, &ops) == &map_error);
	expect(!dca_backend_priv(backend, &other));
	expect(!dca_backend_priv(NULL, &ops));
	open_pool();
	claim(new_qp(), 1);
}

static int wordy_reg(void *priv, struct dca_mem *mem)
{
	(void)priv;
	dca_mem_log(mem, DCA_LOG_ERROR, "from the op %0300d", 7);
	return -EIO;
}

static void query_from_the_log(void *context, enum dca_log_level level,
			       const char *message)
{
	/* This would deadlock if a lock were held. */
	expect_eq(stats().mems, 0);
	expect(!strchr(message, '\n'));
	if (strstr(message, "from the op")) {
		expect_eq(level, DCA_LOG_ERROR);
		*(size_t *)context = strlen(message);
	}
}

TEST(an_ops_line_reaches_the_log_with_no_lock_held)
{
	struct dca_backend_ops ops = plain_ops();
	static size_t length;

	length = 0;
	ops.reg_mem = wordy_reg;
	expect_ok(dca_backend_create(&ops, NULL, &backend));
	open_pool(.log = query_from_the_log, .context = &length);
	expect_eq(try_claim(new_qp(), 1), -ENOMEM);
	expect_eq(length, 199);
}

static void count_close(void *closes)
{
	++*(int *)closes;
}

TEST(an_adopted_backend_goes_with_its_pool_and_no_sooner)
{
	struct dca_backend_ops ops = plain_ops();
	int closes = 0;

	ops.close = count_close;
	expect_ok(dca_backend_create(&ops, &closes, &backend));
	open_pool();
	expect_eq(dca_pool_adopt_backend(NULL), -EINVAL);
	expect_ok(dca_pool_adopt_backend(pool));
	new_qp();
	expect_eq(dca_pool_destroy(pool), -EBUSY);
	expect_eq(closes, 0);
	close_pool();
	expect_eq(closes, 1);
	backend = NULL;
}
