// SPDX-License-Identifier: BSD-2-Clause
#include <stdio.h>

#include "hooks.h"

static_assert(DCA_LOG_ERROR < DCA_LOG_WARNING &&
		      DCA_LOG_WARNING < DCA_LOG_DEBUG,
	      "a lower level matters more");

/* When the queue is full, a problem takes the place of a routine line. */
static struct log_line *line_for(struct hooks *hooks, enum dca_log_level level)
{
	if (hooks->line_count < LOG_LINES)
		return &hooks->lines[hooks->line_count++];

	hooks->lines_dropped++;
	for (int i = LOG_LINES - 1; i >= 0; i--) {
		if (hooks->lines[i].level > level)
			return &hooks->lines[i];
	}
	return NULL;
}

void dca__vlog(struct hooks *hooks, enum dca_log_level level,
	       const char *format, va_list args)
{
	struct log_line *line = hooks->log ? line_for(hooks, level) : NULL;

	if (!line)
		return;
	line->thread = this_thread() == hooks->silent_thread ? 0 :
							       this_thread();
	line->level = level;
	(void)vsnprintf(line->text, sizeof(line->text), format, args);
}

void dca__log(struct hooks *hooks, enum dca_log_level level, const char *format,
	      ...)
{
	va_list args;

	va_start(args, format);
	dca__vlog(hooks, level, format, args);
	va_end(args);
}

void dca__hooks_take(struct hooks *hooks, struct hooks *due)
{
	uintptr_t self = this_thread();
	uint32_t kept = 0;

	*due = (struct hooks){ .log = hooks->log,
			       .wake = hooks->wake,
			       .context = hooks->context };
	for (uint32_t i = 0; i < hooks->line_count; i++) {
		uintptr_t thread = hooks->lines[i].thread;

		if (thread ? thread == self : self != hooks->silent_thread)
			due->lines[due->line_count++] = hooks->lines[i];
		else
			hooks->lines[kept++] = hooks->lines[i];
	}
	hooks->line_count = kept;
	if (due->line_count) {
		due->lines_dropped = hooks->lines_dropped;
		hooks->lines_dropped = 0;
	}
	if (hooks->waking_thread == self) {
		due->waking_thread = self;
		hooks->waking_thread = 0;
	}
}

void dca__hooks_run(const struct hooks *due)
{
	char summary[LOG_LINE_SIZE];
	/* The call that caused this may be half done, and hold a service's lock. */
	int cancel_state = defer_cancel();

	for (uint32_t i = 0; i < due->line_count; i++)
		due->log(due->context, due->lines[i].level, due->lines[i].text);
	if (due->lines_dropped) {
		(void)snprintf(summary, sizeof(summary),
			       "%u more lines dropped", due->lines_dropped);
		due->log(due->context, DCA_LOG_DEBUG, summary);
	}
	if (due->waking_thread)
		due->wake(due->context);
	allow_cancel(cancel_state);
}
