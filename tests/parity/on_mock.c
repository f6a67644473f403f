// SPDX-License-Identifier: BSD-2-Clause
/* The mock NIC as the device. DCA_TEST_PROVIDER limits the tests to one. */
#include <linux/capability.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <infiniband/efadv.h>

#include "cases.h"
#include "ends.h"
#include "on_mock.h"
#include "parity.h"
#include "runner.h"

#define SEEDS_FOR_EACH 12
/* 640 us. */
#define RNR_TIMER 12

static uint64_t excused[2];
static _Atomic rlim_t memlock;
static int (*mock_post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr,
			     struct ibv_send_wr **bad);

struct dca_nic_stats nic_stats(void)
{
	struct dca_nic_stats stats = { .struct_size = sizeof(stats) };

	expect_ok(dca_nic_query(&stats));
	return stats;
}

struct dca_nic_attr nic_settings(void)
{
	struct dca_nic_attr attr = { .struct_size = sizeof(attr) };

	expect_ok(dca_nic_settings(NULL, &attr));
	return attr;
}

/* Soft-RoCE and siw ring their doorbells with write(), a cancellation point. */
static int post_cancellably(struct ibv_qp *qp, struct ibv_send_wr *wr,
			    struct ibv_send_wr **bad)
{
	const int ret = mock_post_send(qp, wr, bad);

	pthread_testcancel();
	return ret;
}

void open_mock(const char *provider, uint64_t flags)
{
	const uint64_t no_windows = DCA_NIC_NO_WINDOWS | DCA_NIC_FEIGNS_TYPE_2 |
				    DCA_NIC_NO_BIND;
	struct dca_nic_attr attr = { .struct_size = sizeof(attr) };

	expect_ok(dca_nic_reset());
	if (provider)
		expect_ok(dca_nic_settings(provider, &attr));
	attr.flags |= flags | DCA_NIC_QUIET;
	expect_ok(dca_nic_configure(&attr));
	memset(excused, 0, sizeof(excused));
	memlock = RLIM_INFINITY;
	open_first_device();
	if (provider)
		device.name = provider;
	mock_post_send = device.pd->context->ops.post_send;
	if (!strncmp(device.name, "rxe", 3) || !strcmp(device.name, "siw"))
		device.pd->context->ops.post_send = post_cancellably;
	device.is_srd = attr.flags & DCA_NIC_SRD;
	device.has_windows = !(attr.flags & no_windows);
	/* A resize that fails is fatal on bnxt_re, so there none need be tried. */
	device.resizes_cqs = !(attr.flags & DCA_NIC_NO_RESIZE_CQ) &&
			     strcmp(device.name, "bnxt_re") != 0;
	device.hides_depth = attr.flags &
			     (DCA_NIC_NO_QUERY_QP | DCA_NIC_QUERIES_NO_DEPTH);
	device.has_exact_timers = true;
	device.timers.min_rnr_timer = RNR_TIMER;
}

struct ibv_qp *device_create_qp(struct ibv_qp_init_attr *init)
{
	struct ibv_qp *qp =
		init->qp_type == IBV_QPT_DRIVER ?
			efadv_create_driver_qp(device.pd, init,
					       EFADV_QP_DRIVER_TYPE_SRD) :
			ibv_create_qp(device.pd, init);

	expect_ok(qp ? 0 : errno);
	return qp;
}

void device_connect(struct ibv_qp *one, struct timers its_timers,
		    struct ibv_qp *other, struct timers others_timers)
{
	connect_by_hand(one, other, its_timers);
	connect_by_hand(other, one, others_timers);
}

void device_send_midway(struct ibv_qp *qp, struct ibv_sge message)
{
	struct ibv_send_wr wr = { .sg_list = &message,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND };
	int ret;

	expect_ok(dca_nic_stall(qp));
	expect_ok(end_post((struct end){ .real = qp }, &wr, NULL));
	ret = dca_nic_stall_midway(qp);
	/* An elastic queue may have no receive for it just now. */
	expect(!ret || ret == -EAGAIN);
}

int __real_getrlimit64(int resource, struct rlimit *limit);

/* The machine's own limit has no bearing on the mock, which pins nothing. */
int __wrap_getrlimit64(int resource, struct rlimit *limit)
{
	if (resource != RLIMIT_MEMLOCK)
		return __real_getrlimit64(resource, limit);
	limit->rlim_cur = limit->rlim_max = memlock;
	return 0;
}

