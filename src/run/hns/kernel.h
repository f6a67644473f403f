/* SPDX-License-Identifier: BSD-2-Clause */
/* The uverbs node. Unit tests link a kernel of their own in its place. */
#ifndef DCA_RC_KERNEL_H
#define DCA_RC_KERNEL_H

#include <stddef.h>
#include <stdint.h>

#include <rdma/ib_user_verbs.h>

struct rc_bytes {
	void *data;
	uint16_t size;
};

#define RC_BYTES(object) ((struct rc_bytes){ &(object), sizeof(object) })
#define RC_NO_BYTES ((struct rc_bytes){ NULL, 0 })

/*
 * A command of <rdma/ib_user_verbs.h>, with the hns driver's payloads. Any part
 * may be absent. A kernel may write less than a whole reply, so zero it first.
 */
struct rc_command {
	uint32_t number;
	struct rc_bytes request;
	struct rc_bytes reply;
	struct rc_bytes hns_request;
	struct rc_bytes hns_reply;
};

/* Gives the fd, or a negative errno. */
int dca__rc_open_node(const char *path);
void dca__rc_close_node(int fd);
int dca__rc_execute(int fd, const struct rc_command *command);
int dca__rc_map(int fd, uint64_t offset, size_t size, int protection,
		void **mapping);
/* Takes NULL too. */
void dca__rc_unmap(void *mapping, size_t size);

#endif
