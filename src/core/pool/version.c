// SPDX-License-Identifier: BSD-2-Clause
#include <libdca/version.h>

const char *dca_version(void)
{
	return DCA_VERSION_STRING;
}
