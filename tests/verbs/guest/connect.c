// SPDX-License-Identifier: BSD-2-Clause
/* Connects two QPs: by hand on RoCE, and through rdma_cm on iWARP. */
#include "../../parity/connect.h"
#include "loopback.h"

void connect_qps(struct pair pair)
{
	const struct timers timers = { .timeout = 18,
				       .rnr_retry = RETRY_FOR_EVER,
				       .min_rnr_timer = 24 };

	if (is_iwarp()) {
		connect_with_cm(pair.near, pair.far);
	} else {
		connect_to(pair.near, pair.far, timers);
		connect_to(pair.far, pair.near, timers);
	}
}
