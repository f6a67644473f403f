/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes records of named values, as lines of text or as JSON. */
#ifndef DCA_CORE_WRITER_H
#define DCA_CORE_WRITER_H

#include <libdca/stats.h>

#include "util.h"

/* A named value: @text if that is set, and otherwise @number. */
struct field {
	const char *name;
	uint64_t number;
	const char *text;
	bool is_signed;
};

struct writer {
	FILE *out;
	bool json;
	bool failed;
	bool follows; /* a value comes before the next, in its record or list */
	uint32_t depth; /* of the records and lists that are open */
	const char *list; /* the name of the last list */
};

/*
 * Opens a record with '{', or a list with '['. The first record holds all others, and
 * has no @name. Nor has one in a list, whose line of text begins with the list's.
 */
void dca__write_open(struct writer *writer, const char *name, char bracket);
void dca__write_close(struct writer *writer, char bracket);
void dca__write_field(struct writer *writer, struct field field);

#endif
