// SPDX-License-Identifier: BSD-2-Clause
/* Reading the kernel's list of an SRQ's QPs. A pair of sockets gives the replies. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include "../../src/verbs/recv/srq_qps.h"
#include "allocations.h"
#include "runner.h"

#define ATTR(name) RDMA_NLDEV_ATTR_##name
#define COMMAND(name) RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_##name)
#define DEVICE 3
#define SRQ 9
#define MEMBER 21

static struct ibv_device device = { .name = "nic1" };
static struct ibv_context context = { .device = &device };
static struct ibv_srq srq = { .context = &context };
static struct kernel_srq found;
static int kernel_fd, library_fd;

static uint8_t reply[40000];
static size_t size, starts[8], depth;

int __wrap_socket(int domain, int type, int protocol);

int __wrap_socket(int domain, int type, int protocol)
{
	/* Check's assertions allocate even when they hold. */
	if (domain != AF_NETLINK || protocol != NETLINK_RDMA ||
	    !(type & SOCK_CLOEXEC))
		abort();
	return dup(library_fd);
}

static void connect_sockets(void)
{
	int fds[2];

	ck_assert(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds));
	kernel_fd = fds[0];
	library_fd = fds[1];
}

static void setup(void)
{
	context.cmd_fd = open("/dev/null", O_RDONLY);
	found = (struct kernel_srq){ 0 };
	connect_sockets();
}

static void teardown(void)
{
	ck_assert(!close(kernel_fd) && !close(library_fd));
	close(context.cmd_fd);
}

static void append(const void *bytes, size_t count)
{
	memset(reply + size, 0, NLA_ALIGN(count));
	memcpy(reply + size, bytes, count);
	size += NLA_ALIGN(count);
}

static void put(uint16_t type, const void *value, size_t count)
{
	append(&(struct nlattr){ (uint16_t)(NLA_HDRLEN + count), type },
	       NLA_HDRLEN);
	append(value, count);
}

static void put_u32(uint16_t type, uint32_t value)
{
	put(type, &value, sizeof(value));
}

static void begin_nest(uint16_t type)
{
	starts[depth++] = size;
	put(type | NLA_F_NESTED, "", 0);
}

static void end_nest(void)
{
	const uint16_t length = (uint16_t)(size - starts[--depth]);

	memcpy(reply + starts[depth], &length, sizeof(length));
}

static void begin_message(uint16_t type)
{
	size = 0;
	append(&(struct nlmsghdr){ .nlmsg_type = type }, NLMSG_HDRLEN);
}

/* Sends @sent bytes, whose header says that they are @claimed. */
static void send_part(size_t sent, uint32_t claimed)
{
	memcpy(reply, &claimed, sizeof(claimed));
	ck_assert_int_eq(send(kernel_fd, reply, sent, 0), sent);
}

static void send_message(void)
{
	send_part(size, (uint32_t)size);
}

static void send_status(uint16_t type, int error)
{
	begin_message(type);
	append(&error, sizeof(error));
	send_message();
}

static void send_devices(uint64_t chardev_error)
{
	static const char *const names[] = { "nic10", "nic1", "nic" };
	struct stat file;

	for (uint32_t i = 0; i < 3; i++) {
		begin_message(COMMAND(GET));
		put_u32(ATTR(DEV_INDEX), DEVICE - 1 + i);
		put(ATTR(DEV_NAME), names[i], strlen(names[i]) + 1);
		send_message();
	}
	send_status(NLMSG_DONE, 0);
	ck_assert(!fstat(context.cmd_fd, &file));
	begin_message(COMMAND(GET_CHARDEV));
	put(ATTR(PAD), "", 0);
	put(ATTR(CHARDEV), &(uint64_t){ file.st_rdev + chardev_error }, 8);
	send_message();
}

static void put_run(uint32_t first, uint32_t last)
{
	begin_nest(ATTR(RES_QP_ENTRY));
	put_u32(first == last ? ATTR(RES_LQPN) : ATTR(MIN_RANGE), first);
	if (first != last)
		put_u32(ATTR(MAX_RANGE), last);
	end_nest();
}

static void put_srq(uint32_t number, uint32_t base, uint32_t first,
		    uint32_t last)
{
	put_u32(ATTR(RES_SRQN), number);
	put(ATTR(RES_TYPE), "", 1);
	begin_nest(ATTR(RES_QP));
	put_run(base + 17, base + 17);
	put_run(base + 20, base + 22);
	put_run(base + first, base + last);
	end_nest();
}

static void make_dump(uint32_t number, uint32_t base)
{
	begin_message(COMMAND(RES_SRQ_GET));
	begin_nest(ATTR(RES_SRQ));
	for (uint32_t i = 2; i--;) {
		begin_nest(ATTR(RES_SRQ_ENTRY));
		put_srq(number - i, base + 100 * i, 30, 30);
		end_nest();
	}
	end_nest();
}

static void make_single(uint32_t first, uint32_t last)
{
	found = (struct kernel_srq){ DEVICE, SRQ, true };
	begin_message(COMMAND(RES_SRQ_GET));
	put_srq(SRQ, 0, first, last);
}

static int list(void)
{
	static const uint32_t expected[] = { 17, 20, 21, 22, 30 };
	const int free_fd = dup(kernel_fd);
	uint32_t *numbers = NULL;
	int ret;

	close(free_fd);
	ret = dca__list_srq_qps(&srq, MEMBER, &found, &numbers);
	ck_assert_int_eq(fcntl(free_fd, F_GETFD), -1);
	if (ret >= 0) {
		ck_assert_int_eq(ret, 5);
		ck_assert_mem_eq(numbers, expected, sizeof(expected));
		ck_assert(found.is_found && found.device == DEVICE &&
			  found.number == SRQ);
	} else {
		ck_assert_ptr_null(numbers);
	}
	free(numbers);
	ck_assert(!close(kernel_fd) && !close(library_fd));
	connect_sockets();
	return ret;
}

