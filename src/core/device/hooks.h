/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The caller's log and wake hooks. What is due is noted under the pool's lock,
 * and delivered when the call that caused it lets go of that lock for good.
 */
#ifndef DCA_CORE_HOOKS_H
#define DCA_CORE_HOOKS_H

#include <libdca/pool.h>

#include "../base/util.h"

#define LOG_LINE_SIZE 200
#define LOG_LINES 8

struct log_line {
	enum dca_log_level level;
	char text[LOG_LINE_SIZE];
};

struct hooks {
	void (*log)(void *context, enum dca_log_level level,
		    const char *message);
	void (*wake)(void *context);
	void *context;
	bool due;
	bool wake_due;
	uint32_t line_count;
	uint32_t lines_dropped;
	struct log_line lines[LOG_LINES];
};

__attribute__((format(printf, 3, 4))) void dca__log(struct dca_pool *pool,
						    enum dca_log_level level,
						    const char *format, ...);
void dca__wake(struct dca_pool *pool);
void dca__hooks_unlock_and_run(struct dca_pool *pool);

#endif
