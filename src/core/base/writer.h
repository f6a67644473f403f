/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes records of named values, as lines of text or as JSON. */
#ifndef DCA_CORE_WRITER_H
#define DCA_CORE_WRITER_H

#include <libdca/stats.h>

#include "util.h"

struct writer {
	FILE *out;
	bool json;
	bool failed;
	bool first; /* nothing is in the innermost record or list yet */
	const char *list; /* the name of the list that is open, if one is */
};

void dca__write_begin(struct writer *writer);
void dca__write_end(struct writer *writer);
void dca__write_list_begin(struct writer *writer, const char *name);
void dca__write_list_end(struct writer *writer);
/* In a list, a record has the list's name, and @name is NULL. */
void dca__write_record_begin(struct writer *writer, const char *name);
void dca__write_record_end(struct writer *writer);
void dca__write_number(struct writer *writer, const char *name, uint64_t value);
void dca__write_signed(struct writer *writer, const char *name, int32_t value);
void dca__write_string(struct writer *writer, const char *name,
		       const char *value);

#endif