/* Whoever has it is exempt from RLIMIT_MEMLOCK. */
static void give_up_ipc_lock(void)
{
	struct __user_cap_header_struct own = { _LINUX_CAPABILITY_VERSION_3,
						0 };
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = { 0 };

	expect_ok(syscall(SYS_capget, &own, held));
	held->effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
	expect_ok(syscall(SYS_capset, &own, held));
}

void device_limit_memory(uint64_t room)
{
	struct dca_nic_attr attr = nic_settings();

	attr.max_registered_bytes =
		room == UINT64_MAX ? 0 : device_pinned_bytes() + room;
	expect_ok(dca_nic_configure(&attr));
	memlock = room == UINT64_MAX ? RLIM_INFINITY : room;
	give_up_ipc_lock();
}

uint64_t device_pinned_bytes(void)
{
	return nic_stats().registered_bytes;
}

const char *device_fault(void)
{
	static struct dca_nic_stats stats;
	uint64_t harmless;

	stats = nic_stats();
	if (stats.violations_of[DCA_NIC_CQ_OVERRUN])
		return "a CQ has overflowed";
	/* A provider that refuses a post to a full queue comes to no harm. */
	harmless = stats.violations_of[DCA_NIC_RECV_OVERRUN];
	if (!(nic_settings().flags & DCA_NIC_OVERWRITES))
		harmless += stats.violations_of[DCA_NIC_SEND_OVERRUN];
	return stats.violations > harmless + excused[0] + excused[1] ?
		       stats.last_violation :
		       NULL;
}

void device_excuse_bad_keys(void)
{
	const struct dca_nic_stats stats = nic_stats();

	excused[0] = stats.violations_of[DCA_NIC_BAD_KEY];
	excused[1] = stats.violations_of[DCA_NIC_STALE_KEY];
}

/* Each provider has programs of its own. Every other one runs posts at once. */
START_TEST(random_programs_agree_with_plain_verbs)
{
	const uint32_t first = 1 + (uint32_t)_i * SEEDS_FOR_EACH;

	open_mock(dca_nic_provider((uint32_t)_i), _i % 2 ? DCA_NIC_EAGER : 0);
	compare_random_programs(first, first + SEEDS_FOR_EACH - 1);
	close_device();
}
END_TEST

void add_for_each_provider(TCase *tests, const TTest *test)
{
	const char *chosen = getenv("DCA_TEST_PROVIDER"), *name;

	for (int i = 0; (name = dca_nic_provider((uint32_t)i)); i++) {
		if (!chosen || !strcmp(chosen, name))
			tcase_add_loop_test(tests, test, i, i + 1);
	}
}

static void add_comparison(TCase *tests)
{
	add_for_each_provider(tests, random_programs_agree_with_plain_verbs);
}

/* This one also refuses to flush what is posted in ERR. */
static void open_with_resize(void)
{
	open_mock(NULL, DCA_NIC_IGNORES_IN_ERR);
}

static void open_without_resize(void)
{
	open_mock(NULL, DCA_NIC_NO_RESIZE_CQ);
}

static void open_iwarp(void)
{
	open_mock("cxgb4", 0);
}

Suite *test_suite(void)
{
	/* The tag keeps a case from the sanitizers. */
	static const struct tagged_case own_device[] = {
		{ "comparison", "", add_comparison },
		{ "providers", "", add_provider_tests },
		{ "scale", "scale", add_scale_tests },
	};
	static const struct tagged_case resizing[] = {
		{ "sends", "", add_send_tests },
		{ "receives", "", add_receive_tests },
	};
	static const struct tagged_case fixed[] = {
		{ "sends, fixed CQs", "", add_send_tests },
		{ "receives, fixed CQs", "", add_receive_tests },
	};
	static const struct tagged_case iwarp = { "iwarp", "",
						  add_burst_tests };
	Suite *suite = suite_create("parity");

	/* Each test gives up by itself, once nothing has happened for long. */
	add_cases(suite, own_device, COUNT_OF(own_device), NULL, NULL);
	add_cases(suite, resizing, COUNT_OF(resizing), open_with_resize,
		  close_device);
	add_cases(suite, fixed, COUNT_OF(fixed), open_without_resize,
		  close_device);
	add_cases(suite, &iwarp, 1, open_iwarp, close_device);
	return suite;
}
