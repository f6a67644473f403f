// SPDX-License-Identifier: BSD-2-Clause
/* The life of a QP whose pages the device places. */
#include <inttypes.h>

#include "device_placer.h"

void dca__placed_await_ops(struct dca_qp *qp)
{
	if (!qp_placed(qp))
		return;
	dca__job_await(qp_set(qp)->device, &qp_placed(qp)->busy);
	dca__qp_to_slow_path(qp);
}

void dca__placed_op_begin(struct dca_qp *qp)
{
	qp_placed(qp)->busy = true;
	dca__op_begin(qp_set(qp)->device);
}

void dca__placed_op_end(struct dca_qp *qp)
{
	dca__op_end(qp_set(qp)->device);
	qp_placed(qp)->busy = false;
	dca__qp_to_slow_path(qp);
}

bool dca__placed_can_detach(const struct dca_qp *qp)
{
	/* The device does not look at receives before it frees a buffer. */
	return qp_placed(qp)->may_detach &&
	       !qp_layout(qp)->rings[DCA_RING_RECV].depth;
}

static void forget_buffer(struct dca_qp *qp)
{
	dca__qp_drop_buffer(qp);
	list_remove(&qp_placed(qp)->node);
	qp_set(qp)->device_placer.stopped_a_qp = true;
}

bool dca__placed_dropped(struct dca_qp *qp)
{
	struct placed *placed = qp_placed(qp);

	if (qp->buffer && buffer_was_dropped(qp->buffer)) {
		device_log(qp_set(qp)->device, DCA_LOG_WARNING,
			   "the device dropped the buffer of QP %" PRIu64,
			   *qp_number(qp));
		forget_buffer(qp);
		placed->dropped = true;
	}
	return placed && placed->dropped;
}

void dca__placer_audit(struct qp_set *set, const struct dca_qp *except)
{
	table_for_each(index, &set->store.buffers) {
		struct buffer *buffer = store_buffer(&set->store, index);
		struct dca_qp *qp = buffer->owner;

		if (qp && qp != except && buffer_was_dropped(buffer)) {
			dca__qp_to_slow_path(qp);
			dca__placed_dropped(qp);
		}
	}
}

static void count_stranded(struct dca_qp *qp)
{
	struct device *device = qp_set(qp)->device;
	const uint64_t bytes = bytes_in(qp_layout(qp)->pages);

	device->stats.stranded_bytes += bytes;
	device->stats.stranded_qps++;
	device_log(device, DCA_LOG_WARNING,
		   "the device lost the %" PRIu64 " bytes of QP %" PRIu64
		   " as that failed; %" PRIu64
		   " bytes now stay pinned and unusable",
		   bytes, *qp_number(qp), device->stats.stranded_bytes);
}

void dca__placed_stop(struct dca_qp *qp)
{
	struct device *device = qp_set(qp)->device;
	const struct dca_backend *backend = device->backend;
	bool stranded;

	forget_buffer(qp);
	if (dca__device_check(device))
		return;
	dca__placed_op_begin(qp);
	stranded =
		backend->ops.is_stranded &&
		backend->ops.is_stranded(backend->priv, qp_placed(qp)->state);
	backend->ops.stop(backend->priv, qp_placed(qp)->state);
	dca__placed_op_end(qp);
	if (stranded)
		count_stranded(qp);
}

/* The device starts again at position 0, on an even lap. */
void dca__placed_restart(struct dca_qp *qp)
{
	for (enum dca_ring ring = 0; ring < RINGS; ring++) {
		uint32_t depth = qp_layout(qp)->rings[ring].depth;
		struct cursor *cursor = qp_cursor(qp, ring);
		uint32_t seq = cursor->head + (-cursor->head & (2 * depth - 1));

		WRITE_ONCE(cursor->head, seq);
		WRITE_ONCE(cursor->tail, seq);
		cursor->position = 0;
	}
	qp_placed(qp)->dropped = false;
}
