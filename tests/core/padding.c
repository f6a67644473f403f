// SPDX-License-Identifier: BSD-2-Clause
/*
 * Built with -Werror=padded and with every installed header included, so it fails
 * if a public struct has a hole.
 */
#include <libdca/dca.h>
#include <libdca/mock.h>

_Static_assert(sizeof(struct dca_ring_attr) == 8, "it never grows");
_Static_assert(sizeof(struct dca_slot) == sizeof(void *) + 8, "it never grows");
_Static_assert(sizeof(struct dca_lease) == 2 * sizeof(void *) + 16,
	       "it never grows");
_Static_assert(sizeof(struct dca_mock_completion) == 32, "it never grows");
