/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether RLIMIT_MEMLOCK applies to this process. */
#ifndef DCA_COMMON_PRIVILEGE_H
#define DCA_COMMON_PRIVILEGE_H

#include <linux/capability.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel gives its first user namespace this inode. */
#define INITIAL_USER_NAMESPACE 0xeffffffdU

static inline bool in_user_namespace(void)
{
	struct stat namespace;

	return !stat("/proc/self/ns/user", &namespace) &&
	       namespace.st_ino != INITIAL_USER_NAMESPACE;
}

/* RDMA asks for it in the first user namespace; it is no use in another. */
static inline bool has_ipc_lock(void)
{
	struct __user_cap_header_struct header = {
		.version = _LINUX_CAPABILITY_VERSION_3,
	};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, sets) &&
	       sets[0].effective & 1U << CAP_IPC_LOCK && !in_user_namespace();
}

#endif
