/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A model of an hns context, behind ioctl(). Link with meson's hns_model_dep:
 * calls on a model's fd then reach the model, and all others the kernel.
 *
 * Every function is thread-safe but destroy. Time passes only when told to.
 */
#ifndef HNS_MODEL_H
#define HNS_MODEL_H

#include "wire.h"

struct hns_model;

/* All zeros is a later kernel with DCA and no status area. */
struct hns_model_attr {
	enum dca_hns_numbering numbering;
	uint32_t status_qps; /* Rounded up to fill whole system pages. */
	bool no_dca; /* The driver lacks the methods. */
	bool other_driver; /* The device is no hns device. */
};

struct hns_model_stats {
	uint64_t ioctls; /* Malformed and refused ones too. */
	uint64_t calls[STANDIN_METHODS]; /* Likewise. */
	uint64_t mems;
	uint64_t pinned_bytes;
	uint64_t free_bytes;
	/*
	 * Wrongs that a real kernel lets pass: DEREG of a mem in use or already
	 * unmapped, DETACH of a QP that cannot detach, clearing the kernel's
	 * lock bit, a bad WQE or doorbell, an ioctl after the close.
	 */
	uint64_t faults;
	const char *last_fault;
};

/* A send's completion. */
struct standin_cqe {
	uint32_t qp_num;
	uint32_t wqe_index;
	uint32_t status;
	uint32_t digest; /* Of every payload byte since the QP's last RESET. */
};

#define STANDIN_EMPTY_DIGEST 2166136261U

/* FNV-1a. */
static inline uint32_t standin_digest(uint32_t digest, const uint8_t *bytes,
				      size_t count)
{
	while (count--)
		digest = (digest ^ *bytes++) * 16777619U;
	return digest;
}

enum hns_model_point {
	/* The handle is held. Setting call->result refuses the call. */
	HNS_MODEL_BEFORE,
	/* It took effect. The user gets call->result and call->out as left. */
	HNS_MODEL_AFTER,
	/* A QP was found idle under its lock bit, and is freed next. No call. */
	HNS_MODEL_AGEING,
};

/* Runs with no lock held, so it may block and may use the model or libdca. */
typedef void hns_model_hook(void *context, enum hns_model_point point,
			    struct wire_call *call);

struct hns_model_qp {
	uint64_t cap_flags;
	uint32_t handle;
	uint32_t qp_num;
};

/* @attr may be NULL. Returns NULL if memory or an fd is refused. */
struct hns_model *hns_model_create(const struct hns_model_attr *attr);
void hns_model_destroy(struct hns_model *model);
int hns_model_fd(const struct hns_model *model);
/* What to give dca_hns_backend_create_fd(). */
struct dca_hns_attr hns_model_backend_attr(const struct hns_model *model);

/* The regions of a QP with these rings. */
static inline struct standin_qp_request
hns_model_shape(const struct dca_qp_attr *attr)
{
	const struct dca_ring_attr rings[] = { attr->send, attr->sge,
					       attr->recv };
	const uint32_t spare = STANDIN_PAGE_SIZE - 1;
	struct standin_qp_request shape = { 0 };

	for (int i = 0; i < 3; i++)
		shape.region_size[i] =
			(rings[i].depth * rings[i].slot_size + spare) & ~spare;
	return shape;
}

int hns_model_create_qp(struct hns_model *model,
			const struct standin_qp_request *shape,
			struct hns_model_qp *qp);
/*
 * Steps RESET, INIT, RTR, RTS; or to RESET or ERR. @dcan may be NULL. Gives
 * -EBUSY during an ATTACH or DETACH of that QP.
 */
int hns_model_modify_qp(struct hns_model *model, uint32_t handle,
			enum standin_state state, uint32_t *dcan);
/* The kernel moves the QP to ERR by itself, as after a fatal event. */
int hns_model_fail_qp(struct hns_model *model, uint32_t handle);
int hns_model_destroy_qp(struct hns_model *model, uint32_t handle);
/*
 * Make the device execute WQEs up to @head. A QP ages only if the device has
 * got as far as its DETACH says, so ring and poll, or else use skip.
 */
int hns_model_doorbell(struct hns_model *model, uint32_t handle, uint32_t head);
int hns_model_poll(struct hns_model *model, struct standin_cqe *cqe);
/* Have the QP's next WQE complete with this status. */
int hns_model_fail_wqe(struct hns_model *model, uint32_t handle,
		       enum standin_cqe_status status);
/* Count WQEs up to @head as executed, without reading them. */
int hns_model_skip(struct hns_model *model, uint32_t handle, uint32_t head);
/* Free the QP's pages at once, even from a hook that holds its handle. */
int hns_model_drop_buffer(struct hns_model *model, uint32_t handle);
/* A busy QP never looks idle. */
int hns_model_set_busy(struct hns_model *model, uint32_t handle, bool busy);
/* Where the device has that page of the QP's buffer; NULL if nowhere. */
const void *hns_model_page(struct hns_model *model, uint32_t handle,
			   uint32_t index);

/* Move the clock on, running an ageing pass each time that the timer fires. */
void hns_model_advance(struct hns_model *model, uint64_t ns);
/* Run one ageing pass now. */
void hns_model_age(struct hns_model *model);

/* Refuse the next @times calls of a method with a negative errno. */
void hns_model_fail(struct hns_model *model, enum standin_method method,
		    int error, uint32_t times);
/* @hook may be NULL. */
void hns_model_set_hook(struct hns_model *model, hns_model_hook *hook,
			void *context);
/* Whether no two pages of the mems registered from now on are adjacent. */
void hns_model_scatter(struct hns_model *model, bool scattered);
/* Unpin all and zero the status area. Every method but DEREG gives EIO. */
void hns_model_remove_device(struct hns_model *model);
/* As that, but touching the status area crashes and any ioctl is a fault. */
void hns_model_close(struct hns_model *model);
struct hns_model_stats hns_model_stats(struct hns_model *model);

#endif
