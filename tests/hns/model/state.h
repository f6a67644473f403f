/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of the model share. All of it is under hns_model::mutex. */
#ifndef HNS_MODEL_STATE_H
#define HNS_MODEL_STATE_H

#include <pthread.h>

#include "../standin/standin.h"
#include "model.h"

#define MODEL_EXCLUSIVE (-1)

/* What a handle names. */
struct model_object {
	uint32_t handle;
	int users; /* Readers, or MODEL_EXCLUSIVE. */
	bool is_qp;
	struct standin_qp qp;
	struct standin_link running;
	uint32_t digest;
	enum standin_cqe_status next_status; /* For the QP's next good WQE. */
	struct standin_mem *mem; /* NULL while nothing is pinned. */
};

struct model_failure {
	int error;
	uint32_t times;
};

struct hns_model {
	struct hns_model *next;
	struct hns_model_attr attr;
	int fd;
	void *status;
	uint32_t status_size;
	pthread_mutex_t clock_mutex; /* One ageing pass at a time. */
	pthread_mutex_t mutex;
	struct standin standin;
	struct standin_link running; /* QPs with WQEs to execute or flush. */
	struct model_object **objects;
	uint32_t object_room;
	uint32_t lowest_free_handle;
	uint32_t next_qp_num;
	uint64_t now_ns;
	uint64_t timer_ns; /* 0 while it is not running. */
	struct hns_model_stats stats;
	struct model_failure failures[STANDIN_METHODS];
	hns_model_hook *hook;
	void *hook_context;
	bool scattered;
	bool removed;
	bool closed;
};

/* Takes the mutex itself. */
struct hns_model *model_lock_by_fd(int fd);
struct model_object *model_new_object(struct hns_model *model);
int model_find_object(struct hns_model *model, uint64_t handle, bool is_qp,
		      struct model_object **object);
/* Releases what the object holds, too. */
void model_free_object(struct hns_model *model, struct model_object *object);
/* Lets go of the mutex while the hook runs. */
void model_run_hook(struct hns_model *model, enum hns_model_point point,
		    struct wire_call *call);

/* hardware.c. Schedule follows anything that gives a QP work. */
void model_schedule(struct hns_model *model, struct model_object *object);
int model_next_cqe(struct hns_model *model, struct standin_cqe *cqe);

#endif
