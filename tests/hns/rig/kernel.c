// SPDX-License-Identifier: BSD-2-Clause
/*
 * The rig on the module, in the formats of docs/hns-datapath.md. Each QP is
 * connected to itself and receives on one SRQ, and the digest is of what
 * arrives there.
 */
#include <check.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "../../support/proc.h"
#include "rig.h"
#include "uverbs.h"

#define CONTROLS "/sys/module/hns_standin/parameters/"
#define NS_PER_S 1000000000
#define PAGE STANDIN_PAGE_SIZE
#define MAX_QPS 1023
#define CQES 512
#define RECEIVES 256
#define RECEIVE_SIZE 512

#define DOORBELL_AT 0x230
#define RING_SQ 0
#define RING_SRQ 2
#define CQE_RECEIVE (1U << 6)
#define CQE_OWNER (1U << 7)

/* Of enum ibv_qp_attr_mask, all that each step of an RC QP requires. */
#define MASK_STATE 0x1
#define MASK_TO_INIT 0x39
#define MASK_TO_RTR 0x129181
#define MASK_TO_RTS 0x12e01

struct qp {
	uint32_t handle;
	uint32_t qp_num;
	uint32_t digest;
	enum standin_state state;
	bool ring_due;
};

/* What the device reads and writes. All records share a page, and so a pin. */
static struct {
	_Alignas(PAGE) uint32_t sq_records[MAX_QPS];
	uint32_t cq_record;
	_Alignas(PAGE) uint32_t cqes[CQES][8];
	_Alignas(PAGE) struct {
		uint32_t length, key;
		uint64_t address;
	} receives[RECEIVES];
	_Alignas(PAGE) uint32_t receive_order[RECEIVES];
	_Alignas(PAGE) uint8_t buffers[RECEIVES][RECEIVE_SIZE];
} shared;

static struct qp qps[MAX_QPS];
static uint32_t qp_count, pd_handle, cq_handle, srq_handle, srq_num, srq_head;
static uint64_t own_pinned_bytes;
static char *doorbell_page;

static int write_control(const char *path, const char *value)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	int ret = write(fd, value, strlen(value)) < 0 ? -errno : 0;

	close(fd);
	return ret;
}

static uint64_t all_pinned_bytes(void)
{
	return read_number("/proc/self/status", "VmPin:") * 1024;
}

static void must(uint32_t number, struct part core_in, struct part driver_in,
		 struct part core_out, struct part driver_out)
{
	ck_assert_int_eq(uverbs_command(rig.fd, number, core_in, driver_in,
					core_out, driver_out),
			 0);
}

static void get_context(struct part request, struct part reply)
{
	struct ib_uverbs_get_context_resp out;
	struct ib_uverbs_get_context in;
	glob_t found;

	ck_assert_int_eq(glob("/dev/infiniband/uverbs*", 0, NULL, &found), 0);
	rig.fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
	globfree(&found);
	must(IB_USER_VERBS_CMD_GET_CONTEXT, PART(in), request, PART(out),
	     reply);
	close((int)out.async_fd);
}

int rig_open_device(void)
{
	get_context(NO_PART, NO_PART);
	return rig.fd;
}

static void *map(size_t size, uint32_t offset)
{
	void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
			    rig.fd, (off_t)offset);

	ck_assert_ptr_ne(mapped, MAP_FAILED);
	return mapped;
}

static void open_context(void)
{
	const bool early = rig_numbering() == DCA_HNS_NUMBERING_2021;
	/* The later request is config, then the two words of the early one. */
	uint32_t request[] = { 1U << 3, 1, RIG_STATUS_QPS, 0, 0 };
	uint32_t reply[14];

	get_context((struct part){ &request[early], early ? 8 : 16 },
		    PART(reply));
	ck_assert(reply[4] & (early ? 1U << 15 : 1U << 3));
	rig.attr = (struct dca_hns_attr){
		.struct_size = sizeof(rig.attr),
		.flags = DCA_HNS_GRANTED,
		.status_qps = reply[early ? 6 : 8],
		.status_size = reply[early ? 7 : 9],
	};
	rig.attr.status = map((size_t)rig.attr.status_size,
			      early ? 256 * PAGE : reply[10]);
	doorbell_page = map(PAGE, 0);
}

static void ring(uint32_t command, uint32_t number, uint32_t head)
{
	*(volatile uint64_t *)(void *)(doorbell_page + DOORBELL_AT) =
		(uint64_t)(uint16_t)head << 32 | command << 24 | number;
}

uint32_t rig_register(void *bytes, size_t size)
{
	struct ib_uverbs_reg_mr in = {
		.start = (uintptr_t)bytes,
		.hca_va = (uintptr_t)bytes,
		.length = size,
		.pd_handle = pd_handle,
		.access_flags = IB_UVERBS_ACCESS_LOCAL_WRITE,
	};
	struct ib_uverbs_reg_mr_resp out;

	must(IB_USER_VERBS_CMD_REG_MR, PART(in), NO_PART, PART(out), NO_PART);
	own_pinned_bytes = all_pinned_bytes();
	return out.lkey;
}

