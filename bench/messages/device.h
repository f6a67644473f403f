/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A libibverbs device, "bench0", that delivers a request before its post
 * returns. A message on it takes as long as the software above it does.
 * A program that links it exports its calls, so they replace libibverbs' own.
 */
#ifndef BENCH_MESSAGES_DEVICE_H
#define BENCH_MESSAGES_DEVICE_H

#include <stdbool.h>

#include <infiniband/verbs.h>

#define DEVICE_NAME "bench0"

struct device_settings {
	/* Posts and polls take locks. Change it only while none is running. */
	bool has_threads;
	bool resizes_cqs;
};

extern struct device_settings device_settings;

/* From now on the QP's peer answers nothing. */
void device_stall(struct ibv_qp *verbs);

#endif
