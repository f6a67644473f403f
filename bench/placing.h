/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The least that a device which places pages can be: it gives each QP the next
 * RING_SIZE bytes and a bit to watch, and never takes them back.
 */
#ifndef BENCH_PLACING_H
#define BENCH_PLACING_H

#include <libdca/dca.h>

struct dca_backend *placing_open_backend(void);
struct dca_qp *placing_open_qp(struct dca_pool *pool,
			       const struct dca_qp_attr *attr);

#endif
