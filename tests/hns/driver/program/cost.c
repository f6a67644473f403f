// SPDX-License-Identifier: BSD-2-Clause
/*
 * Counts the instructions and system calls of warm posts and polls, by having
 * the processor trap after each instruction. The stand-in carries out a
 * doorbell's store itself, so that one goes uncounted for every driver.
 */
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>

#include "loop.h"

#ifdef __x86_64__

#define TRAP_FLAG 0x100
#define ROUNDS 128U

struct tally {
	uint64_t instructions, system_calls;
};

static struct loop loop;
static struct tally *volatile counting;

static void on_start(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)info;
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

static void on_step(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	const uint8_t *next = (const uint8_t *)registers[REG_RIP];

	(void)number;
	(void)info;
	if (!counting) {
		registers[REG_EFL] &= ~TRAP_FLAG;
		return;
	}
	counting->instructions++;
	counting->system_calls += next[0] == 0x0f && next[1] == 0x05;
}

#define COUNTED(tally, call)      \
	do {                      \
		counting = tally; \
		raise(SIGUSR1);   \
		call;             \
		counting = NULL;  \
	} while (0)

static void report(const char *what, const struct tally *tally,
		   const struct tally *nothing)
{
	printf("  %s: %.0f instructions\n", what,
	       (double)(tally->instructions - nothing->instructions) / ROUNDS);
	require_eq(tally->system_calls, nothing->system_calls);
}

static void measure(const char *what, struct ibv_qp *qp, struct ibv_send_wr *wr,
		    bool with_poll)
{
	struct tally posts = { 0 }, polls = { 0 }, nothing = { 0 };
	struct ibv_send_wr *bad;
	struct ibv_wc wc;
	int ret;

	require_ok(post(qp, wr));
	good_wc(loop.send_cq);
	for (unsigned int round = 0; round < ROUNDS; round++) {
		COUNTED(&nothing, (void)0);
		COUNTED(&posts, ret = ibv_post_send(qp, wr, &bad));
		require_ok(ret);
		if (!with_poll) {
			good_wc(loop.send_cq);
			continue;
		}
		COUNTED(&polls, ret = ibv_poll_cq(loop.send_cq, 1, &wc));
		require_eq(ret, 1);
	}
	report(what, &posts, &nothing);
	if (with_poll)
		report("poll of its completion", &polls, &nothing);
}

void run_cost(void)
{
	struct sigaction action = { .sa_sigaction = on_start,
				    .sa_flags = SA_SIGINFO };
	struct ibv_sge sges[4];
	struct ibv_send_wr wr = { .sg_list = sges,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_SIGNALED };
	struct tally probe = { 0 }, nothing = { 0 };
	struct pair pair;

	require_ok(sigaction(SIGUSR1, &action, NULL));
	action.sa_sigaction = on_step;
	require_ok(sigaction(SIGTRAP, &action, NULL));
	/* A system call must not go unseen. */
	COUNTED(&nothing, (void)0);
	COUNTED(&probe, sleep_ms(1));
	require_eq(probe.system_calls, nothing.system_calls + 1);

	loop_open(&loop, SHARED_QUEUE);
	loop.cap.max_send_wr = ROUNDS;
	pair = loop_pair(&loop);
	for (size_t i = 0; i < LENGTH(sges); i++)
		sges[i] = sge_of(&loop, loop.memory->out, 16);
	wr.wr.rdma.remote_addr = (uintptr_t)loop.memory->in;
	wr.wr.rdma.rkey = loop.mr->rkey;
	measure("post of one SGE", pair.from, &wr, true);
	wr.send_flags |= IBV_SEND_INLINE;
	measure("post of 16 bytes inline", pair.from, &wr, false);
	wr.send_flags = IBV_SEND_SIGNALED;
	wr.num_sge = LENGTH(sges);
	measure("post of four SGEs", pair.from, &wr, false);
	destroy_pair(pair);
	loop_close(&loop);
}

#else

void run_cost(void)
{
	require(!"counting needs x86-64");
}

#endif
