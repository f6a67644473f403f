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
	if (!writer->json) {
		print(writer, " %s=", name);
		return;
	}
	if (!writer->first)
		print(writer, ",");
	if (name)
		print(writer, "\"%s\":", name);
	writer->first = false;
}

static void bracket(struct writer *writer, char bracket, bool opens)
{
	if (writer->json)
		print(writer, "%c", bracket);
	writer->first = opens;
}

void dca__write_begin(struct writer *writer)
{
	bracket(writer, '{', true);
}

void dca__write_end(struct writer *writer)
{
	if (writer->json)
		print(writer, "}\n");
}

void dca__write_list_begin(struct writer *writer, const char *name)
{
	if (writer->json)
		start_value(writer, name);
	writer->list = name;
	bracket(writer, '[', true);
}

void dca__write_list_end(struct writer *writer)
{
	bracket(writer, ']', false);
}

void dca__write_record_begin(struct writer *writer, const char *name)
{
	if (writer->json)
		start_value(writer, name);
	else
		print(writer, "%s:", name ? name : writer->list);
	bracket(writer, '{', true);
}

void dca__write_record_end(struct writer *writer)
{
	bracket(writer, '}', false);
	if (!writer->json)
		print(writer, "\n");
}

void dca__write_number(struct writer *writer, const char *name, uint64_t value)
{
	start_value(writer, name);
	print(writer, "%" PRIu64, value);
}

void dca__write_signed(struct writer *writer, const char *name, int32_t value)
{
	start_value(writer, name);
	print(writer, "%" PRId32, value);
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

void dca__write_string(struct writer *writer, const char *name,
		       const char *value)
{
	const unsigned char *text = (const unsigned char *)value;

	start_value(writer, name);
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
