/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef PROOF_WRAP_H
#define PROOF_WRAP_H

#define WRAP_EXPANDED(type, name, ...)   \
	type __real_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__)

/* Starts the function that the linker's --wrap puts in the place of @name. */
#define WRAP(type, name, ...) WRAP_EXPANDED(type, name, __VA_ARGS__)

#endif
