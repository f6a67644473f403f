// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>
#include <stdarg.h>

#include "writer.h"

__attribute__((format(printf, 2, 3))) static void print(struct writer *writer,
							const char *format, ...)
{
	va_list args;

	va_start(args, format);
	writer->failed |= vfprintf(writer->out, format, args) < 0;
	va_end(args);
}

static void start_value(struct writer *writer, const char *name)
{
	if (writer->json && writer->follows)
		print(writer, ",");
	if (name)
		print(writer, writer->json ? "\"%s\":" : " %s=", name);
	writer->follows = true;
}

void dca__write_open(struct writer *writer, const char *name, char bracket)
{
	if (writer->json) {
		start_value(writer, name);
		print(writer, "%c", bracket);
	} else if (bracket == '[') {
		writer->list = name;
	} else if (writer->depth) {
		print(writer, "%s:", name ? name : writer->list);
	}
	writer->depth++;
	writer->follows = false;
}

void dca__write_close(struct writer *writer, char bracket)
{
	writer->depth--;
	if (writer->json)
		print(writer, writer->depth ? "%c" : "%c\n", bracket);
	else if (bracket == '}' && writer->depth)
		print(writer, "\n");
	writer->follows = true;
}

/* Bytes in the well-formed UTF-8 character at @text, or 0. */
static int character_length(const unsigned char *text)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	int length = __builtin_clz(~((uint32_t)*text << 24));
	uint32_t code;

	if (length < 2 || length > 4)
		return !length;
	code = *text & 0x7fU >> length;
	for (int i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3fU);
	}
	if (code < least[length] || code > 0x10ffff ||
	    (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return length;
}

static void write_string(struct writer *writer, const char *value)
{
	const unsigned char *text = (const unsigned char *)value;

	print(writer, "\"");
	while (*text) {
		int length = character_length(text);

		if (!length)
			print(writer, "\\ufffd");
		else if (*text < ' ' || *text == 0x7f)
			print(writer, "\\u%04x", *text);
		else if (*text == '"' || *text == '\\')
			print(writer, "\\%c", *text);
		else
			print(writer, "%.*s", length, (const char *)text);
		text += length ? length : 1;
	}
	print(writer, "\"");
}

void dca__write_field(struct writer *writer, struct field field)
{
	start_value(writer, field.name);
	if (field.text)
		write_string(writer, field.text);
	else
		print(writer, field.is_signed ? "%" PRId64 : "%" PRIu64,
		      field.number);
}
