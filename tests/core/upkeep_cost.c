// SPDX-License-Identifier: BSD-2-Clause
/* Work for upkeep_cost.sh, which counts the instructions of its longest span. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <libdca/dca.h>
#include <libdca/mock.h>

#include "../../examples/must.h"

#define SIZED(type, ...) \
	(&(struct type){ .struct_size = sizeof(struct type), __VA_ARGS__ })
#define SECOND 1000000000ULL
#define MIB (1ULL << 20)

static struct dca_backend *backend;
static struct dca_pool *pool;
static struct dca_qp **qps;
static uint32_t count;

/* Callgrind acts on entry to these two. */
static volatile bool in_span;

static __attribute__((noinline)) void span_begins(void)
{
	in_span = true;
}

static __attribute__((noinline)) void span_ends(void)
{
	in_span = false;
}

/*
 * With this set, each hold of the pool's lock is a span. The linker sends the
 * library's calls through these three; a yield lets any other thread in.
 */
static bool spans_are_holds;
static pthread_mutex_t *pool_lock;

int __real_pthread_mutex_trylock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
	pool_lock = mutex;
	if (spans_are_holds)
		span_begins();
	return __real_pthread_mutex_trylock(mutex);
}

int __real_pthread_mutex_unlock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	if (spans_are_holds && mutex == pool_lock)
		span_ends();
	return __real_pthread_mutex_unlock(mutex);
}

void __wrap_dca__device_yield(void *device);
void __wrap_dca__device_yield(void *device)
{
	(void)device;
	if (spans_are_holds)
		span_ends();
}

#define open_pool(...) \
	MUST(dca_pool_create(backend, SIZED(dca_pool_attr, __VA_ARGS__), &pool))

static void create_qps(uint32_t flags)
{
	for (uint32_t i = 0; i < count; i++)
		MUST(dca_qp_create(pool,
				   SIZED(dca_qp_attr, .send = { 4, 1000 },
					 .flags = i % 2 ? flags : 0),
				   &qps[i]));
}

static void burst(uint32_t budget)
{
	struct dca_slot slot;

	open_pool(.unit_size = 2 * MIB, .maintain_budget = budget);
	create_qps(DCA_QP_SPARSE);
	for (uint32_t i = 0; i < count; i++)
		MUST(dca_qp_claim(qps[i], DCA_RING_SEND, 1, &slot));
	for (uint32_t i = 0; i < count; i++)
		MUST(dca_qp_complete(qps[i], DCA_RING_SEND, 0));
}

static void maintain_until_at_rest(void)
{
	for (uint64_t now = 0; now != UINT64_MAX;) {
		if (!spans_are_holds)
			span_begins();
		MUST(dca_pool_maintain(pool, now, &now));
		if (!spans_are_holds)
			span_ends();
	}
}

static void budgeted_maintain(void)
{
	burst(1);
	maintain_until_at_rest();
}

static void hold_of_maintain(void)
{
	burst(0);
	spans_are_holds = true;
	maintain_until_at_rest();
}

static void hold_of_dump(void)
{
	open_pool();
	create_qps(0);
	spans_are_holds = true;
	MUST(dca_pool_dump(pool, DCA_DUMP_JSON, fopen("/dev/null", "w")));
}

static void hold_of_dump_of_mems(void)
{
	open_pool(.unit_size = 4096);
	for (uint32_t i = 0; i < count; i++)
		MUST(dca_pool_grow(pool, 1));
	spans_are_holds = true;
	MUST(dca_pool_dump(pool, DCA_DUMP_JSON, fopen("/dev/null", "w")));
}

/* The last QPs of a burst go, with no upkeep in between. */
static void hold_of_destroy(void)
{
	burst(0);
	for (uint32_t i = 0; i < count; i++) {
		spans_are_holds = i + 10 >= count;
		MUST(dca_qp_destroy(qps[i]));
	}
}

static void hold_of_stall_search(void)
{
	struct dca_slot slot;

	burst(0);
	spans_are_holds = true;
	dca_pool_find_stalled(pool, SECOND, 1, qps);
	spans_are_holds = false;
	for (uint32_t i = 0; i < count; i++)
		MUST(dca_qp_claim(qps[i], DCA_RING_SEND, 1, &slot));
	spans_are_holds = true;
	dca_pool_find_stalled(pool, SECOND, 1, qps);
}

static void hold_of_scrub(void)
{
	struct dca_lease lease;

	open_pool(.flags = DCA_POOL_SCRUB);
	MUST(dca_lease_get(pool, count * 4096ULL, &lease));
	spans_are_holds = true;
	MUST(dca_lease_put(pool, lease.id));
}

/* Each QP has a shape of its own, and has sent. */
static void refused_claim(void)
{
	struct dca_lease all;
	struct dca_slot slot;

	open_pool(.unit_size = MIB, .max_size = MIB,
		  .flags = DCA_POOL_SINGLE_THREADED);
	for (uint32_t i = 0; i < count; i++) {
		MUST(dca_qp_create(pool,
				   SIZED(dca_qp_attr, .send = { 1, 64 + i }),
				   &qps[i]));
		MUST(dca_qp_claim(qps[i], DCA_RING_SEND, 1, &slot));
		MUST(dca_qp_complete(qps[i], DCA_RING_SEND, 0));
	}
	MUST(dca_lease_get(pool, MIB, &all));
	for (uint32_t i = 0; i < 10; i++) {
		span_begins();
		if (!dca_qp_claim(qps[i], DCA_RING_SEND, 1, &slot))
			errx(EXIT_FAILURE, "the claim was not refused");
		span_ends();
	}
}

/* A hundred finds at a time, up a sparse ring and down again. */
static void walk_of_slots(void)
{
	struct dca_slot slot;

	open_pool();
	MUST(dca_qp_create(pool,
			   SIZED(dca_qp_attr, .send = { count, 64 },
				 .flags = DCA_QP_SPARSE),
			   qps));
	for (uint32_t i = 0; i < count; i++)
		MUST(dca_qp_claim(*qps, DCA_RING_SEND, 1, &slot));
	for (uint32_t i = 0; i < 2 * count; i++) {
		if (i % 100 == 0)
			span_begins();
		MUST(dca_qp_find_slot(*qps, DCA_RING_SEND,
				      i < count ? i : 2 * count - 1 - i, &slot,
				      NULL));
		if (i % 100 == 99)
			span_ends();
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} kinds[] = {
		{ "budgeted-maintain", budgeted_maintain },
		{ "hold-of-maintain", hold_of_maintain },
		{ "hold-of-dump", hold_of_dump },
		{ "hold-of-dump-of-mems", hold_of_dump_of_mems },
		{ "hold-of-destroy", hold_of_destroy },
		{ "hold-of-stall-search", hold_of_stall_search },
		{ "hold-of-scrub", hold_of_scrub },
		{ "refused-claim", refused_claim },
		{ "walk-of-slots", walk_of_slots },
	};

	count = argc == 3 ? (uint32_t)strtoul(argv[2], NULL, 10) : 0;
	qps = count ? calloc(count, sizeof(struct dca_qp *)) : NULL;
	MUST(dca_mock_backend_create(NULL, &backend));
	for (size_t i = 0; qps && i < sizeof(kinds) / sizeof(*kinds); i++) {
		if (!strcmp(argv[1], kinds[i].name)) {
			kinds[i].run();
			return EXIT_SUCCESS;
		}
	}
	errx(EXIT_FAILURE, "usage: upkeep_cost KIND COUNT");
}
