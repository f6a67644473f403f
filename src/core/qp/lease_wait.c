// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "../cache/lease.h"
#include "lease_wait.h"
#include "turns.h"

int dca__lease_wait(const struct request *request,
		    const struct dca_lease_attr *attr, struct inbox *inbox,
		    struct dca_lease *lease)
{
	struct qp_set *set = request->set;
	struct lease_waiter *new = malloc(sizeof(*new));
	struct dca_lease promised;

	if (!new || dca__lease_promise(&set->store, (uint32_t)attr->length,
				       &promised)) {
		free(new);
		return -ENOMEM;
	}

	*new = (struct lease_waiter){
		.waiter = { .length = request->order.length,
			    .count = 1,
			    .account = request->account & 1U,
			    .is_lease = true },
		.inbox = inbox,
		.id = promised.id,
		.user_data = attr->user_data,
		.alignment = request->order.alignment,
	};
	if (map_add(&set->queue.leases, &new->id)) {
		dca__lease_put(&set->store, new->id);
		free(new);
		return -ENOMEM;
	}
	*lease = promised;
	list_init(&new->waiter.node);
	inbox->users++;
	dca__queue_join(set, &new->waiter);
	return 0;
}

struct lease_waiter *dca__lease_waiter(const struct qp_set *set, uint64_t id)
{
	uint64_t *found = map_find(&set->queue.leases, id);

	return found ? container_of(found, struct lease_waiter, id) : NULL;
}

void dca__lease_end_wait(struct qp_set *set, uint64_t id)
{
	struct lease_waiter *waiter = dca__lease_waiter(set, id);

	if (!waiter)
		return;
	dca__wait_end(set, &waiter->waiter);
	map_remove(&set->queue.leases, &waiter->id);
	waiter->inbox->users--;
	free(waiter);
}
