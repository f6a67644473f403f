// SPDX-License-Identifier: BSD-2-Clause
/* The model's handles, clock and controls: the stand-in's host in user space. */
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "state.h"

#define FIRST_QP_NUM 8
#define NS_PER_MS 1000000ULL

static pthread_mutex_t models_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct hns_model *models;

void *standin_host_alloc(size_t count, size_t size)
{
	return calloc(count, size);
}

void standin_host_free(void *memory)
{
	free(memory);
}

void standin_host_restart_timer(struct standin *standin)
{
	struct hns_model *model =
		standin_container(standin, struct hns_model, standin);

	model->timer_ns = model->now_ns + STANDIN_AGEING_MS * NS_PER_MS;
}

void standin_host_fault(struct standin *standin, const char *what)
{
	struct hns_model *model =
		standin_container(standin, struct hns_model, standin);

	model->stats.faults++;
	model->stats.last_fault = what;
}

struct hns_model *model_lock_by_fd(int fd)
{
	struct hns_model *model;

	pthread_mutex_lock(&models_mutex);
	for (model = models; model && model->fd != fd;)
		model = model->next;
	pthread_mutex_unlock(&models_mutex);
	if (model)
		pthread_mutex_lock(&model->mutex);
	return model;
}

static bool grow_objects(struct hns_model *model)
{
	const size_t each = sizeof(struct model_object *);
	const uint32_t room = model->object_room;
	const uint32_t more = room + 16;
	struct model_object **objects;

	objects = realloc(model->objects, (room + more) * each);
	if (!objects)
		return false;
	memset(objects + room, 0, more * each);
	model->objects = objects;
	model->object_room += more;
	return true;
}

/* As in the kernel, the lowest free handle is used again at once. */
struct model_object *model_new_object(struct hns_model *model)
{
	uint32_t handle = model->lowest_free_handle;
	struct model_object *object;

	while (handle < model->object_room && model->objects[handle])
		handle++;
	model->lowest_free_handle = handle;
	if (handle == model->object_room && !grow_objects(model))
		return NULL;
	object = calloc(1, sizeof(*object));
	if (object) {
		object->handle = handle;
		standin_link_init(&object->running);
	}
	model->objects[handle] = object;
	return object;
}

int model_find_object(struct hns_model *model, uint64_t handle, bool is_qp,
		      struct model_object **object)
{
	if (handle > INT64_MAX)
		return -EINVAL;
	if (handle >= model->object_room || !model->objects[handle])
		return -ENOENT;
	if (model->objects[handle]->is_qp != is_qp)
		return -EINVAL;
	*object = model->objects[handle];
	return 0;
}

static void release_object(struct hns_model *model, struct model_object *object)
{
	standin_unlink(&object->running);
	if (object->is_qp && !model->removed)
		standin_destroy_qp(&model->standin, &object->qp);
	if (!object->mem)
		return;
	model->stats.mems--;
	model->stats.pinned_bytes -=
		(uint64_t)object->mem->page_count * STANDIN_PAGE_SIZE;
	standin_dereg(&model->standin, object->mem);
	object->mem = NULL;
}

void model_free_object(struct hns_model *model, struct model_object *object)
{
	release_object(model, object);
	model->objects[object->handle] = NULL;
	if (object->handle < model->lowest_free_handle)
		model->lowest_free_handle = object->handle;
	free(object);
}

void model_run_hook(struct hns_model *model, enum hns_model_point point,
		    struct wire_call *call)
{
	hns_model_hook *hook = model->hook;
	void *context = model->hook_context;

	if (!hook)
		return;
	pthread_mutex_unlock(&model->mutex);
	hook(context, point, call);
	pthread_mutex_lock(&model->mutex);
}

static void free_model(struct hns_model *model)
{
	standin_fini(&model->standin);
	if (model->status)
		munmap(model->status, model->status_size);
	if (model->fd >= 0)
		close(model->fd);
	free(model->objects);
	free(model);
}

