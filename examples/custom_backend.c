// SPDX-License-Identifier: BSD-2-Clause
/*
 * A backend of your own needs two ops. This one pins with mlock(); a real one
 * would hand the range to its device and get an lkey back.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <libdca/dca.h>

#include "must.h"

/* Ops may run at once, but the pool below is single-threaded. */
struct locker {
	size_t locked_bytes;
	uint32_t last_lkey;
};

static int locker_reg_mem(void *priv, struct dca_mem *mem)
{
	struct locker *locker = priv;

	if (mlock(mem->addr, mem->length)) {
		int error = errno;

		dca_mem_log(mem, DCA_LOG_WARNING, "cannot lock %zu bytes",
			    mem->length);
		return -error;
	}
	locker->locked_bytes += mem->length;
	mem->lkey = ++locker->last_lkey;
	return 0;
}

static int locker_dereg_mem(void *priv, const struct dca_mem *mem)
{
	struct locker *locker = priv;

	if (munlock(mem->addr, mem->length))
		return -errno;
	locker->locked_bytes -= mem->length;
	return 0;
}

static const struct dca_backend_ops locker_ops = {
	.struct_size = sizeof(locker_ops),
	.name = "mlock",
	.reg_mem = locker_reg_mem,
	.dereg_mem = locker_dereg_mem,
	.unit_size = 16384,
};

static void print_log(void *context, enum dca_log_level level,
		      const char *message)
{
	(void)level;
	(void)fprintf(context, "  log: %s\n", message);
}

int main(void)
{
	const struct dca_pool_attr pool_attr = {
		.struct_size = sizeof(pool_attr),
		.flags = DCA_POOL_SINGLE_THREADED,
		.log = print_log,
		.context = stdout,
	};
	const struct dca_qp_attr qp_attr = {
		.struct_size = sizeof(qp_attr),
		.send = { .depth = 16, .slot_size = 1024 },
	};
	struct locker locker = { 0 };
	struct dca_backend *backend;
	struct dca_pool *pool;
	struct dca_slot slot;
	struct dca_qp *qp;

	MUST(dca_backend_create(&locker_ops, &locker, &backend));
	MUST(dca_pool_create(backend, &pool_attr, &pool));
	MUST(dca_qp_create(pool, &qp_attr, &qp));
	printf("idle: %zu bytes locked\n", locker.locked_bytes);

	MUST(dca_qp_claim(qp, DCA_RING_SEND, 1, &slot));
	memset(slot.addr, 'x', qp_attr.send.slot_size);
	printf("sending: %zu bytes locked\n", locker.locked_bytes);

	MUST(dca_qp_complete(qp, DCA_RING_SEND, slot.seq));
	MUST(dca_pool_shrink(pool, 0, NULL));
	printf("shrunk: %zu bytes locked\n", locker.locked_bytes);
	if (locker.locked_bytes)
		errx(EXIT_FAILURE, "the pool kept memory");

	MUST(dca_qp_destroy(qp));
	MUST(dca_pool_destroy(pool));
	MUST(dca_backend_destroy(backend));
	return EXIT_SUCCESS;
}
