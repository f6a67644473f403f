/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the files of the module share. README.md says what the device does.
 *
 * device_mutex guards all that a doorbell can reach. A doorbell takes it under
 * the mmap lock, so nothing may pin or copy user memory while holding it.
 */
#ifndef HNS_STANDIN_MODULE_H
#define HNS_STANDIN_MODULE_H

#include <linux/uio.h>
#include <linux/version.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

#include "../standin/standin.h"

/* The guest's kernel may be 6.1 or 6.12. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0)
#define vm_flags_set(vma, flags) ((vma)->vm_flags |= (flags))
#endif
#define CREATE_CQ_TAKES_BUNDLE (LINUX_VERSION_CODE >= KERNEL_VERSION(6, 11, 0))

#define MAX_QUEUES (1U << 20) /* Of each kind. */
#define MAX_CQES (1U << 20)
#define FIRST_QP_NUM 8U
#define MAX_MESSAGE_SIZE (1U << 31)

/* The kernel whose driver the module imitates. Only the first lacks DCA. */
enum generation {
	LINUX_6_1,
	SERIES_2021,
	OPENEULER_5_10,
	OPENEULER_6_6,
};

/* The module's parameters. README.md describes each. */
struct controls {
	enum generation generation; /* Changes only while there is no device. */
	bool resetting;
	bool paused;
	bool firmware_dca;
	uint firmware_failures;
	uint general_errors;
	uint method_delay_ms;
	uint cqe_size;
	uint dscp_priority;
	uint faults;
	uint dca_wqes;
	uint plain_wqes;
	uint aged_buffers;
};

/* User memory, pinned and mapped in one piece. All zeros is none. */
struct pinned {
	struct ib_umem *umem;
	u8 *bytes;
};

/* A word of user memory that stands for a doorbell. All zeros is none. */
struct record {
	struct record_page *page;
	const __le32 *word;
};

struct context {
	struct ib_ucontext ibucontext;
	struct list_head link; /* Among all contexts. */
	struct delayed_work ageing;
	struct standin standin;
	/* Guards record_pages; held while pinning. */
	struct mutex records_mutex;
	struct list_head record_pages;
	void *status;
	u32 *reset_page;
	u32 status_size;
	bool has_dca;
	bool has_exsge;
	bool closing; /* Its objects go in any order, so nothing is a fault. */
};

struct pd {
	struct ib_pd ibpd;
};

struct ah {
	struct ib_ah ibah;
	union ib_gid source;
	union ib_gid destination;
	bool is_local;
};

enum arming {
	UNARMED,
	ARMED,
	ARMED_FOR_SOLICITED,
};

/* A user's CQ has a ring. The kernel's has only what gsi.c keeps. */
struct cq {
	struct ib_cq ibcq;
	struct pinned ring;
	struct record record;
	u32 number;
	u32 depth;
	u32 cqe_size;
	u32 produced;
	u32 consumed; /* As the doorbell told, if there is no record. */
	enum arming arming;
	bool has_fired;
	bool overrun;
};

struct srq {
	struct ib_srq ibsrq;
	struct pinned wqes;
	struct pinned indices;
	struct record record;
	u32 number;
	u32 depth;
	u32 sges;
	u32 head; /* As the doorbell told, if there is no record. */
	u32 taken;
	u32 limit; /* 0 while it is not armed. */
};

struct qp {
	struct ib_qp ibqp;
	struct context *context;
	struct standin_qp standin;
	struct standin_caps caps;
	struct pinned buffer; /* None for a DCA QP. */
	struct record sq_record;
	struct record rq_record;
	struct ib_qp_attr attr; /* What modify has set. */
	struct list_head stalled; /* Linked while the timer is to run it. */
	u32 rq_head; /* As the doorbell told, if there is no record. */
	u32 rq_taken;
	u32 tries; /* Of the WQE that is next. */
	u8 service_level;
	bool signal_all;
	bool peer_is_local;
};

/* The fields of a CQE, but for the QP's number. */
struct completion_fields {
	enum standin_cqe_status status;
	u32 opcode;
	u32 wqe_index;
	u32 immediate;
	u32 length;
	bool is_receive;
	bool solicited;
};

/* A receive WQE that has been taken off its queue. */
struct receive {
	struct ib_pd *pd;
	u32 wqe_index;
	u32 sge_count;
	struct standin_sge sges[STANDIN_MAX_SGES];
};

#define to_context(pointer) container_of(pointer, struct context, ibucontext)
#define to_cq(pointer) container_of(pointer, struct cq, ibcq)
#define to_srq(pointer) container_of(pointer, struct srq, ibsrq)
#define to_qp(pointer) container_of(pointer, struct qp, ibqp)
#define context_of(udata) \
	rdma_udata_to_drv_context(udata, struct context, ibucontext)

/* controls.c */
extern struct controls controls;
void count_fault(const char *what);

/* device.c. Plugging and unplugging must not overlap. */
extern struct mutex device_mutex;
int device_plug(struct device *parent);
void device_unplug(void);
bool device_has_gid(struct ib_device *ibdev, const union ib_gid *gid);
/* Give @object a free number, never 0, or take that back. Both lock. */
int device_publish(struct xarray *table, void *object, u32 *number);
void device_withdraw(struct xarray *table, u32 number);
/* Each copies the shorter of the two lengths, as the real driver does. */
int read_request(struct ib_udata *udata, void *request, size_t size);
int write_reply(struct ib_udata *udata, void *reply, size_t size);

/* context.c */
extern const struct ib_device_ops context_ops;
void contexts_begin_reset(void);

/* doorbell.c. Mappings made before a disconnect ring nothing after it. */
int doorbell_map(struct vm_area_struct *vma);
void doorbells_disconnect(void);

/* memory.c */
extern const struct ib_device_ops memory_ops;
int pin(struct ib_device *ibdev, u64 address, size_t size, int access,
	struct pinned *pinned);
void unpin(struct pinned *pinned);
/* Address 0 leaves it none. */
int record_pin(struct context *context, u64 address, struct record *record);
void record_unpin(struct context *context, struct record *record);
u32 record_read(const struct record *record, u32 if_none);
/* The bytes that an SGE names, or NULL if its key does not allow that. */
void *memory_reach(struct ib_pd *pd, const struct standin_sge *sge, int access);
bool memory_invalidate(struct ib_pd *pd, u32 key);

/* cq.c */
extern const struct ib_device_ops cq_ops;
extern struct xarray cqs;
void cq_complete(struct qp *qp, const struct completion_fields *fields);
void cq_arm(struct cq *cq, u32 consumed, bool solicited_only, u32 sequence);

/* receive.c */
extern const struct ib_device_ops srq_ops;
extern struct xarray srqs;
/* False if none is posted. */
bool receive_take(struct qp *qp, struct receive *receive);
void receive_flush(struct qp *qp);

/* qp.c */
extern const struct ib_device_ops qp_ops;
extern struct xarray qps;
/* Report a fatal event, and move the QP to ERR as the kernel then does. */
void qp_fail(struct qp *qp, enum ib_event_type type);

/* transport.c */
void transport_run(struct qp *qp);
void transport_flush(struct qp *qp);
void transport_stop(void);

/* gsi.c */
extern const struct ib_device_ops gsi_ops;
int gsi_create_qp(struct ib_qp *ibqp);
void gsi_destroy_qp(void);

/* methods.c */
extern const struct uapi_definition standin_methods_2021[];
extern const struct uapi_definition standin_methods_later[];

#endif
