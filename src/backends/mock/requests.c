// SPDX-License-Identifier: BSD-2-Clause
/* The mock's QPs, and the requests that are posted on them. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"

static int create_core_qp(struct dca_pool *pool, const struct dca_qp_attr *attr,
			  struct dca_mock_qp *mock_qp)
{
	struct dca_qp_attr settings;
	int ret;

	if (!mock_places_pages(mock_qp->device))
		return dca_qp_create(pool, attr, &mock_qp->qp);

	ret = dca_struct_read(attr, sizeof(settings), &settings);
	if (ret)
		return ret;
	mock_qp->rings[DCA_RING_SEND] = settings.send;
	mock_qp->rings[DCA_RING_SGE] = settings.sge;
	mock_qp->rings[DCA_RING_RECV] = settings.recv;
	ret = dca_placed_qp_create(pool, attr, &mock_qp,
				   sizeof(struct dca_mock_qp *), &mock_qp->qp);
	/* Attach and ageing share a lock here, so they cannot race. */
	return ret ? ret : dca_placed_qp_allow_detach(mock_qp->qp, 1);
}

int dca_mock_qp_create(struct dca_pool *pool, const struct dca_qp_attr *attr,
		       struct dca_mock_qp **mock_qp, struct dca_qp **qp)
{
	struct mock_device *device = dca__mock_device(dca_pool_backend(pool));
	struct dca_mock_qp *created;
	int ret;

	if (!device || !mock_qp || !qp)
		return -EINVAL;

	created = calloc(1, sizeof(*created));
	if (!created)
		return -ENOMEM;
	created->device = device;
	list_init(&created->requests);
	list_init(&created->ageing_link);
	ret = create_core_qp(pool, attr, created);
	if (ret) {
		free(created);
		return ret;
	}
	*mock_qp = created;
	*qp = created->qp;
	return 0;
}

int dca_mock_qp_destroy(struct dca_mock_qp *mock_qp)
{
	if (!mock_qp)
		return -EINVAL;

	dca_qp_quiesce(mock_qp->qp);
	dca_mock_qp_flush(mock_qp);
	dca_qp_destroy(mock_qp->qp);
	free(mock_qp);
	return 0;
}

static void enqueue(struct mock_device *device, struct mock_request *request)
{
	/* Every delay is the same, so the queue stays in order of due time. */
	request->posted_ns = device->now_ns;
	list_add_tail(&device->queue, &request->device_link);
}

int dca_mock_qp_flush(struct dca_mock_qp *mock_qp)
{
	struct mock_request *request;
	struct mock_device *device;

	if (!mock_qp)
		return -EINVAL;

	device = mock_qp->device;
	pthread_mutex_lock(&device->lock);
	while (mock_qp->readers)
		pthread_cond_wait(&device->reader_left, &device->lock);
	list_for_each(node, &mock_qp->requests) {
		request = container_of(node, struct mock_request, qp_link);
		if (!mock_qp->stalled)
			list_remove(&request->device_link);
		request->qp = NULL;
		request->completion.status = -ECANCELED;
		list_add_tail(&device->flushed, &request->device_link);
	}
	list_init(&mock_qp->requests);
	dca__mock_drop_buffer(mock_qp);
	device->timer_start_ns = device->now_ns;
	return mock_leave(device, 0);
}

int dca_mock_qp_stall(struct dca_mock_qp *mock_qp, bool stalled)
{
	struct mock_request *request;
	struct mock_device *device;

	if (!mock_qp)
		return -EINVAL;

	device = mock_qp->device;
	pthread_mutex_lock(&device->lock);
	if (mock_qp->stalled == stalled)
		return mock_leave(device, 0);
	mock_qp->stalled = stalled;
	list_for_each(node, &mock_qp->requests) {
		request = container_of(node, struct mock_request, qp_link);
		if (stalled)
			list_remove(&request->device_link);
		else
			enqueue(device, request);
	}
	return mock_leave(device, 0);
}

/* Drops the lock, since any call into the core may run the pool's hooks. */
static int find_claimed(struct dca_mock_qp *qp, enum dca_ring ring,
			uint32_t seq, struct dca_slot *slot, uint32_t *room)
{
	struct mock_device *device = qp->device;
	int ret;

	qp->readers++;
	pthread_mutex_unlock(&device->lock);
	ret = dca_qp_find_slot(qp->qp, ring, seq, slot, room);
	pthread_mutex_lock(&device->lock);
	if (!--qp->readers)
		pthread_cond_broadcast(&device->reader_left);
	return ret;
}

