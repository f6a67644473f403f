// SPDX-License-Identifier: BSD-2-Clause
/*
 * A preload reaches only the names that the loader binds. Programs such as NCCL
 * and brpc look verbs up in a handle instead, so dlsym() and dlvsym() are
 * replaced too, and give our function wherever a linked program would get it.
 *
 * What RTLD_NEXT and RTLD_DEFAULT mean depends on the return address. Those
 * lookups must leave here by a tail call, so this file is always optimized.
 */
#include <dlfcn.h>
#include <string.h>

#include "../../common/util.h"
#include "direct.h"
#include "stand_in.h"
#include "symbols.h"

static __typeof__(dlsym) *next_dlsym;
static __typeof__(dlvsym) *next_dlvsym;

/* Another library's constructor may call before ours would have run. */
static never_inline void find_next(void)
{
	const struct link_map *object = dca__own_object();
	void *plain = NULL, *versioned = NULL;

	while (!plain || !versioned) {
		/* If a plugin brought us in, the C library comes before us. */
		object = object->l_next ? object->l_next : _r_debug.r_map;
		plain = plain ? plain : dca__symbol_defined(object, "dlsym");
		versioned = versioned ? versioned :
					dca__symbol_defined(object, "dlvsym");
	}
	__atomic_store_n(&next_dlvsym, versioned, __ATOMIC_RELAXED);
	__atomic_store_n(&next_dlsym, plain, __ATOMIC_RELEASE);
}

#define NEXT(function)                                               \
	({                                                           \
		if (!__atomic_load_n(&next_dlsym, __ATOMIC_ACQUIRE)) \
			find_next();                                 \
		__atomic_load_n(&next_##function, __ATOMIC_RELAXED); \
	})

static void *look_up(void *handle, const char *name, const char *version)
{
	return version ? NEXT(dlvsym)(handle, name, version) :
			 NEXT(dlsym)(handle, name);
}

/* Ours of that name, if it stands in front of @found; or else @found. */
static void *replace(void *found, const char *name, const char *version)
{
	const struct link_map *own = dca__own_object();
	void *handle = dlopen(own->l_name, RTLD_LAZY | RTLD_NOLOAD);
	void *ours = handle ? look_up(handle, name, version) : NULL;
	void *behind = look_up(RTLD_NEXT, name, version);

	if (handle)
		dlclose(handle);
	/* The program's own lookup succeeded. */
	dlerror();
	if (dca__object_at(ours) == own &&
	    dca__object_at(behind) == dca__object_at(found))
		return ours;
	return found;
}

static never_inline void *look_up_in(void *handle, const char *name,
				     const char *version)
{
	void *found = look_up(handle, name, version);

	if (found && strstr(name, "ibv_") &&
	    dca__symbol_defined(dca__own_object(), name))
		return replace(found, name, version);
	return found;
}

VERB void *dlsym(void *restrict handle, const char *restrict name)
{
	dca__direct_note_lookup(name);
	if (handle == RTLD_NEXT || handle == RTLD_DEFAULT)
		return NEXT(dlsym)(handle, name);
	return look_up_in(handle, name, NULL);
}

VERB void *dlvsym(void *restrict handle, const char *restrict name,
		  const char *restrict version)
{
	dca__direct_note_lookup(name);
	if (handle == RTLD_NEXT || handle == RTLD_DEFAULT)
		return NEXT(dlvsym)(handle, name, version);
	return look_up_in(handle, name, version);
}
