// SPDX-License-Identifier: BSD-2-Clause
/* Once it is warm, posting and polling asks nothing of the system. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "posting.h"
#include "seccomp.h"

#define SKIPPED 77
#define DEPTH 40

static struct link links[2];

/* Single posts, a chain, a reservation, held requests and a receive. */
static void run_traffic(void)
{
	struct ibv_send_wr wrs[16];
	struct ibv_sge entry;

	make_chain(wrs, 16);
	for (int round = 0; round < 40; round++) {
		struct link link = links[round % 2];

		warm_up(link);
		assert_ok(dca_verbs_post_send(link.qp, wrs, NULL));
		assert_ok(dca_verbs_reserve(link.qp, 3000, &entry));
		assert_ok(post_entry(link, 0, IBV_WR_SEND, entry));
		assert_ok(post_own(link, 0, IBV_WR_RDMA_READ));
		for (uint32_t i = 18; i < DEPTH; i++)
			assert_ok(post_bytes(link, i, 500, 0));
		/* A post that finds the queue full polls, and so keeps completions. */
		nic_run_all(link.real);
		assert_ok(post_bytes(link, 0, 500, SIGNALED));
		nic_complete(real_cq, (struct ibv_wc){ .opcode = IBV_WC_RECV });
		require(drain(link) == 4);
	}
}

/* The second kind has an event loop, and leaves tails. */
static void get_warm(int kind)
{
	open_cq((struct dca_pool_attr){ .unit_size = MIB }, 64, 0);
	if (kind)
		require(dca_pool_fd(pool) >= 0);
	for (int i = 0; i < 2; i++)
		links[i] = open_link((struct dca_verbs_qp_attr){
			.depth = DEPTH,
			.signal_every = kind ? 8 : 0,
			.flags = DCA_VERBS_QP_PEER_TAKES_WRITES,
		});
	run_traffic();
}

START_TEST(steady_state_allocates_nothing)
{
	size_t warm;

	get_warm(_i);
	warm = allocated_bytes;
	run_traffic();
	ck_assert_uint_eq(allocated_bytes, warm);
	close_link(links[0]);
	close_link(links[1]);
}
END_TEST

START_TEST(steady_state_makes_no_system_call)
{
	pid_t child = fork();
	int status;

	if (!child) {
		get_warm(_i);
		if (!filter_calls(SYS_exit_group, SECCOMP_RET_ALLOW,
				  SECCOMP_RET_KILL_PROCESS))
			_exit(SKIPPED);
		run_traffic();
		syscall(SYS_exit_group, 0);
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED)
		puts("not run: this system has no seccomp");
	else
		ck_assert_int_eq(status, 0);
	open_plain();
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("post steady", &tests);

	tcase_add_loop_test(tests, steady_state_allocates_nothing, 0, 2);
	tcase_add_loop_test(tests, steady_state_makes_no_system_call, 0, 2);
	return suite;
}
