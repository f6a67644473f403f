// SPDX-License-Identifier: BSD-2-Clause
/* No libibverbs provider drives the stand-in, so this speaks uverbs itself. */
#include <check.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>

#include "rig.h"

#define MODULE "hns_standin"
#define ATTR_MASK_STATE 1
#define MESSAGE_ROOM 256
#define NS_PER_S 1000000000

struct part {
	void *bytes;
	size_t size;
};

#define PART(object) ((struct part){ &(object), sizeof(object) })
#define NO_PART ((struct part){ NULL, 0 })

static uint32_t pd_handle, cq_handle;
static int async_fd;

static size_t append(uint8_t *message, size_t at, struct part part)
{
	if (part.size)
		memcpy(message + at, part.bytes, part.size);
	return at + part.size;
}

static int write_message(int fd, const uint8_t *message, size_t size)
{
	return write(fd, message, size) < 0 ? -errno : 0;
}

/* Each core request begins with the address of its reply, which this sets. */
static int command(int fd, uint32_t number, struct part core_in,
		   struct part driver_in, struct part core_out,
		   struct part driver_out)
{
	uint8_t message[MESSAGE_ROOM], reply[MESSAGE_ROOM] = { 0 };
	struct ib_uverbs_cmd_hdr header = {
		.command = number,
		.in_words = (uint16_t)((sizeof(header) + core_in.size +
					driver_in.size) /
				       4),
		.out_words = (uint16_t)((core_out.size + driver_out.size) / 4),
	};
	size_t size = append(message, 0, PART(header));
	int ret;

	wire_store(core_in.bytes, sizeof(uint64_t), (uintptr_t)reply);
	size = append(message, append(message, size, core_in), driver_in);
	ret = write_message(fd, message, size);
	memcpy(core_out.bytes, reply, core_out.size);
	if (driver_out.size)
		memcpy(driver_out.bytes, reply + core_out.size,
		       driver_out.size);
	return ret;
}

/* The number after @label in a file, or 0 if there is no such file. */
static uint64_t read_number(const char *path, const char *label)
{
	FILE *file = fopen(path, "r");
	uint64_t number = 0;
	bool found = false;
	char line[128];

	if (!file)
		return 0;
	while (!found && fgets(line, sizeof(line), file)) {
		found = !strncmp(line, label, strlen(label));
		if (found)
			number = strtoull(line + strlen(label), NULL, 10);
	}
	fclose(file);
	ck_assert_msg(found, "%s lacks '%s'", path, label);
	return number;
}

static int open_uverbs(const char *name)
{
	char path[PATH_MAX];
	glob_t found;
	int fd = -1;

	ck_assert_int_eq(glob("/sys/class/infiniband_verbs/uverbs*", 0, NULL,
			      &found),
			 0);
	for (size_t i = 0; i < found.gl_pathc && fd < 0; i++) {
		char device[64] = "";
		FILE *file;

		snprintf(path, sizeof(path), "%s/ibdev", found.gl_pathv[i]);
		file = fopen(path, "r");
		ck_assert_ptr_nonnull(file);
		ck_assert_int_eq(fscanf(file, "%63s", device), 1);
		fclose(file);
		snprintf(path, sizeof(path), "/dev/infiniband%s",
			 strrchr(found.gl_pathv[i], '/'));
		if (!strcmp(device, name))
			fd = open(path, O_RDWR | O_CLOEXEC);
	}
	globfree(&found);
	ck_assert_msg(fd >= 0, "cannot open %s", name);
	return fd;
}

int rig_open_device(const char *name, struct standin_context_reply *reply)
{
	struct standin_context_request request = { RIG_STATUS_QPS, 0 };
	struct ib_uverbs_get_context_resp out;
	struct ib_uverbs_get_context in;
	int fd = open_uverbs(name);

	ck_assert_int_eq(command(fd, IB_USER_VERBS_CMD_GET_CONTEXT, PART(in),
				 reply ? PART(request) : NO_PART, PART(out),
				 reply ? PART(*reply) : NO_PART),
			 0);
	async_fd = (int)out.async_fd;
	return fd;
}