static void create_cq(void)
{
	struct ib_uverbs_create_cq in = { .cqe = CQES, .comp_channel = -1 };
	uint64_t request[] = { (uintptr_t)shared.cqes,
			       (uintptr_t)&shared.cq_record };
	struct ib_uverbs_create_cq_resp out;

	must(IB_USER_VERBS_CMD_CREATE_CQ, PART(in), PART(request), PART(out),
	     NO_PART);
	cq_handle = out.cq_handle;
}

static void create_srq(void)
{
	struct ib_uverbs_create_srq in = { .pd_handle = pd_handle,
					   .max_wr = RECEIVES,
					   .max_sge = 1 };
	uint64_t request[] = { (uintptr_t)shared.receives, 0,
			       (uintptr_t)shared.receive_order };
	struct ib_uverbs_create_srq_resp out;
	uint32_t key;

	must(IB_USER_VERBS_CMD_CREATE_SRQ, PART(in), PART(request), PART(out),
	     PART(srq_num));
	srq_handle = out.srq_handle;
	key = rig_register(shared.buffers, sizeof(shared.buffers));
	/* They are used in order, so moving the head posts one again. */
	for (srq_head = 0; srq_head < RECEIVES; srq_head++) {
		shared.receive_order[srq_head] = srq_head;
		shared.receives[srq_head].length = RECEIVE_SIZE;
		shared.receives[srq_head].key = key;
		shared.receives[srq_head].address =
			(uintptr_t)shared.buffers[srq_head];
	}
}

void rig_open(void)
{
	struct ib_uverbs_alloc_pd_resp out;
	struct ib_uverbs_alloc_pd in;

	memset(&shared, 0, sizeof(shared));
	qp_count = 0;
	open_context();
	must(IB_USER_VERBS_CMD_ALLOC_PD, PART(in), NO_PART, PART(out), NO_PART);
	pd_handle = out.pd_handle;
	create_cq();
	create_srq();
}

void rig_close(void)
{
	ck_assert_uint_eq(rig_take_faults(), 0);
	munmap(rig.attr.status, (size_t)rig.attr.status_size);
	munmap(doorbell_page, PAGE);
	close(rig.fd);
}

int rig_create_qp(uint32_t send_wqes, uint32_t send_sges,
		  struct hns_model_qp *qp)
{
	struct ib_uverbs_create_qp in = {
		.pd_handle = pd_handle,
		.send_cq_handle = cq_handle,
		.recv_cq_handle = cq_handle,
		.srq_handle = srq_handle,
		.is_srq = 1,
		.max_send_wr = send_wqes,
		.max_send_sge = send_sges,
		.qp_type = IB_UVERBS_QPT_RC,
	};
	/* No buffer, no RQ record, log2 of the depth and stride, SQ record. */
	uint64_t request[] = {
		0, 0, (uint64_t)__builtin_ctz(send_wqes) | 6 << 8,
		rig.lacks_sq_record ? 0 :
				      (uintptr_t)&shared.sq_records[qp_count]
	};
	struct ib_uverbs_create_qp_resp out;
	int ret;

	if (qp_count == MAX_QPS)
		return -E2BIG;
	ret = uverbs_command(rig.fd, IB_USER_VERBS_CMD_CREATE_QP, PART(in),
			     PART(request), PART(out), PART(qp->cap_flags));
	qp->handle = out.qp_handle;
	qp->qp_num = out.qpn;
	qps[qp_count++] = (struct qp){ out.qp_handle, out.qpn,
				       STANDIN_EMPTY_DIGEST, STANDIN_RESET,
				       false };
	return ret;
}

/* By either name. Tests keep to one QP for a while, so start at the last. */
static struct qp *find_qp(uint32_t handle, uint32_t qp_num)
{
	static uint32_t at;

	for (uint32_t tries = 0; tries <= qp_count; tries++) {
		at %= qp_count;
		if (qps[at].handle == handle || qps[at].qp_num == qp_num)
			return &qps[at];
		at++;
	}
	abort();
}

