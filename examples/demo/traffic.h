/* SPDX-License-Identifier: BSD-2-Clause */
/* Connections that send numbered messages and answer each, through libdca. */
#ifndef DEMO_TRAFFIC_H
#define DEMO_TRAFFIC_H

#include <stdbool.h>

#include <libdca/dca.h>

#include "options.h"

struct traffic_totals {
	uint64_t messages, bytes; /* That arrived, and were checked. */
};

/* Connects them all, and returns their pool. */
struct dca_pool *traffic_open(const struct options *options);
/* The next @count connections each send a few messages, all at once. */
void traffic_send(uint32_t count);
/* Polls once. Returns whether any message, answer or completion is still to come. */
bool traffic_poll(void);
struct traffic_totals traffic_close(void);

#endif