void rig_open(void)
{
	struct ib_uverbs_create_cq cq_in = { .cqe = 1, .comp_channel = -1 };
	struct ib_uverbs_create_cq_resp cq_out;
	struct ib_uverbs_alloc_pd_resp pd_out;
	struct standin_context_reply reply;
	struct ib_uverbs_alloc_pd pd_in;

	rig.fd = rig_open_device(MODULE, &reply);
	rig.attr = (struct dca_hns_attr){
		.struct_size = sizeof(rig.attr),
		.flags = DCA_HNS_GRANTED,
		.status = mmap(NULL, reply.status_size, PROT_READ | PROT_WRITE,
			       MAP_SHARED, rig.fd, 0),
		.status_size = reply.status_size,
		.status_qps = reply.status_qps,
	};
	ck_assert_ptr_ne(rig.attr.status, MAP_FAILED);
	ck_assert_int_eq(command(rig.fd, IB_USER_VERBS_CMD_ALLOC_PD,
				 PART(pd_in), NO_PART, PART(pd_out), NO_PART),
			 0);
	ck_assert_int_eq(command(rig.fd, IB_USER_VERBS_CMD_CREATE_CQ,
				 PART(cq_in), NO_PART, PART(cq_out), NO_PART),
			 0);
	pd_handle = pd_out.pd_handle;
	cq_handle = cq_out.cq_handle;
}

void rig_close(void)
{
	ck_assert_uint_eq(
		read_number("/sys/module/" MODULE "/parameters/faults", ""), 0);
	munmap(rig.attr.status, (size_t)rig.attr.status_size);
	close(async_fd);
	close(rig.fd);
}

int rig_create_qp(const struct standin_qp_request *shape,
		  struct hns_model_qp *qp)
{
	struct ib_uverbs_create_qp in = {
		.pd_handle = pd_handle,
		.send_cq_handle = cq_handle,
		.recv_cq_handle = cq_handle,
		.qp_type = IB_UVERBS_QPT_RC,
	};
	struct standin_qp_request request = *shape;
	struct ib_uverbs_create_qp_resp out;
	struct standin_qp_reply reply;
	int ret;

	ret = command(rig.fd, IB_USER_VERBS_CMD_CREATE_QP, PART(in),
		      PART(request), PART(out), PART(reply));
	*qp = (struct hns_model_qp){ reply.cap_flags, out.qp_handle, out.qpn };
	return ret;
}

/* Only the extended command has a reply. It counts in words of 8 bytes. */
int rig_modify_qp(uint32_t handle, enum standin_state state, uint32_t *dcan)
{
	struct {
		struct ib_uverbs_ex_modify_qp_resp core;
		struct standin_modify_reply driver;
	} reply = { 0 };
	struct ib_uverbs_ex_modify_qp in = {
		.base = { .qp_handle = handle,
			  .attr_mask = ATTR_MASK_STATE,
			  .qp_state = (uint8_t)state },
	};
	struct ib_uverbs_cmd_hdr header = {
		.command = IB_USER_VERBS_CMD_FLAG_EXTENDED |
			   IB_USER_VERBS_EX_CMD_MODIFY_QP,
		.in_words = sizeof(in) / 8,
		.out_words = sizeof(reply.core) / 8,
	};
	struct ib_uverbs_ex_cmd_hdr extended = {
		.response = (uintptr_t)&reply,
		.provider_out_words = sizeof(reply.driver) / 8,
	};
	uint8_t message[MESSAGE_ROOM];
	size_t size = append(message, 0, PART(header));
	int ret;

	size = append(message, append(message, size, PART(extended)), PART(in));
	ret = write_message(rig.fd, message, size);
	if (!ret && dcan)
		*dcan = reply.driver.dcan;
	return ret;
}

int rig_destroy_qp(uint32_t handle)
{
	struct ib_uverbs_destroy_qp in = { .qp_handle = handle };
	struct ib_uverbs_destroy_qp_resp out;

	return command(rig.fd, IB_USER_VERBS_CMD_DESTROY_QP, PART(in), NO_PART,
		       PART(out), NO_PART);
}

int rig_doorbell(uint32_t handle, uint32_t head)
{
	struct wire_request request;

	wire_begin(&request, STANDIN_OBJECT_HARDWARE, STANDIN_METHOD_DOORBELL);
	wire_add(&request, STANDIN_ATTR_HANDLE, 0, handle);
	wire_store(
		&wire_add(&request, STANDIN_ATTR_HEAD, sizeof(head), 0)->data,
		sizeof(head), head);
	return wire_send(rig.fd, &request);
}

int rig_poll(struct standin_cqe *cqe)
{
	struct wire_request request;

	wire_begin(&request, STANDIN_OBJECT_HARDWARE, STANDIN_METHOD_POLL);
	wire_add(&request, STANDIN_ATTR_CQE, sizeof(*cqe), (uintptr_t)cqe);
	return wire_send(rig.fd, &request);
}

uint64_t rig_pinned_bytes(void)
{
	return read_number("/proc/self/status", "VmPin:") * 1024;
}

void rig_wait(uint64_t ns)
{
	const struct timespec time = { (time_t)(ns / NS_PER_S),
				       (long)(ns % NS_PER_S) };

	nanosleep(&time, NULL);
}

int rig_remove_device(void)
{
	return syscall(SYS_delete_module, MODULE, O_NONBLOCK) ? -errno : 0;
}
