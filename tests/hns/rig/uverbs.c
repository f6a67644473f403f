// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "../model/wire.h"
#include "uverbs.h"

#define MESSAGE_ROOM 256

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
int uverbs_command(int fd, uint32_t number, struct part core_in,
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

/* An extended command counts in words of 8 bytes. */
int uverbs_modify_qp(int fd, struct ib_uverbs_ex_modify_qp in,
		     struct part driver_out)
{
	const size_t core_size = sizeof(struct ib_uverbs_ex_modify_qp_resp);
	uint8_t message[MESSAGE_ROOM], reply[MESSAGE_ROOM] = { 0 };
	struct ib_uverbs_cmd_hdr header = {
		.command = IB_USER_VERBS_CMD_FLAG_EXTENDED |
			   IB_USER_VERBS_EX_CMD_MODIFY_QP,
		.in_words = sizeof(in) / 8,
		.out_words = (uint16_t)(core_size / 8),
	};
	struct ib_uverbs_ex_cmd_hdr extended = {
		.response = (uintptr_t)reply,
		.provider_out_words = (uint16_t)(driver_out.size / 8),
	};
	size_t size = append(message, 0, PART(header));
	int ret;

	size = append(message, append(message, size, PART(extended)), PART(in));
	ret = write_message(fd, message, size);
	memcpy(driver_out.bytes, reply + core_size, driver_out.size);
	return ret;
}
