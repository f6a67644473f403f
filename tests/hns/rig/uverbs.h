/* SPDX-License-Identifier: BSD-2-Clause */
/* The uverbs commands of write(). Each returns 0 or a negative errno. */
#ifndef HNS_RIG_UVERBS_H
#define HNS_RIG_UVERBS_H

#include <stddef.h>
#include <stdint.h>

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>

struct part {
	void *bytes;
	size_t size;
};

#define PART(object) ((struct part){ &(object), sizeof(object) })
#define NO_PART ((struct part){ NULL, 0 })

int uverbs_command(int fd, uint32_t number, struct part core_in,
		   struct part driver_in, struct part core_out,
		   struct part driver_out);
/* The extended form, as only that has a reply. */
int uverbs_modify_qp(int fd, struct ib_uverbs_ex_modify_qp in,
		     struct part driver_out);

#endif