static int check_access(struct dca_mock_qp *qp, enum dca_ring ring,
			const struct dca_slot *slot, uint32_t length)
{
	struct mock_device *device = qp->device;
	const struct mock_mem *mem;
	struct dca_slot claimed;
	uint32_t room;

	if (find_claimed(qp, ring, slot->seq, &claimed, &room))
		return dca__mock_fault(device, "slot is not claimed");
	if (slot->addr != claimed.addr)
		return dca__mock_fault(device, "address is not the slot's");
	if (length > room)
		return dca__mock_fault(device, "length runs past the slot");
	if (mock_places_pages(device) &&
	    slot->addr != dca__mock_placed_slot(qp, ring, slot->seq))
		return dca__mock_fault(device, "slot is not in the QP's pages");

	mem = dca__mock_find_mem(device, slot->addr);
	if (!mem ||
	    length > mem->length - (size_t)((char *)slot->addr - mem->addr))
		return dca__mock_fault(device, "slot is not inside one mem");
	/* Pages that were placed before reg_mem returned have no lkey. */
	if (slot->lkey != mem->lkey &&
	    (slot->lkey || !mock_places_pages(device)))
		return dca__mock_fault(device, "lkey is not the mem's");
	return 0;
}

static int add_request(struct dca_mock_qp *qp, enum dca_ring ring,
		       const struct dca_slot *slot, uint32_t length,
		       uint64_t wr_id, bool signaled)
{
	int ret = slot ? check_access(qp, ring, slot, length) : 0;
	struct mock_request *request;

	if (ret)
		return ret;
	request = calloc(1, sizeof(*request) + length);
	if (!request)
		return -ENOMEM;

	request->qp = qp;
	request->signaled = signaled;
	request->completion = (struct dca_mock_completion){
		.wr_id = wr_id,
		.user_data = dca_qp_user_data(qp->qp),
		.ring = ring,
		.seq = slot ? slot->seq : dca_qp_last_seq(qp->qp, ring),
		.length = length,
	};
	if (slot) {
		request->slot = *slot;
		memcpy(request->data, slot->addr, length);
	}
	list_add_tail(&qp->requests, &request->qp_link);
	if (!qp->stalled)
		enqueue(qp->device, request);
	qp->device->stats.outstanding++;
	return 0;
}

int dca_mock_qp_post(struct dca_mock_qp *mock_qp, enum dca_ring ring,
		     const struct dca_slot *slot, uint32_t length,
		     uint64_t wr_id, uint32_t flags)
{
	int ret;

	if (!mock_qp || (unsigned int)ring >= MOCK_RINGS ||
	    (flags & ~DCA_MOCK_POST_SIGNALED) || (length && !slot))
		return -EINVAL;

	ret = dca__mock_enter(mock_qp->device, DCA_MOCK_OP_POST);
	if (!ret)
		ret = add_request(mock_qp, ring, slot, length, wr_id,
				  flags & DCA_MOCK_POST_SIGNALED);
	return mock_leave(mock_qp->device, ret);
}

static int read_slot(struct mock_device *device,
		     const struct mock_request *request)
{
	uint32_t length = request->completion.length;
	int ret;

	if (!request->slot.addr)
		return 0;
	ret = check_access(request->qp, request->completion.ring,
			   &request->slot, length);
	if (ret)
		return ret;
	if (memcmp(request->slot.addr, request->data, length) != 0)
		return dca__mock_fault(device, "slot changed after its post");
	device->stats.delivered_bytes += length;
	return 0;
}

/* Returns the next request that is finished, for the caller to free. */
static struct mock_request *finish_next(struct mock_device *device)
{
	struct mock_request *request;

	if (!list_empty(&device->flushed)) {
		request = list_first(&device->flushed, struct mock_request,
				     device_link);
		list_remove(&request->device_link);
	} else {
		if (list_empty(&device->queue))
			return NULL;
		request = list_first(&device->queue, struct mock_request,
				     device_link);
		if (device->now_ns - request->posted_ns < device->attr.delay_ns)
			return NULL;
		list_remove(&request->device_link);
		list_remove(&request->qp_link);
		request->completion.status = read_slot(device, request);
	}
	device->stats.outstanding--;
	return request;
}

int dca_mock_poll(struct dca_backend *backend, uint32_t max,
		  struct dca_mock_completion *completions)
{
	struct mock_device *device = dca__mock_device(backend);
	uint32_t count = 0;

	if (!device || !completions || max > INT_MAX)
		return -EINVAL;

	while (count < max) {
		struct mock_request *request;

		pthread_mutex_lock(&device->lock);
		request = finish_next(device);
		pthread_mutex_unlock(&device->lock);
		if (!request)
			break;

		if (!request->completion.status && device->attr.receive)
			device->attr.receive(device->attr.context,
					     &request->completion,
					     request->data);
		if (request->completion.status || request->signaled)
			completions[count++] = request->completion;
		free(request);
	}
	return (int)count;
}
