// SPDX-License-Identifier: BSD-2-Clause
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include <libdca/api.h>

#include "../../common/util.h"
#include "settings.h"

#define KIB UINT64_C(1024)
/* As libhns has it. */
#define DEFAULT_UNIT_PAGES 16

struct suffix {
	const char *text;
	uint64_t scale;
};

/* A kind of value. Its suffixes end at one without text. */
struct kind {
	const char *expected;
	uint64_t least, most;
	struct suffix suffixes[8];
};

static const struct kind size = {
	"a size such as 4096, 512K, 64M or 1G, up to 1024G",
	0,
	KIB << 30,
	{ { "", 1 },
	  { "K", KIB },
	  { "KiB", KIB },
	  { "M", KIB << 10 },
	  { "MiB", KIB << 10 },
	  { "G", KIB << 20 },
	  { "GiB", KIB << 20 } },
};
static const struct kind duration = {
	"a time such as 500us, 100ms or 2s, up to a day",
	0,
	86400 * NS_PER_SEC,
	{ { "us", NS_PER_MS / 1000 },
	  { "ms", NS_PER_MS },
	  { "s", NS_PER_SEC } },
};
static const struct kind depth = {
	"a number from 1 to 1048576", 1, DCA_MAX_DEPTH, { { "", 1 } }
};
static const struct kind flag = { "0 or 1", 0, 1, { { "", 1 } } };

static const struct {
	const char *variable;
	const char *name;
	const struct kind *kind;
	uint64_t fallback;
} known[SETTING_COUNT] = {
	[SETTING_DEPTH] = { "DCA_DEPTH", "depth", &depth, 0 },
	[SETTING_UNIT] = { "DCA_UNIT", "unit", &size, 0 },
	[SETTING_CAP] = { "DCA_CAP", "cap", &size, 0 },
	[SETTING_FLOOR] = { "DCA_FLOOR", "floor", &size, 0 },
	[SETTING_IDLE] = { "DCA_IDLE", "idle time", &duration,
			   100 * NS_PER_MS },
	[SETTING_WAIT] = { "DCA_WAIT", "wait", &duration, 10 * NS_PER_SEC },
	[SETTING_SUMMARY] = { "DCA_SUMMARY", "summary", &flag, 0 },
};

const char *dca__setting_variable(enum setting setting)
{
	return known[setting].variable;
}

static bool parse(const char *text, const struct kind *kind, uint64_t *value)
{
	uint64_t number;
	char *end;

	if (!isdigit((unsigned char)*text))
		return false;
	/* One that overflows comes back as the greatest, and is refused below. */
	number = strtoull(text, &end, 10);
	*value = 0;
	if (!number && !*end)
		return !kind->least;
	for (const struct suffix *suffix = kind->suffixes; suffix->text;
	     suffix++) {
		if (strcasecmp(end, suffix->text) != 0)
			continue;
		*value = number * suffix->scale;
		return number <= kind->most / suffix->scale;
	}
	return false;
}

/* What the pool would refuse, found before any program has started. */
static const char *find_conflict(const uint64_t *values)
{
	const uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
	const uint64_t cap = values[SETTING_CAP];
	uint64_t unit = round_up(values[SETTING_UNIT], page);

	if (!values[SETTING_IDLE])
		return "the idle time must not be 0";
	if (unit > DCA_MAX_MEM_SIZE)
		return "the unit must not be over 2G";
	if (!cap)
		return NULL;
	if (cap < (unit ? unit : page))
		return "the cap must hold at least one unit";
	if (!unit)
		unit = cap < DEFAULT_UNIT_PAGES * page ?
			       round_down(cap, page) :
			       DEFAULT_UNIT_PAGES * page;
	if (cap < round_up(values[SETTING_FLOOR], unit))
		return "the cap must hold the floor, in whole units";
	return NULL;
}

bool dca__settings_read(const char *speaker, struct settings *settings)
{
	const char *conflict;

	for (int i = 0; i < SETTING_COUNT; i++) {
		const char *text = secure_getenv(known[i].variable);

		settings->values[i] = known[i].fallback;
		if (text && !parse(text, known[i].kind, &settings->values[i])) {
			fprintf(stderr, "%s: the %s (%s) is '%s', not %s\n",
				speaker, known[i].name, known[i].variable, text,
				known[i].kind->expected);
			return false;
		}
	}
	conflict = find_conflict(settings->values);
	if (conflict)
		fprintf(stderr, "%s: %s\n", speaker, conflict);
	return !conflict;
}
