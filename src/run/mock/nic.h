/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The mock NIC's one device: its lock, its settings and its counts.
 *
 * That lock guards every object of the device. Each function whose name begins
 * with dca__nic_ needs it held, unless it is an op of a context or says otherwise.
 */
#ifndef DCA_RUN_MOCK_NIC_H
#define DCA_RUN_MOCK_NIC_H

#include <errno.h>

#include <libdca/mock_nic.h>

#include "../../common/list.h"
#include "../../common/util.h"
#include "../base/stand_in.h"

#define NIC_PORT 1
#define NIC_MTU 4096U
#define NIC_MAX_SGE 32U
#define NIC_MAX_INLINE 1024U
#define NIC_MAX_MESSAGE (UINT64_C(1) << 31)
#define NIC_MAX_RD_ATOMIC 128
#define NIC_MAX_QPS (1U << 20)
#define NIC_CALLS (DCA_NIC_NOTIFY_CQ + 1)

/* In an order in which a context's objects can be destroyed. */
enum nic_kind {
	NIC_QP,
	NIC_MW,
	NIC_SRQ,
	NIC_AH,
	NIC_MR,
	NIC_CQ,
	NIC_CHANNEL,
	NIC_PD,
	NIC_KINDS
};

struct failure_plan {
	uint64_t calls_before, count;
	int error;
};

struct nic {
	pthread_mutex_t lock;
	pthread_cond_t event_acked;
	struct ibv_device device;
	/* As given: a limit of 0 means its default. */
	struct dca_nic_attr attr;
	bool has_settings; /* From the environment, or else from a call. */
	bool is_removed;
	struct list contexts;
	uint32_t objects[NIC_KINDS];
	uint32_t last_handle;
	struct failure_plan plans[NIC_CALLS];
	struct dca_nic_stats stats; /* But for the counts of objects. */
};

extern struct nic dca__nic;

static inline void nic_lock(void)
{
	pthread_mutex_lock(&dca__nic.lock);
}

/* Returns @ret. */
static inline int nic_unlock(int ret)
{
	pthread_mutex_unlock(&dca__nic.lock);
	return ret;
}

/* Whether any of @flags is set. */
static inline bool nic_has(uint64_t flags)
{
	return dca__nic.attr.flags & flags;
}

static inline uint32_t or_default(uint32_t value, uint32_t fallback)
{
	return value ? value : fallback;
}

#define nic_max_mr() or_default(dca__nic.attr.max_mr, 1U << 20)
#define nic_max_mw() or_default(dca__nic.attr.max_mw, 1U << 20)
#define nic_max_cqe() or_default(dca__nic.attr.max_cqe, 1U << 22)
#define nic_max_wr() or_default(dca__nic.attr.max_wr, 1U << 15)

/* Counts a call, and gives the error that it is to fail with, or 0. */
int dca__nic_admit(enum dca_nic_call call, const void *object);

/* Takes the lock, whatever the result. */
static inline int nic_enter(enum dca_nic_call call, const void *object)
{
	nic_lock();
	return dca__nic_admit(call, object);
}

/* These drop the lock, and turn a negative errno into what a verb returns. */
int dca__nic_leave(int ret);
int dca__nic_leave_post(int ret);
int dca__nic_leave_minus_one(int ret);
void *dca__nic_leave_with(int ret, void *object);

__attribute__((format(printf, 2, 3))) void
dca__nic_violation(enum dca_nic_violation kind, const char *format, ...);

#endif
