// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <string.h>

#include "rig.h"

struct rig rig;

enum dca_hns_numbering rig_numbering(void)
{
	const char *name = getenv("HNS_NUMBERING");

	return name && !strcmp(name, "2021") ? DCA_HNS_NUMBERING_2021 :
					       DCA_HNS_NUMBERING_LATER;
}
