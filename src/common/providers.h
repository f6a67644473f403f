/* SPDX-License-Identifier: BSD-2-Clause */
/* What both the verbs layer and dca-run must know of providers. */
#ifndef DCA_COMMON_PROVIDERS_H
#define DCA_COMMON_PROVIDERS_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The vendors whose devices need care, as ibv_query_device() names them. */
#define VENDOR_SOFT_ROCE 0xffffff
#define VENDOR_SIW 0x626d74
#define VENDOR_RDMAVT 0x1175 /* hfi1 and qib */
#define VENDOR_BNXT_RE 0x14e4
#define VENDOR_ERDMA 0x1ded
#define VENDOR_EFA 0x1d0f
#define VENDOR_MANA 0x1414
#define VENDOR_QEDR 0x1077
#define VENDOR_IONIC 0x1dd8

/* False if the program has told a provider to take no locks. */
static inline bool provider_allows_threads(void)
{
	const char *setting = getenv("MLX5_SINGLE_THREADED");

	return !setting || strcmp(setting, "1") != 0;
}

#endif
