/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds programs that use a provider's direct verbs to reach its queues. */
#ifndef DCA_RUN_DIRECT_H
#define DCA_RUN_DIRECT_H

#include <stdbool.h>

/* The program asks dlsym() for this name. It calls nothing outside. */
void dca__direct_note_lookup(const char *name);
/* Whether it links or has looked up such a call of the provider at @address. */
bool dca__direct_is_used(const void *address);

#endif
