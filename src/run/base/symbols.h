/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the symbol tables of loaded objects, where dlsym() cannot serve. */
#ifndef DCA_RUN_SYMBOLS_H
#define DCA_RUN_SYMBOLS_H

#include <link.h>
#include <stdbool.h>

/* A sanitizer's strcmp() cannot run while that sanitizer is looking it up. */
bool dca__symbol_is(const char *a, const char *b);
/* The library that holds this code. It calls nothing. */
const struct link_map *dca__own_object(void);
/* The function of that name that @object defines, or NULL. It calls nothing. */
void *dca__symbol_defined(const struct link_map *object, const char *name);
/* Whether a loaded object other than @owner has a symbol that ends in @name. */
bool dca__symbol_is_imported(const struct link_map *owner, const char *name);
/* The object that holds @address, or NULL. */
const struct link_map *dca__object_at(const void *address);

#endif
