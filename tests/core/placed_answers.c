// SPDX-License-Identifier: BSD-2-Clause
/* The device placer, on a scripted device whose answers may be impossible. */
#include "plain_ops.h"

#define PAGES 4U
#define MEM_PAGES 16U

/* Its honest answer is the first pages of the newest mem. */
static struct script {
	struct dca_mem mem;
	uint32_t pages;
	struct dca_page_run run; /* A key of 0 stands for that mem's. */
	int shrink_ret;
	uint64_t shrink_key;
	uint32_t offsets[3];
	uint32_t send_index;
	int attaches, detaches, stops, deregs;
} script;

static struct dca_backend_ops ops;

static int scripted_reg(void *priv, struct dca_mem *mem)
{
	script.mem = *mem;
	return plain_reg(priv, mem);
}

static int scripted_dereg(void *priv, const struct dca_mem *mem)
{
	script.deregs++;
	return plain_dereg(priv, mem);
}

static int scripted_attach(void *priv, void *state,
			   struct dca_attachment *answer)
{
	expect(priv == &script);
	ck_assert_str_eq(state, "state");
	script.attaches++;
	memcpy(script.offsets, answer->offsets, sizeof(script.offsets));
	answer->pages = script.pages;
	answer->is_new = 1;
	return 0;
}

static int scripted_detach(void *priv, void *state, uint32_t send_index)
{
	expect(priv && state);
	script.detaches++;
	script.send_index = send_index;
	return 0;
}

static int scripted_query(void *priv, void *state, uint32_t index,
			  struct dca_page_run *run)
{
	expect(priv && state && index < PAGES);
	*run = script.run;
	if (!run->key)
		run->key = script.mem.key;
	return 0;
}

static int scripted_shrink(void *priv, const struct dca_mem *any,
			   uint64_t reserved_size, uint64_t *key)
{
	expect(priv && is_mapped(any->addr));
	(void)reserved_size;
	*key = script.shrink_key;
	return script.shrink_ret;
}

static void scripted_stop(void *priv, void *state)
{
	expect(priv && state);
	script.stops++;
}

static void open_scripted_pool(void)
{
	script = (struct script){ .pages = PAGES, .run.pages = PAGES };
	ops = SIZED(dca_backend_ops, .name = "scripted",
		    .reg_mem = scripted_reg, .dereg_mem = scripted_dereg,
		    .attach = scripted_attach, .detach = scripted_detach,
		    .query = scripted_query, .shrink = scripted_shrink,
		    .stop = scripted_stop);
	expect_ok(dca_backend_create(&ops, &script, &backend));
	open_pool(.unit_size = MEM_PAGES * PAGE);
	expect_ok(dca_pool_grow(pool, 1));
}

static struct dca_qp *create_qp(void)
{
	char state[] = "state";
	struct dca_qp *qp;

	expect_ok(dca_placed_qp_create(pool,
				       &SIZED(dca_qp_attr, .send = { 128, 64 },
					      .sge = { 512, 16 }),
				       state, sizeof(state), &qp));
	return qp;
}

static const struct {
	uint32_t pages;
	struct dca_page_run run;
} lies[] = {
	{ PAGES - 1, { 0, 0, PAGES } },
	{ PAGES + 1, { 0, 0, PAGES } },
	{ UINT32_MAX, { 0, 0, PAGES } },
	{ PAGES, { UINT64_MAX, 0, PAGES } },
	{ PAGES, { 0, 64, PAGES } },
	{ PAGES, { 0, MEM_PAGES *PAGE, PAGES } },
	{ PAGES, { 0, (MEM_PAGES - 1) * PAGE, PAGES } },
	{ PAGES, { 0, 0xfffff000, PAGES } },
	{ PAGES, { 0, 0, 0 } },
	{ PAGES, { 0, 0, PAGES + 1 } },
	{ PAGES, { 0, PAGE, UINT32_MAX } },
	/* Asked twice, this gives the same pages twice. */
	{ PAGES, { 0, 0, PAGES / 2 } },
};