START_TEST(an_srq_is_found_by_a_member_and_then_by_its_number)
{
	send_devices(0);
	make_dump(SRQ - 2, 1000);
	send_message();
	make_dump(SRQ, 0);
	send_message();
	ck_assert_int_eq(list(), 5);
	make_single(30, 30);
	send_message();
	ck_assert_int_eq(list(), 5);
}
END_TEST

START_TEST(a_long_list_is_dumped_and_a_longer_one_is_refused)
{
	found = (struct kernel_srq){ DEVICE, SRQ, true };
	send_status(NLMSG_ERROR, -EMSGSIZE);
	make_dump(SRQ, 0);
	send_message();
	ck_assert_int_eq(list(), 5);

	send_status(NLMSG_ERROR, -EMSGSIZE);
	begin_message(COMMAND(RES_SRQ_GET));
	put(ATTR(RES_SRQ), "", 0);
	send_message();
	ck_assert_int_eq(list(), -EMSGSIZE);

	send_status(NLMSG_ERROR, -EMSGSIZE);
	make_dump(SRQ, 0);
	send_part(sizeof(reply), (uint32_t)size);
	ck_assert_int_eq(list(), -EMSGSIZE);
}
END_TEST

/* Each is cut at every byte, with its header as it was and then made to agree. */
START_TEST(no_truncated_reply_gives_a_list)
{
	const bool is_dump = _i & 1, header_agrees = _i & 2;
	size_t sent = 0;

	do {
		if (is_dump) {
			send_devices(0);
			make_dump(SRQ, 0);
		} else {
			make_single(30, 30);
		}
		send_part(sent, (uint32_t)(header_agrees ? sent : size));
		ck_assert_int_eq(list(), sent < size ? -EBADMSG : 5);
	} while (sent++ < size);
}
END_TEST

/* The last run is a range, whose end would otherwise be dropped with no sign. */
START_TEST(no_truncated_table_gives_a_list)
{
	for (uint16_t cut = 1; cut < 20; cut++) {
		struct nlattr table;

		make_single(30, 32);
		memcpy(&table, reply + starts[0], sizeof(table));
		table.nla_len -= cut;
		memcpy(reply + starts[0], &table, sizeof(table));
		send_message();
		ck_assert_int_eq(list(), -EBADMSG);
	}
}
END_TEST

START_TEST(runs_must_ascend_and_be_of_qp_numbers)
{
	static const uint32_t runs[][2] = { { 22, 22 },
					    { 31, 30 },
					    { 30, UINT32_MAX } };

	make_single(runs[_i][0], runs[_i][1]);
	send_message();
	ck_assert_int_eq(list(), -EBADMSG);
}
END_TEST

START_TEST(a_kernel_that_cannot_tell_gives_an_error)
{
	/* Before Linux 5.13. */
	send_devices(0);
	send_status(NLMSG_ERROR, -EINVAL);
	ck_assert_int_eq(list(), -EINVAL);

	/* Another device has taken the name. */
	send_devices(1);
	ck_assert_int_eq(list(), -ENODEV);

	send_devices(0);
	make_dump(SRQ, 1000);
	send_message();
	send_status(NLMSG_DONE, 0);
	ck_assert_int_eq(list(), -ENOENT);

	send_devices(0);
	send_status(NLMSG_DONE, -ENOMEM);
	ck_assert_int_eq(list(), -ENOMEM);

	ck_assert_int_eq(list(), -EAGAIN);
	ck_assert(!found.is_found);
}
END_TEST

START_TEST(a_device_that_is_not_the_kernels_is_not_asked_about)
{
	close(context.cmd_fd);
	context.cmd_fd = _i ? dup(kernel_fd) : -1;
	ck_assert_int_eq(list(), -EOPNOTSUPP);
}
END_TEST

START_TEST(each_allocation_may_fail)
{
	uint32_t *numbers = NULL;
	int ret;

	make_single(30, 30);
	send_message();
	failing_allocation = (unsigned int)_i;
	ret = dca__list_srq_qps(&srq, MEMBER, &found, &numbers);
	ck_assert(ret == -ENOMEM && !numbers);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("an SRQ's QPs");
	TCase *tests = tcase_create("netlink");

	tcase_set_timeout(tests, 100);
	tcase_add_checked_fixture(tests, setup, teardown);
	tcase_add_test(tests,
		       an_srq_is_found_by_a_member_and_then_by_its_number);
	tcase_add_test(tests,
		       a_long_list_is_dumped_and_a_longer_one_is_refused);
	tcase_add_loop_test(tests, no_truncated_reply_gives_a_list, 0, 4);
	tcase_add_test(tests, no_truncated_table_gives_a_list);
	tcase_add_loop_test(tests, runs_must_ascend_and_be_of_qp_numbers, 0, 3);
	tcase_add_test(tests, a_kernel_that_cannot_tell_gives_an_error);
	tcase_add_loop_test(tests,
			    a_device_that_is_not_the_kernels_is_not_asked_about,
			    0, 2);
	tcase_add_loop_test(tests, each_allocation_may_fail, 1, 3);
	suite_add_tcase(suite, tests);
	return suite;
}
