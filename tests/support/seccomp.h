/* SPDX-License-Identifier: BSD-2-Clause */
/* Filters on system calls, for this thread and those that it starts. */
#ifndef TESTS_SECCOMP_H
#define TESTS_SECCOMP_H

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* The actions are SECCOMP_RET_ values. Gives false where there is no seccomp. */
static inline bool filter_calls(uint32_t call, uint32_t action,
				uint32_t action_for_others)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, action_for_others),
	};
	struct sock_fprog program = { sizeof(code) / sizeof(*code), code };

	return !prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) &&
	       !prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program);
}

/* As a container's default profile does. */
static inline bool refuse_call(uint32_t call)
{
	return filter_calls(call, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
}

#endif
