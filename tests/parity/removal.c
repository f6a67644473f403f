// SPDX-License-Identifier: BSD-2-Clause
/* The device goes while a post is blocked, and no other call is made. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "links.h"
#include "parity.h"

static atomic_bool has_returned;
static int result;

static void *post_blocking(void *link)
{
	result = send_text(link, 200, COPIED);
	has_returned = true;
	return NULL;
}

void block_a_post_and_remove_the_device(void (*unplug)(void))
{
	struct link *link;
	pthread_t poster;

	open_links((struct dca_pool_attr){ 0 });
	link = open_link((struct shape){
		open_queue(63),
		.attr = { .depth = 1, .timeout_ns = UINT64_MAX } });
	expect_ok(send_text(link, 200, COPIED));
	expect_ok(pthread_create(&poster, NULL, post_blocking, link));
	/* It is right whether the post has blocked by now or only will. */
	run_loop_for(NULL, 50);
	expect(!has_returned);
	unplug();
	wait_until(has_returned, );
	expect_ok(pthread_join(poster, NULL));
	expect_eq(result, -ENODEV);

	expect_ok(dca_verbs_qp_destroy(link->near.wrapped));
	expect_ok(dca_verbs_cq_destroy(link->cq->wrapped));
	close_all();
	free(link->cq);
	free(link);
}