int rig_modify_qp(uint32_t handle, enum standin_state state, uint32_t *dcan)
{
	static const uint32_t masks[] = { [STANDIN_RESET] = MASK_STATE,
					  [STANDIN_INIT] = MASK_TO_INIT,
					  [STANDIN_RTR] = MASK_TO_RTR,
					  [STANDIN_RTS] = MASK_TO_RTS,
					  [STANDIN_ERR] = MASK_STATE };
	struct qp *qp = find_qp(handle, 0);
	const struct ib_uverbs_modify_qp base = {
		.qp_handle = handle,
		.attr_mask = state == qp->state ? MASK_STATE : masks[state],
		.qp_state = (uint8_t)state,
		.port_num = 1,
		.path_mtu = 3,
		.dest_qp_num = qp->qp_num,
		.dest = { .dgid = { [10] = 0xff, 0xff, 192, 0, 2, 1 },
			  .sgid_index = 1,
			  .is_global = 1,
			  .port_num = 1 },
	};
	uint32_t reply[4];
	int ret = uverbs_modify_qp(
		rig.fd, (struct ib_uverbs_ex_modify_qp){ .base = base },
		PART(reply));

	if (ret)
		return ret;
	qp->state = state;
	if (state == STANDIN_RESET || state == STANDIN_ERR)
		qp->ring_due = false;
	if (state == STANDIN_RESET) {
		qp->digest = STANDIN_EMPTY_DIGEST;
		shared.sq_records[qp - qps] = 0;
	}
	if (dcan)
		*dcan = reply[rig_numbering() == DCA_HNS_NUMBERING_2021 ? 0 :
									  2];
	return 0;
}

int rig_destroy_qp(uint32_t handle)
{
	struct ib_uverbs_destroy_qp in = { .qp_handle = handle };
	struct ib_uverbs_destroy_qp_resp out;

	*find_qp(handle, 0) = (struct qp){ .handle = UINT32_MAX - 1 };
	return uverbs_command(rig.fd, IB_USER_VERBS_CMD_DESTROY_QP, PART(in),
			      NO_PART, PART(out), NO_PART);
}

int rig_doorbell(uint32_t handle, uint32_t head)
{
	struct qp *qp = find_qp(handle, 0);

	shared.sq_records[qp - qps] = (uint16_t)head;
	qp->ring_due = true;
	return 0;
}

static const uint32_t *next_cqe(void)
{
	const uint32_t *words = shared.cqes[shared.cq_record % CQES];
	const bool owned = __atomic_load_n(words, __ATOMIC_ACQUIRE) & CQE_OWNER;

	return owned == !(shared.cq_record & CQES) ? words : NULL;
}

/* The module runs a QP's sends before its doorbell returns. */
static int ring_one_qp(void)
{
	for (uint32_t i = 0; i < qp_count; i++) {
		if (!qps[i].ring_due)
			continue;
		qps[i].ring_due = false;
		ring(RING_SRQ, srq_num, srq_head);
		ring(RING_SQ, qps[i].qp_num, shared.sq_records[i]);
		/* Every send leaves a CQE, unless the device has gone. */
		return next_cqe() ? 0 : -EIO;
	}
	return -EAGAIN;
}

int rig_poll(struct standin_cqe *cqe)
{
	for (;; srq_head++) {
		const int ret = next_cqe() ? 0 : ring_one_qp();
		const uint32_t *words = next_cqe();
		struct qp *qp;

		if (ret)
			return ret;
		shared.cq_record++;
		qp = find_qp(UINT32_MAX, words[3]);
		*cqe = (struct standin_cqe){ qp->qp_num, words[0] >> 16,
					     words[0] >> 8 & 0xff, qp->digest };
		if (!(words[0] & CQE_RECEIVE))
			return 0;
		qp->digest = standin_digest(
			qp->digest, shared.buffers[cqe->wqe_index], words[4]);
	}
}

static void set_control(const char *path, uint32_t number)
{
	char text[16];

	snprintf(text, sizeof(text), "%u", number);
	ck_assert_int_eq(write_control(path, text), 0);
}

void rig_fail_wqe(uint32_t handle)
{
	(void)handle;
	set_control(CONTROLS "general_errors", 1);
}

void rig_fail_qp(uint32_t handle)
{
	set_control(CONTROLS "fatal_qp", find_qp(handle, 0)->qp_num);
}

void rig_fail_firmware(void)
{
	set_control(CONTROLS "firmware_failures", 1);
}

void rig_slow_methods(bool slow)
{
	set_control(CONTROLS "method_delay_ms", slow ? RIG_SLOW_MS : 0);
}

uint64_t rig_take_faults(void)
{
	const uint64_t faults = read_number(CONTROLS "faults", "");

	set_control(CONTROLS "faults", 0);
	return faults;
}

uint64_t rig_own_pinned_bytes(void)
{
	return own_pinned_bytes;
}

uint64_t rig_pinned_bytes(void)
{
	return all_pinned_bytes() - own_pinned_bytes;
}

void rig_wait(uint64_t ns)
{
	const struct timespec time = { (time_t)(ns / NS_PER_S),
				       (long)(ns % NS_PER_S) };

	nanosleep(&time, NULL);
}

int rig_remove_device(void)
{
	own_pinned_bytes = 0;
	return write_control(CONTROLS "state", "absent");
}
