/* SPDX-License-Identifier: BSD-2-Clause */
/* The report: each fact is given once, and comes out as text or as JSON. */
#ifndef DCA_INFO_REPORT_H
#define DCA_INFO_REPORT_H

#include "core/base/writer.h"

#define UNLIMITED UINT64_MAX

struct report {
	struct writer writer;
	int depth;
};

enum usability {
	USABLE_NO,
	USABLE_YES,
	USABLE_UNKNOWN
};

/* Whether something can be used. */
struct verdict {
	enum usability usable;
	char why[256];
};

__attribute__((format(printf, 2, 3))) struct verdict
make_verdict(enum usability usable, const char *format, ...);
#define unusable(...) make_verdict(USABLE_NO, __VA_ARGS__)
#define untried(...) make_verdict(USABLE_UNKNOWN, __VA_ARGS__)

void report_begin(struct report *report, bool json);
/* Returns whether all of the report was written. */
bool report_end(struct report *report);

/* @key names a fact in JSON, and @label in text. A list's items have no key. */
void report_group(struct report *report, const char *key, const char *label);
void report_group_end(struct report *report);
void report_list(struct report *report, const char *key);
void report_list_end(struct report *report);
/* A fact with no label is left out of the text. */
void report_text(struct report *report, const char *key, const char *label,
		 const char *text);
void report_count(struct report *report, const char *key, const char *label,
		  uint64_t count);
void report_bytes(struct report *report, const char *key, const char *label,
		  uint64_t bytes);
void report_verdict(struct report *report, const char *key, const char *label,
		    struct verdict verdict);

/* The parts of the report. */
void report_memory(struct report *report);
void report_devices(struct report *report);

#endif
