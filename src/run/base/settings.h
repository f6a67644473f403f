/* SPDX-License-Identifier: BSD-2-Clause */
/* The settings that dca-run hands to the library, through the environment. */
#ifndef DCA_IBVERBS_SETTINGS_H
#define DCA_IBVERBS_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

enum setting {
	SETTING_DEPTH, /* 0 if there is none. */
	SETTING_UNIT,
	SETTING_CAP,
	SETTING_FLOOR,
	SETTING_IDLE,
	SETTING_WAIT,
	SETTING_SUMMARY,
	SETTING_COUNT,
};

/* Sizes are in bytes, and times in nanoseconds. */
struct settings {
	uint64_t values[SETTING_COUNT];
};

/* The name of its variable, such as DCA_UNIT. */
const char *dca__setting_variable(enum setting setting);
/* Gives false if a setting is bad, having said why on stderr as @speaker. */
bool dca__settings_read(const char *speaker, struct settings *settings);

#endif
