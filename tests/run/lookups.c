// SPDX-License-Identifier: BSD-2-Clause
/* What dlsym() and dlvsym() give under dca-run. It links no RDMA library. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/verbs.h>

#include "require.h"

/* Of neighbour.c. */
void *neighbour_next(const char *name);

static bool is_in(const void *function, const char *library)
{
	Dl_info info;

	return dladdr(function, &info) && strstr(info.dli_fname, library);
}

static void check_handle(const char *library)
{
	void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);

	require(handle);
	require(is_in(dlsym(handle, "ibv_create_qp"), "libdca-ibverbs"));
	require(is_in(dlvsym(handle, "ibv_create_qp", "IBVERBS_1.1"),
		      "libdca-ibverbs"));
	require(is_in(dlsym(handle, "_ibv_query_gid_ex"), "libdca-ibverbs"));
	require(is_in(dlsym(handle, "ibv_wc_status_str"), "libibverbs"));
	/* This version takes structs of another layout. */
	require(is_in(dlvsym(handle, "ibv_create_qp", "IBVERBS_1.0"),
		      "libibverbs"));
	require(!dlerror());

	require(!dlsym(handle, "ibv_no_such_call") && dlerror());
	require(!dlvsym(handle, "ibv_create_qp", "IBVERBS_1.2") && dlerror());
	require_ok(dlclose(handle));
}

#define FOUND(handle, name) ((__typeof__(name) *)dlsym(handle, #name))

/* The mock is a second library, behind the first. */
static void check_mock(void)
{
	void *verbs = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
	struct ibv_device **devices = FOUND(verbs, ibv_get_device_list)(NULL);
	struct ibv_context *context;

	require(devices && *devices && !strcmp((*devices)->name, "mock0"));
	require(context = FOUND(verbs, ibv_open_device)(*devices));
	require_ok(FOUND(verbs, ibv_close_device)(context));
	FOUND(verbs, ibv_free_device_list)(devices);
	require_ok(dlclose(verbs));
}

int main(int argc, char **argv)
{
	void *namesake = dlopen(argv[argc - 1], RTLD_NOW);

	if (getenv("ON_MOCK"))
		check_mock();
	check_handle("libibverbs.so.1");
	check_handle("librdmacm.so.1");

	/* Another library's function of the same name is left alone. */
	require(is_in(dlsym(namesake, "ibv_resize_cq"), "libnamesake"));
	/* The search starts after the caller, not after libdca-ibverbs.so. */
	require(is_in(dlsym(RTLD_NEXT, "ibv_create_qp"), "libdca-ibverbs"));
	require(is_in(dlvsym(RTLD_NEXT, "ibv_create_qp", "IBVERBS_1.1"),
		      "libdca-ibverbs"));
	require(is_in(dlsym(RTLD_NEXT, "neighbour_next"), "libneighbour"));
	require(!neighbour_next("neighbour_next"));
	return 0;
}
