/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An RC driver for hns devices, whose QPs keep their rings in a DCA pool. Its
 * objects are libibverbs' public structs, and each call does what the ibv_ call
 * of that name does, but gives 0 or a negative errno. Posting, polling and
 * arming go through ibv_context::ops. All calls are thread-safe.
 */
#ifndef DCA_RC_DRIVER_H
#define DCA_RC_DRIVER_H

#include <stdbool.h>

#include <infiniband/verbs.h>

#include <libdca/api.h>

struct rc_settings {
	/* As in struct dca_pool_attr, but idle_ns has no default. */
	uint64_t unit_size;
	uint64_t min_size;
	uint64_t max_size;
	uint64_t idle_ns;
	uint64_t wait_ns; /* How long a post may wait for pages. */
};

struct rc_open_attr {
	struct rc_settings settings;
	struct ibv_device *device;
	struct ibv_device_attr limits;
	const char *node; /* The path of the device's uverbs node. */
	/* May run on any thread, with the driver's locks held. */
	void (*log)(void *owner, enum dca_log_level level, const char *message);
	void *owner;
};

/* Counts run from the opening of the context. */
struct rc_summary {
	uint64_t qps;
	/* QPs that kept their pages while idle. None is counted twice. */
	uint64_t qps_static; /* See admission.h. */
	uint64_t qps_with_rq;
	uint64_t qps_without_bits;
	uint64_t qps_left_full;
	uint64_t tails_ended;
	uint64_t posts_delayed;
	uint64_t posts_timed_out;
	uint64_t stranded_bytes;
	uint64_t peak_pinned_bytes;
	uint64_t peak_static_bytes; /* What the rings would pin without DCA. */
};

/*
 * Gives -EOPNOTSUPP if the kernel grants no DCA, and -EPROTO, having logged
 * why, if its replies are of a layout that the driver does not know. The
 * context is part of a struct verbs_context, whose calls the caller may fill in.
 */
int dca__rc_open(const struct rc_open_attr *attr, struct ibv_context **out);
void dca__rc_close(struct ibv_context *ibv);
/* Gives rc_open_attr::owner, or NULL for a context of any other driver. */
void *dca__rc_owner(struct ibv_context *context);
void dca__rc_summarize(struct ibv_context *ibv, struct rc_summary *summary);

int dca__rc_alloc_pd(struct ibv_context *context, struct ibv_pd **out);
int dca__rc_dealloc_pd(struct ibv_pd *pd);
int dca__rc_reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
		   unsigned int access, struct ibv_mr **out);
int dca__rc_dereg_mr(struct ibv_mr *mr);

int dca__rc_create_comp_channel(struct ibv_context *context,
				struct ibv_comp_channel **out);
int dca__rc_create_cq(struct ibv_context *ibv, int entries, void *cq_context,
		      struct ibv_comp_channel *channel, int comp_vector,
		      struct ibv_cq **out);
int dca__rc_destroy_cq(struct ibv_cq *ibv);
int dca__rc_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **out);
int dca__rc_get_async_event(struct ibv_context *context,
			    struct ibv_async_event *event);

int dca__rc_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init,
		       struct ibv_srq **out);
int dca__rc_modify_srq(struct ibv_srq *srq, const struct ibv_srq_attr *attr,
		       int mask);
int dca__rc_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr);
int dca__rc_destroy_srq(struct ibv_srq *ibv);

int dca__rc_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init,
		      struct ibv_qp **out);
int dca__rc_modify_qp(struct ibv_qp *ibv, const struct ibv_qp_attr *attr,
		      int mask);
int dca__rc_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
		     struct ibv_qp_init_attr *init);
int dca__rc_destroy_qp(struct ibv_qp *ibv);

#endif
