// SPDX-License-Identifier: BSD-2-Clause
/* The pages themselves: huge pages, NUMA, scrubbing and poison. */
#include <linux/mempolicy.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#endif

#include "loop.h"

/* The system's own word on a mapping: one of its VmFlags in smaps. */
static bool has_vm_flag(const void *addr, const char *flag)
{
	FILE *smaps = fopen("/proc/self/smaps", "r");
	bool inside = false, found = false;
	char line[512];

	ck_assert_ptr_nonnull(smaps);
	while (fgets(line, sizeof(line), smaps)) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16);

		if (*rest == '-')
			inside = start <= (uintptr_t)addr &&
				 (uintptr_t)addr < strtoull(rest + 1, NULL, 16);
		else if (inside && strstr(line, "VmFlags:"))
			found = strstr(line, flag);
	}
	fclose(smaps);
	return found;
}

/* The kernel takes the advice even in a mode in which it never follows it. */
static bool system_follows_huge_advice(void)
{
	FILE *file = fopen("/sys/kernel/mm/transparent_hugepage/enabled", "r");
	char mode[16] = "never";

	if (file) {
		expect_eq(fscanf(file, "%*[^[]"), 0);
		expect_eq(fscanf(file, "[%15[a-z]", mode), 1);
		fclose(file);
	}
	return strcmp(mode, "never") != 0;
}

TEST(huge_mems_are_aligned_charged_and_accounted_for)
{
	struct dca_qp *qp;
	void *base;

	expect_eq(try_pool(.unit_size = 3 * MIB, .max_size = 3 * MIB,
			   .flags = DCA_POOL_HUGE_PAGES),
		  -EINVAL);
	open_pool(.unit_size = 3 * MIB, .max_size = 7 * MIB,
		  .flags = DCA_POOL_HUGE_PAGES);
	qp = new_qp(.send = { 1, 4 * MIB });
	base = claim(qp, 1).addr;
	expect_eq((uintptr_t)base % (2 * MIB), 0);
	expect_eq(device().pinned_bytes, 4 * MIB);
	expect_eq(dca_pool_grow(pool, 1), -EAGAIN);

	report("huge pages: %d MiB hugetlb, %d MiB transparent",
	       (int)(stats().hugetlb_bytes / MIB),
	       (int)(stats().thp_bytes / MIB));
	/* An emulator may swallow madvise(); it then drops DONTFORK too. */
	if (has_vm_flag(base, " dc")) {
		expect_eq(stats().hugetlb_bytes,
			  has_vm_flag(base, " ht") * 4 * MIB);
		expect_eq(stats().thp_bytes, (has_vm_flag(base, " hg") &&
					      system_follows_huge_advice()) *
						     4 * MIB);
	}
	drain(qp);
	shrink_all();
	expect_eq(stats().hugetlb_bytes + stats().thp_bytes, 0);
}

TEST(mems_prefer_the_chosen_numa_node)
{
	int mode;

	if (syscall(SYS_get_mempolicy, &mode, NULL, 0UL, NULL, 0UL)) {
		report("not run: this system has no NUMA policy");
		return;
	}
	open_pool(.flags = DCA_POOL_NUMA, .numa_node = 0);
	expect_ok(syscall(SYS_get_mempolicy, &mode, NULL, 0UL,
			  claim(new_qp(), 1).addr, (long)MPOL_F_ADDR));
	expect_eq(mode, MPOL_PREFERRED);
}

enum owner {
	PAGED,
	DIRECT,
	SPARSE,
	SMALL_LEASE,
	LARGE_LEASE,
	OWNERS
};

/* Takes all of a one-ring pool, and leaves it full of one byte. */
static void expect_zeros_then_fill(enum owner owner)
{
	static const uint32_t flags[] = { 0, DCA_QP_DIRECT, DCA_QP_SPARSE };
	size_t length = owner == LARGE_LEASE ? RING : SLOT_SIZE;
	struct dca_qp *qp = owner <= SPARSE ? new_qp(.flags = flags[owner]) :
					      NULL;
	struct dca_lease leases[DEPTH];

	for (size_t i = 0; i < RING / length; i++) {
		if (qp)
			leases[i].addr = claim(qp, 1).addr;
		else
			leases[i] = lease_of(length);
		expect(is_filled(leases[i].addr, length, 0));
		memset(leases[i].addr, 0xa5, length);
	}
	if (qp)
		drain(qp);
	for (size_t i = 0; !qp && i < RING / length; i++)
		put_lease(leases[i]);
}

TEST(with_scrubbing_the_next_owner_reads_zeros)
{
	open_ring_pool(1, .flags = DCA_POOL_SCRUB);
	for (enum owner first = 0; first < OWNERS; first++) {
		for (enum owner next = 0; next < OWNERS; next++) {
			expect_zeros_then_fill(first);
			expect_zeros_then_fill(next);
		}
	}
	expect_eq(device().calls[DCA_MOCK_OP_REG], 1);
}

TEST(scrubbing_covers_a_lease_within_a_live_slab)
{
	struct dca_lease keeper, lease;

	open_ring_pool(1, .flags = DCA_POOL_SCRUB);
	keeper = lease_of(64);
	for (int i = 0; i < 2000; i++) {
		lease = lease_of(64);
		expect(is_filled(lease.addr, 64, 0));
		memset(lease.addr, 0xa5, 64);
		put_lease(lease);
	}
	put_lease(keeper);
}

#ifdef DCA_CHECKS
/* Only a program built with ASan has it. */
__attribute__((weak)) int __asan_address_is_poisoned(const volatile void *addr);

/* Returns -1 if no tool is watching. */
static int is_poisoned(void *addr)
{
	if (__asan_address_is_poisoned)
		return __asan_address_is_poisoned(addr);
#ifdef VALGRIND_GET_VBITS
	char bits;
	unsigned int answer = VALGRIND_GET_VBITS(addr, &bits, 1);

	if (answer)
		return answer == 3;
#endif
	return -1;
}

TEST_EACH(unclaimed_memory_is_poisoned, 2)
{
	char *first, *second, *third;
	struct dca_lease lease;
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_qp(.flags = _i ? DCA_QP_SPARSE : 0);
	first = claim(qp, 1).addr;
	second = claim(qp, 1).addr;
	third = claim(qp, 1).addr;
	if (is_poisoned(first) < 0) {
		report("not run: poison shows only under ASan or Valgrind");
		return;
	}
	expect(!is_poisoned(first) && !is_poisoned(third + SLOT_SIZE - 1));
	expect(is_poisoned(third + SLOT_SIZE));
	expect_ok(dca_qp_complete(qp, SEND, 0));
	expect_ok(dca_qp_cancel(qp, SEND, 1));
	expect(is_poisoned(first) && is_poisoned(third));
	expect(!is_poisoned(second));
	expect_ok(dca_qp_reset(qp));
	expect(is_poisoned(second));

	lease = lease_of(64);
	expect(!is_poisoned(lease.addr));
	put_lease(lease);
	expect(is_poisoned(lease.addr));
}
#endif
