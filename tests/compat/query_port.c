// SPDX-License-Identifier: BSD-2-Clause
/* verbs.h has a macro named ibv_query_port, so -D cannot give a stub that name. */
#include <stdint.h>

struct ibv_context;

int __wrap_ibv_query_port(struct ibv_context *context, uint8_t port,
			  void *attr);
int ibv_query_port(struct ibv_context *context, uint8_t port, void *attr);

int ibv_query_port(struct ibv_context *context, uint8_t port, void *attr)
{
	return __wrap_ibv_query_port(context, port, attr);
}