static int map_status(struct hns_model *model)
{
	void *status;

	model->status_size = standin_status_size(
		model->attr.status_qps, (uint32_t)sysconf(_SC_PAGESIZE));
	if (!model->status_size)
		return 0;
	status = mmap(NULL, model->status_size, PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (status == MAP_FAILED)
		return -errno;
	model->status = status;
	return 0;
}

struct hns_model *hns_model_create(const struct hns_model_attr *attr)
{
	struct hns_model *model = calloc(1, sizeof(*model));

	if (!model)
		return NULL;
	if (attr)
		model->attr = *attr;
	model->next_qp_num = FIRST_QP_NUM;
	standin_link_init(&model->running);
	pthread_mutex_init(&model->clock_mutex, NULL);
	pthread_mutex_init(&model->mutex, NULL);
	/* Any file will do: it keeps the number from being used otherwise. */
	model->fd = eventfd(0, EFD_CLOEXEC);
	if (model->fd < 0 || map_status(model) ||
	    standin_init(&model->standin, model->status, model->status_size)) {
		free_model(model);
		return NULL;
	}

	pthread_mutex_lock(&models_mutex);
	model->next = models;
	models = model;
	pthread_mutex_unlock(&models_mutex);
	return model;
}

void hns_model_destroy(struct hns_model *model)
{
	struct hns_model **link = &models;

	pthread_mutex_lock(&models_mutex);
	while (*link != model)
		link = &(*link)->next;
	*link = model->next;
	pthread_mutex_unlock(&models_mutex);

	hns_model_remove_device(model);
	for (uint32_t i = 0; i < model->object_room; i++)
		free(model->objects[i]);
	free_model(model);
}

int hns_model_fd(const struct hns_model *model)
{
	return model->fd;
}

struct dca_hns_attr hns_model_backend_attr(const struct hns_model *model)
{
	return (struct dca_hns_attr){
		.struct_size = sizeof(struct dca_hns_attr),
		.flags = DCA_HNS_GRANTED,
		.status = model->status,
		.status_size = model->status_size,
		.status_qps = model->standin.status_qps,
	};
}

/* Called with both mutexes held. */
static void run_ageing_pass(struct hns_model *model)
{
	standin_age_begin(&model->standin);
	while (standin_age_check(&model->standin)) {
		model_run_hook(model, HNS_MODEL_AGEING, NULL);
		standin_age_free(&model->standin);
	}
}

void hns_model_age(struct hns_model *model)
{
	pthread_mutex_lock(&model->clock_mutex);
	pthread_mutex_lock(&model->mutex);
	run_ageing_pass(model);
	pthread_mutex_unlock(&model->mutex);
	pthread_mutex_unlock(&model->clock_mutex);
}

void hns_model_advance(struct hns_model *model, uint64_t ns)
{
	uint64_t end_ns;

	pthread_mutex_lock(&model->clock_mutex);
	pthread_mutex_lock(&model->mutex);
	end_ns = model->now_ns + ns;
	while (model->timer_ns && model->timer_ns <= end_ns) {
		model->now_ns = model->timer_ns;
		model->timer_ns = 0;
		run_ageing_pass(model);
	}
	model->now_ns = end_ns;
	pthread_mutex_unlock(&model->mutex);
	pthread_mutex_unlock(&model->clock_mutex);
}

void hns_model_fail(struct hns_model *model, enum standin_method method,
		    int error, uint32_t times)
{
	pthread_mutex_lock(&model->mutex);
	model->failures[method] = (struct model_failure){ error, times };
	pthread_mutex_unlock(&model->mutex);
}

void hns_model_set_hook(struct hns_model *model, hns_model_hook *hook,
			void *context)
{
	pthread_mutex_lock(&model->mutex);
	model->hook = hook;
	model->hook_context = context;
	pthread_mutex_unlock(&model->mutex);
}

void hns_model_scatter(struct hns_model *model, bool scattered)
{
	pthread_mutex_lock(&model->mutex);
	model->scattered = scattered;
	pthread_mutex_unlock(&model->mutex);
}

static void release_all(struct hns_model *model, bool qps)
{
	for (uint32_t i = 0; i < model->object_room; i++) {
		if (model->objects[i] && model->objects[i]->is_qp == qps)
			release_object(model, model->objects[i]);
	}
}

void hns_model_remove_device(struct hns_model *model)
{
	uint64_t *words = model->status;

	pthread_mutex_lock(&model->mutex);
	if (!model->removed) {
		release_all(model, true);
		release_all(model, false);
		for (size_t i = 0; i < model->status_size / sizeof(*words); i++)
			__atomic_store_n(&words[i], 0, __ATOMIC_SEQ_CST);
		model->removed = true;
	}
	pthread_mutex_unlock(&model->mutex);
}

void hns_model_close(struct hns_model *model)
{
	hns_model_remove_device(model);
	pthread_mutex_lock(&model->mutex);
	model->closed = true;
	if (model->status)
		mprotect(model->status, model->status_size, PROT_NONE);
	pthread_mutex_unlock(&model->mutex);
}

struct hns_model_stats hns_model_stats(struct hns_model *model)
{
	struct hns_model_stats stats;

	pthread_mutex_lock(&model->mutex);
	stats = model->stats;
	stats.free_bytes =
		standin_free_pages(&model->standin) * STANDIN_PAGE_SIZE;
	pthread_mutex_unlock(&model->mutex);
	return stats;
}
