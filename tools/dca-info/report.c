// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>
#include <stdarg.h>

#include "report.h"

#define INDENT 2
#define VALUE_COLUMN 26

struct verdict make_verdict(enum usability usable, const char *format, ...)
{
	struct verdict verdict = { .usable = usable };
	va_list args;

	va_start(args, format);
	vsnprintf(verdict.why, sizeof(verdict.why), format, args);
	va_end(args);
	return verdict;
}

void report_begin(struct report *report, bool json)
{
	*report = (struct report){ .writer = { .out = stdout, .json = json } };
	dca__write_open(&report->writer, NULL, '{');
}

bool report_end(struct report *report)
{
	dca__write_close(&report->writer, '}');
	return !fflush(stdout) && !ferror(stdout);
}

void report_group(struct report *report, const char *key, const char *label)
{
	if (report->writer.json)
		dca__write_open(&report->writer, key, '{');
	else
		printf("%s%*s%s\n", report->depth ? "" : "\n",
		       report->depth * INDENT, "", label);
	report->depth++;
}

void report_group_end(struct report *report)
{
	report->depth--;
	if (report->writer.json)
		dca__write_close(&report->writer, '}');
}

void report_list(struct report *report, const char *key)
{
	dca__write_open(&report->writer, key, '[');
}

void report_list_end(struct report *report)
{
	dca__write_close(&report->writer, ']');
}

__attribute__((format(printf, 3, 4))) static void
print_line(const struct report *report, const char *label, const char *format,
	   ...)
{
	int indent = report->depth * INDENT;
	va_list args;

	if (!label)
		return;
	printf("%*s%-*s ", indent, "", VALUE_COLUMN - indent, label);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

void report_text(struct report *report, const char *key, const char *label,
		 const char *text)
{
	if (report->writer.json)
		dca__write_field(&report->writer,
				 (struct field){ key, .text = text });
	else
		print_line(report, label, "%s", text);
}

void report_count(struct report *report, const char *key, const char *label,
		  uint64_t count)
{
	if (report->writer.json)
		dca__write_field(&report->writer,
				 (struct field){ key, .number = count });
	else
		print_line(report, label, "%" PRIu64, count);
}

void report_bytes(struct report *report, const char *key, const char *label,
		  uint64_t bytes)
{
	static const char *const units[] = { "bytes", "KiB", "MiB", "GiB" };
	size_t unit = 0;

	if (bytes == UNLIMITED) {
		report_text(report, key, label, "unlimited");
	} else if (report->writer.json) {
		report_count(report, key, label, bytes);
	} else {
		for (; bytes && !(bytes % 1024) && unit < 3; unit++)
			bytes /= 1024;
		print_line(report, label, "%" PRIu64 " %s", bytes, units[unit]);
	}
}

void report_verdict(struct report *report, const char *key, const char *label,
		    struct verdict verdict)
{
	static const char *const answers[] = {
		[USABLE_NO] = "no",
		[USABLE_YES] = "yes",
		[USABLE_UNKNOWN] = "unknown",
	};
	const char *answer = answers[verdict.usable];

	if (!report->writer.json) {
		print_line(report, label, "%s%s%s", answer,
			   *verdict.why ? ": " : "", verdict.why);
		return;
	}
	report_group(report, key, label);
	report_text(report, "usable", NULL, answer);
	report_text(report, "why", NULL, verdict.why);
	report_group_end(report);
}
