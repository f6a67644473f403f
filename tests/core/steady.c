// SPDX-License-Identifier: BSD-2-Clause
/* What a claim asks of the system: nothing in steady state, else all or none. */
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"
#include "seccomp.h"

enum {
	QPS = 200,
	ACTIVE = 16,
	SKIPPED = 77
};

/* The linker sends the library's allocations through these. */
static uint64_t allocations;
static uint64_t failing_allocation = UINT64_MAX;

#define COUNT_CALLS(type, name, parameters, arguments, failure) \
	type __real_##name parameters;                          \
	type __wrap_##name parameters;                          \
	type __wrap_##name parameters                           \
	{                                                       \
		if (allocations++ == failing_allocation)        \
			return failure;                         \
		return __real_##name arguments;                 \
	}

COUNT_CALLS(void *, malloc, (size_t size), (size), NULL)
COUNT_CALLS(void *, calloc, (size_t count, size_t size), (count, size), NULL)
COUNT_CALLS(void *, realloc, (void *old, size_t size), (old, size), NULL)
COUNT_CALLS(void *, aligned_alloc, (size_t align, size_t size), (align, size),
	    NULL)
COUNT_CALLS(int, posix_memalign, (void **out, size_t align, size_t size),
	    (out, align, size), ENOMEM)

static bool has_leases;

/* Each QP attaches cold, sends, cancels and drains. Returns any error. */
static int run_traffic(void)
{
	struct dca_slot slots[4];
	int ret = 0;

	for (uint32_t i = 0; i < 10 * QPS; i++) {
		struct dca_qp *qp = nth_qp(i % QPS);
		struct dca_qp *oldest = nth_qp((i + QPS - ACTIVE) % QPS);
		struct dca_lease lease;

		if (has_leases) {
			ret |= dca_lease_get(pool, 1U << i % 17, &lease);
			ret |= dca_lease_find(pool, lease.id, &lease);
			ret |= dca_lease_put(pool, lease.id);
		}
		ret |= dca_qp_claim(qp, SEND, 4, slots);
		ret |= dca_qp_cancel(qp, SEND, 1);
		ret |= dca_qp_claim_bytes(qp, SEND, 100, slots);
		ret |= dca_qp_complete(qp, SEND, slots[1].seq);
		ret |= dca_pool_complete(
			pool,
			dca_qp_token(oldest, SEND,
				     dca_qp_last_seq(oldest, SEND)),
			NULL);
	}
	return ret;
}

static void warm_up(int kind)
{
	static const uint32_t flags[] = { 0, DCA_QP_DIRECT, DCA_QP_SPARSE, 0 };

	has_leases = kind % 4 != 3;
	open_mock(.flags = has_leases ? 0 : DCA_MOCK_PLACES_PAGES);
	open_pool(.unit_size = MIB, .dest_max_size = GIB);
	/* The later kinds have a destination, a second ring and an event loop. */
	new_qps(QPS, .flags = flags[kind % 4], .dest_gid = { kind >= 4 },
		.send = { DEPTH, SLOT_SIZE }, .sge = { kind >= 4, 64 });
	if (kind >= 4)
		expect_ge(dca_pool_fd(pool), 0);
	expect_ok(run_traffic());
	expect_ok(run_traffic());
	expect(allocations);
	allocations = 0;
}

TEST_EACH(sending_allocates_nothing, 8)
{
	warm_up(_i);
	expect_ok(run_traffic());
	expect_eq(allocations, 0);
}

TEST_EACH(nor_does_it_after_upkeep_has_emptied_the_bins, 3)
{
	warm_up(_i);
	expect_ok(dca_pool_maintain(pool, 0, NULL));
	expect_ok(run_traffic());
	expect_eq(allocations, 0);
}

/* From here on, any system call but exit kills the process. */
static int forbid_system_calls(void)
{
	return !filter_calls(SYS_exit_group, SECCOMP_RET_ALLOW,
			     SECCOMP_RET_KILL_PROCESS);
}

TEST_EACH(sending_makes_no_system_call, 8)
{
	pid_t child = fork();
	int status;

	if (!child) {
		warm_up(_i);
		_exit(forbid_system_calls() ? SKIPPED : run_traffic() != 0);
	}
	expect_eq(waitpid(child, &status, 0), child);
	expect(WIFEXITED(status));
	if (WEXITSTATUS(status) == SKIPPED)
		report("not run: this system has no seccomp");
	else
		expect_ok(WEXITSTATUS(status));
}

TEST(waiting_allocates_nothing)
{
	open_ring_pool(1);
	new_qps(QPS, .dest_gid = { 1 });
	claim(nth_qp(0), 1);
	for (uint32_t i = 1; i < QPS; i++) {
		expect_eq(try_claim(nth_qp(i), 1), -EAGAIN);
		allocations = 0;
		expect_ok(dca_qp_wait(nth_qp(i)));
		expect_eq(allocations, 0);
	}
}

/* The claim spans six small mems, and needs a growth as well. */
TEST_EACH(a_claim_that_cannot_allocate_leaves_pool_and_qp_as_they_were, 3)
{
	static const uint32_t flags[] = { 0, DCA_QP_DIRECT, DCA_QP_SPARSE };
	struct dca_slot slots[40];
	uint64_t nth = 0;

	for (int ret = -ENOMEM; ret; nth++) {
		struct dca_qp *qp;

		open_pool(.unit_size = RING);
		for (int i = 0; i < 6; i++)
			expect_ok(dca_pool_grow(pool, RING));
		qp = new_qp(.send = { 40, 20000 }, .flags = flags[_i]);

		failing_allocation = allocations + nth;
		ret = dca_qp_claim(qp, SEND, 40, slots);
		failing_allocation = UINT64_MAX;
		if (ret) {
			expect_eq(ret, -ENOMEM);
			expect_eq(device().pinned_bytes, 6 * RING);
			expect_eq(stats().free_bytes, 6 * RING);
			expect_eq(info(qp).state, 0);
			expect_eq(claim(qp, 40).seq, 39);
		}
		close_pool();
	}
	expect_ge(nth, 4);
}
