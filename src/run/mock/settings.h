/* SPDX-License-Identifier: BSD-2-Clause */
/* The device's settings: from the environment, or from a call. */
#ifndef DCA_RUN_MOCK_SETTINGS_H
#define DCA_RUN_MOCK_SETTINGS_H

#include "nic.h"

/* Reads the environment, unless the device has its settings. It prints a mistake. */
int dca__nic_need_settings(void);
/* Writes a struct that begins with struct_size, by the rules of api.h. No lock. */
int dca__nic_struct_write(void *to, const void *from, size_t size);

/* providers.c. No lock. */
const struct dca_nic_attr *dca__nic_find_provider(const char *name);

#endif