TEST_EACH(an_impossible_answer_never_becomes_a_pointer, COUNT(lies))
{
	struct dca_qp *qp;

	open_scripted_pool();
	qp = create_qp();
	script.pages = lies[_i].pages;
	script.run = lies[_i].run;
	expect_eq(try_claim(qp, 1), -EPROTO);
	expect_eq(try_claim(qp, 1), -EPROTO);
	expect(logged("\n"));

	script.pages = PAGES;
	script.run = (struct dca_page_run){ 0, PAGE, PAGES };
	expect(claim(qp, 1).addr == (char *)script.mem.addr + PAGE);
	expect_ok(dca_qp_destroy(qp));
	expect_eq(stats().attached_bytes, 0);
}

TEST(two_busy_qps_never_share_a_page)
{
	struct dca_qp *first, *second;

	open_scripted_pool();
	first = create_qp();
	second = create_qp();
	claim(first, 1);
	script.run.offset = (PAGES - 1) * PAGE;
	expect_eq(try_claim(second, 1), -EPROTO);
	expect_ok(dca_qp_destroy(first));
	claim(second, 1);
	expect_ok(dca_qp_destroy(second));
}

TEST(a_device_that_is_always_short_gets_bounded_growth)
{
	struct dca_qp *qp;

	open_scripted_pool();
	qp = create_qp();
	script.pages = 0;
	expect(try_claim(qp, 1) < 0);
	expect_le(stats().mems, 1 + 4);
	/* Every new mem was tried. */
	expect_ge(script.attaches, stats().mems);
	expect_ok(dca_qp_destroy(qp));
}

TEST(shrink_drops_only_a_known_mem_that_nobody_uses)
{
	struct dca_qp *qp;
	uint64_t key = 0;
	void *slot;

	open_scripted_pool();
	expect_ok(dca_pool_grow(pool, 1));
	qp = create_qp();
	slot = claim(qp, 1).addr;

	script.shrink_ret = 1;
	script.shrink_key = UINT64_MAX;
	expect_eq(dca_pool_shrink(pool, 0, &key), -EPROTO);
	script.shrink_key = script.mem.key;
	expect_eq(dca_pool_shrink(pool, 0, &key), -EPROTO);
	expect(!key && !script.deregs && is_mapped(slot));
	expect_ok(dca_qp_destroy(qp));
}

TEST(ops_are_told_the_heads_and_stop_runs_once)
{
	struct dca_slot slots[3];
	struct dca_qp *qp;

	open_scripted_pool();
	qp = create_qp();
	claim(qp, 100);
	drain(qp);
	claim(qp, 100);
	drain(qp);
	expect_ok(dca_qp_claim(qp, SGE, 3, slots));
	expect_ok(dca_qp_complete(qp, SGE, 2));
	for (uint64_t now = 0; now < 10 * SECOND; now += SECOND) {
		if (now == 5 * SECOND) {
			expect_eq(script.detaches, 0);
			expect_ok(dca_placed_qp_allow_detach(qp, 1));
		}
		maintain(now);
	}
	expect_eq(script.detaches, 1);
	expect_eq(script.send_index, 200 % 128);

	claim(qp, 5);
	expect_eq(script.offsets[SEND], 200 % 128 * 64);
	expect_eq(script.offsets[SGE], 3 * 16);
	expect_ok(dca_qp_quiesce(qp));
	expect_ok(dca_qp_quiesce(qp));
	expect_ok(dca_qp_reset(qp));
	expect_eq(script.stops, 1);
	claim(qp, 1);
	expect_ok(dca_qp_destroy(qp));
	expect_eq(script.stops, 2);
}

static int read_state(void *priv, void *state, void *arg)
{
	expect(priv == &script);
	return strcmp(state, arg) ? 0 : 42;
}

TEST(a_backend_reaches_the_state_of_its_own_live_qps)
{
	struct dca_backend_ops other = plain_ops();
	char expected[] = "state";
	struct dca_qp *qp;

	open_scripted_pool();
	qp = create_qp();
	expect_eq(dca_placed_qp_call(qp, &ops, read_state, expected), 42);
	expect_eq(dca_placed_qp_call(qp, &other, read_state, expected),
		  -EINVAL);
	expect_ok(dca_qp_quiesce(qp));
	expect_eq(dca_placed_qp_call(qp, &ops, read_state, expected), -EPIPE);
	expect_ok(dca_qp_reset(qp));
	expect_ok(dca_backend_set_lost(backend));
	expect_eq(dca_placed_qp_call(qp, &ops, read_state, expected), -ENODEV);
	expect_ok(dca_qp_destroy(qp));
}
