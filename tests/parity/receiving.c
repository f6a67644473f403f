// SPDX-License-Identifier: BSD-2-Clause
/* A lane's messages: how the far end sends them, and the near end takes them. */
#include "running.h"

bool receives_in_leases(void)
{
	return run.through_libdca && run.program->receiving != RECEIVE_OWN;
}

static struct part buffer_at(uint64_t index)
{
	const struct program *program = run.program;

	expect_le(index, program->lane_count * program->receives - 1);
	return (struct part){ program->buffers +
				      (uint32_t)index * program->buffer_size,
			      program->buffer_size };
}

static void post_buffer(struct ibv_qp *qp, uint64_t index)
{
	struct ibv_sge sge = sge_of(buffer_at(index));
	struct ibv_recv_wr *bad, wr = { index, NULL, &sge, 1 };

	if (run.real_srq)
		expect_ok(ibv_post_srq_recv(run.real_srq, &wr, &bad));
	else
		post_own_receive(qp, index, sge);
}

void post_buffers(struct ibv_qp *qp, uint32_t lane)
{
	for (uint32_t i = 0; i < run.program->receives; i++)
		post_buffer(qp, lane * run.program->receives + i);
}

/* A credit comes back as soon as the near end has polled the message. */
bool has_credit(const struct runner *to)
{
	uint32_t taken = 0;

	for_each_runner(runner) {
		if (runner == to || run.real_srq)
			taken += runner->sent - runner->records[RECEIVES].count;
	}
	return taken < run.program->receives;
}

static void send_message(struct runner *runner)
{
	const struct message *message = &runner->lane->messages[runner->sent++];
	struct ibv_sge sge = sge_of(message->text);
	struct ibv_send_wr wr = {
		.wr_id = UINT64_MAX,
		.sg_list = &sge,
		.num_sge = !!sge.length,
		.opcode = message->immediate ? IBV_WR_SEND_WITH_IMM :
					       IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = message->immediate,
		.wr.ud = { run.address, runner->near_number, QKEY },
	};

	expect_ok(end_post((struct end){ .real = runner->far }, &wr, NULL));
	run.steps++;
}

void send_burst(struct runner *runner)
{
	uint32_t burst = 1 + roll(&run.dice, 1U << roll(&run.dice, 8));

	while (burst-- && runner->sent < runner->lane->message_count &&
	       (run.program->floods || has_credit(runner)))
		send_message(runner);
}

static uint64_t hash_message(const struct runner *runner,
			     const struct completion *completion,
			     const uint8_t *bytes)
{
	const uint32_t header = header_size(runner->lane);

	return hash_bytes(bytes + header, completion->length - header);
}

static int put_lease(void *id)
{
	return dca_lease_put(pool, *(uint64_t *)id);
}

static void read_lease(const struct runner *runner,
		       struct completion *completion, uint64_t id)
{
	struct dca_lease lease;

	insist(!dca_lease_find(pool, id, &lease), "a receive has no lease");
	expect_ge(lease.length, has_hazard(run.program, FIT) ?
					completion->length :
					run.program->buffer_size);
	completion->id = hash_message(runner, completion, lease.addr);
	expect_ok(call_library(put_lease, &id));
}

void note_receive(struct runner *runner, const struct ibv_wc *wc)
{
	const uint32_t number = runner->records[RECEIVES].count;
	struct completion *kept;

	if (wc->status) {
		insist(wc->status == IBV_WC_WR_FLUSH_ERR &&
			       (fails(runner->lane) || runner->is_done ||
				!runner->near.real),
		       "lane %u: %#llx, which it never sent, ended with %s",
		       runner->index, (unsigned long long)wc->wr_id,
		       ibv_wc_status_str(wc->status));
		runner->flushed_receives++;
		return;
	}
	insist(wc->opcode == IBV_WC_RECV && number < runner->sent,
	       "lane %u: %#llx, of opcode %d, was never posted", runner->index,
	       (unsigned long long)wc->wr_id, wc->opcode);
	kept = keep(&runner->records[RECEIVES], wc);
	if (!receives_in_leases()) {
		uint8_t *bytes = bytes_at(buffer_at(wc->wr_id).offset);

		kept->id = hash_message(runner, kept, bytes);
		post_buffer(runner->near.real, wc->wr_id);
	} else if (runner->lane->messages[number].is_held) {
		runner->held_leases[number] = wc->wr_id;
	} else {
		read_lease(runner, kept, wc->wr_id);
	}
}

void read_held_leases(struct runner *runner)
{
	for (uint32_t i = 0; i < MOST_REQUESTS; i++) {
		if (runner->held_leases[i])
			read_lease(runner,
				   &runner->records[RECEIVES].completions[i],
				   runner->held_leases[i]);
	}
}
