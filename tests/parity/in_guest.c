// SPDX-License-Identifier: BSD-2-Clause
/* The guest's device, Soft-RoCE or siw, used by someone who is not root. */
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cases.h"
#include "ends.h"
#include "parity.h"
#include "runner.h"

#define SEEDS 100
#define NOBODY 65534
#define MEMLOCK (128 * MIB)
/* 10 ms. Soft-RoCE retries in software, and the CPU is emulated. */
#define RNR_TIMER 20
/* siw's provider cannot map a queue at 576 KiB. This first one covers that. */
#define FIRST_CQ_SIZE 32767

static struct ibv_cq *first_cq;

static void open_as(uid_t user)
{
	const struct rlimit memlock = { MEMLOCK, MEMLOCK };

	expect_ok(setrlimit(RLIMIT_MEMLOCK, &memlock));
	/* It stays root in waiting, for the test that removes the device. */
	expect_ok(setresuid(user, user, 0));
	open_first_device();
	device.has_uc = device.has_windows = !device.is_iwarp;
	device.resizes_cqs = !device.is_iwarp;
	device.timers.min_rnr_timer = RNR_TIMER;
	expect_ok(fcntl(device.pd->context->async_fd, F_SETFL, O_NONBLOCK));
	if (device.is_iwarp)
		first_cq = ibv_create_cq(device.pd->context, FIRST_CQ_SIZE,
					 NULL, NULL, 0);
}

static void open_guest(void)
{
	open_as(NOBODY);
}

static void close_guest(void)
{
	queue_close((struct queue){ .real = first_cq });
	if (device.pd)
		close_device();
}

/* The kernel lets only who opened a device use it. */
void reopen_as_root(void)
{
	close_guest();
	open_as(0);
}

struct ibv_qp *device_create_qp(struct ibv_qp_init_attr *init)
{
	struct ibv_qp *qp = ibv_create_qp(device.pd, init);

	expect_ok(qp ? 0 : errno);
	return qp;
}

void device_connect(struct ibv_qp *one, struct timers its_timers,
		    struct ibv_qp *other, struct timers others_timers)
{
	if (device.is_iwarp) {
		connect_with_cm(one, other);
		return;
	}
	connect_by_hand(one, other, its_timers);
	connect_by_hand(other, one, others_timers);
}

/* Soft-RoCE checks a key only when a packet needs it. */
void device_send_midway(struct ibv_qp *qp, struct ibv_sge message)
{
	struct ibv_sge halves[] = { message, message };
	struct ibv_send_wr wr = { .sg_list = halves,
				  .num_sge = 2,
				  .opcode = IBV_WR_SEND };

	halves[0].length = PATH_MTU;
	halves[1].length -= PATH_MTU;
	halves[1].lkey ^= 1;
	expect_ok(end_post((struct end){ .real = qp }, &wr, NULL));
}

void device_limit_memory(uint64_t room)
{
	const struct rlimit memlock = { room == UINT64_MAX ?
						MEMLOCK :
						device_pinned_bytes() + room,
					MEMLOCK };

	expect_ok(setrlimit(RLIMIT_MEMLOCK, &memlock));
}

uint64_t device_pinned_bytes(void)
{
	return proc_bytes("/proc/self/status", "VmPin:");
}

const char *device_fault(void)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(device.pd->context, &event)) {
		ibv_ack_async_event(&event);
		if (event.event_type == IBV_EVENT_CQ_ERR)
			return "a CQ has overflowed";
	}
	return NULL;
}

/* Here a bad key shows only in its completion. */
void device_excuse_bad_keys(void)
{
}

START_TEST(random_programs_agree_with_plain_verbs)
{
	compare_random_programs(1, SEEDS);
}
END_TEST

static void add_comparison(TCase *tests)
{
	tcase_add_test(tests, random_programs_agree_with_plain_verbs);
}

Suite *test_suite(void)
{
	/* The tags are the kinds of guest that can run the case. */
	static const struct tagged_case cases[] = {
		{ "comparison", "rxe siw", add_comparison },
		{ "sends", "rxe", add_send_tests },
		{ "receives", "rxe", add_receive_tests },
		{ "bursts", "siw", add_burst_tests },
		{ "rdma_cm", "rxe", add_cm_tests },
		{ "recovery", "rxe", add_recovery_tests },
		{ "two CPUs", "rxe+smp", add_two_cpu_tests },
	};
	Suite *suite = suite_create("parity");

	/* The guest as a whole has a time limit. */
	add_cases(suite, cases, COUNT_OF(cases), open_guest, close_guest);
	return suite;
}
