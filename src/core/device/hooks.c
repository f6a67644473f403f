// SPDX-License-Identifier: BSD-2-Clause
#include <stdarg.h>
#include <stdio.h>

#include "../pool/pool.h"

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

__attribute__((format(printf, 3, 0))) static void
note_line(struct hooks *hooks, enum dca_log_level level, const char *format,
	  va_list args)
{
	struct log_line *line = hooks->log ? line_for(hooks, level) : NULL;

	if (!line)
		return;
	line->level = level;
	(void)vsnprintf(line->text, sizeof(line->text), format, args);
	hooks->due = true;
}

void dca__log(struct dca_pool *pool, enum dca_log_level level,
	      const char *format, ...)
{
	va_list args;

	va_start(args, format);
	note_line(&pool->hooks, level, format, args);
	va_end(args);
}

void dca_mem_log(const struct dca_mem *mem, enum dca_log_level level,
		 const char *format, ...)
{
	struct dca_pool *pool;
	va_list args;

	if (!mem || !format)
		return;
	pool = container_of(mem, struct mem, desc)->pool;
	va_start(args, format);
	pool_lock(pool);
	note_line(&pool->hooks, level, format, args);
	pool_unlock_quietly(pool);
	va_end(args);
}

void dca__wake(struct dca_pool *pool)
{
	if (pool->hooks.wake)
		pool->hooks.due = pool->hooks.wake_due = true;
}

void dca__hooks_unlock_and_run(struct dca_pool *pool)
{
	struct hooks hooks = pool->hooks;
	char summary[LOG_LINE_SIZE];

	pool->hooks.due = pool->hooks.wake_due = false;
	pool->hooks.line_count = pool->hooks.lines_dropped = 0;
	pool_unlock_quietly(pool);

	for (uint32_t i = 0; i < hooks.line_count; i++)
		hooks.log(hooks.context, hooks.lines[i].level,
			  hooks.lines[i].text);
	if (hooks.lines_dropped) {
		(void)snprintf(summary, sizeof(summary),
			       "%u more lines dropped", hooks.lines_dropped);
		hooks.log(hooks.context, DCA_LOG_DEBUG, summary);
	}
	if (hooks.wake_due)
		hooks.wake(hooks.context);
}
