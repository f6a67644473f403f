/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The caller's log and wake hooks. What is due is noted under the pool's lock,
 * and delivered by the thread that caused it, as its call ends.
 */
#ifndef DCA_CORE_HOOKS_H
#define DCA_CORE_HOOKS_H

#include <stdarg.h>

#include <libdca/pool.h>

#include "../base/util.h"

#define LOG_LINE_SIZE 200
#define LOG_LINES 8

struct log_line {
	uintptr_t thread; /* 0 if any may deliver it */
	enum dca_log_level level;
	char text[LOG_LINE_SIZE];
};

/* The pool's lock guards all but the first three, which are constant. */
struct hooks {
	void (*log)(void *context, enum dca_log_level level,
		    const char *message);
	void (*wake)(void *context);
	void *context;
	uintptr_t waking_thread; /* 0 unless the wake hook is due */
	/* The standby, which leaves its lines for the program's threads. */
	uintptr_t silent_thread;
	uint32_t line_count;
	uint32_t lines_dropped;
	struct log_line lines[LOG_LINES];
};

__attribute__((format(printf, 3, 4))) void dca__log(struct hooks *hooks,
						    enum dca_log_level level,
						    const char *format, ...);
__attribute__((format(printf, 3, 0))) void dca__vlog(struct hooks *hooks,
						     enum dca_log_level level,
						     const char *format,
						     va_list args);
/* Moves what the calling thread has to deliver into @due. */
void dca__hooks_take(struct hooks *hooks, struct hooks *due);
/* Delivers that. No lock may be held. */
void dca__hooks_run(const struct hooks *due);

static inline void hooks_wake(struct hooks *hooks)
{
	if (hooks->wake)
		hooks->waking_thread = this_thread();
}

static inline bool hooks_are_due(const struct hooks *hooks)
{
	return hooks->waking_thread || hooks->line_count;
}

#endif
