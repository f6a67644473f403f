// SPDX-License-Identifier: BSD-2-Clause
/* Replays recordings against the model. vectors/README.md has the format. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>

#include "model.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SPACE " \t\r\n"
#define MAX_WORDS 8
#define RESULT_SIZE 128
#define LOWEST_QP_ID 8

/* A QP under its id, or a mem under its key. */
struct named {
	LIST_ENTRY(named) link;
	uint64_t name;
	uint32_t handle;
	void *addr;
	size_t length;
};

LIST_HEAD(names, named);

struct replay {
	struct hns_model *model;
	struct names qps;
	struct names mems;
};

struct step {
	uint64_t number[2];
	const char *kind; /* The word after the numbers. */
	struct named *subject;
	char result[RESULT_SIZE];
};

enum subject {
	NO_SUBJECT,
	A_QP,
	A_MEM
};

/* Its function returns NULL, or why the step cannot be taken. */
struct op {
	const char *name;
	const char *(*run)(struct replay *replay, struct step *step);
	enum subject subject;
	int numbers;
	const char *kinds[2];
};

static struct named *find(const struct names *names, uint64_t name)
{
	struct named *named;

	LIST_FOREACH(named, names, link) {
		if (named->name == name)
			return named;
	}
	return NULL;
}

static const char *remember(struct names *names, struct named value)
{
	struct named *named = malloc(sizeof(*named));

	if (!named)
		return "out of memory";
	*named = value;
	LIST_INSERT_HEAD(names, named, link);
	return NULL;
}

static void free_named(struct named *named)
{
	if (named->addr)
		munmap(named->addr, named->length);
	free(named);
}

static void forget(struct named *named)
{
	LIST_REMOVE(named, link);
	free_named(named);
}

static void forget_all(struct names *names)
{
	for (struct named *named = LIST_FIRST(names), *next; named;
	     named = next) {
		next = LIST_NEXT(named, link);
		free_named(named);
	}
}

/* Returns true on success, and otherwise makes the errno the step's result. */
static bool succeeded(struct step *step, int ret)
{
	if (ret)
		snprintf(step->result, RESULT_SIZE, "%s",
			 ret == -ENOMEM ? "ENOMEM" : strerror(-ret));
	return !ret;
}

static bool send_call(const struct replay *replay, struct step *step,
		      struct wire_call *call)
{
	if (step->subject)
		call->handle = step->subject->handle;
	return succeeded(step, wire_execute(hns_model_fd(replay->model),
					    DCA_HNS_NUMBERING_LATER, call));
}

static const char *run_qp(struct replay *replay, struct step *step)
{
	struct standin_qp_request shape = { 0 };
	struct hns_model_qp qp;

	if (step->number[0] < LOWEST_QP_ID)
		return "a QP id is 8 or more";
	if (find(&replay->qps, step->number[0]))
		return "that QP exists";
	if (!step->number[1] ||
	    step->number[1] > DCA_MAX_BUFFER_SIZE / STANDIN_PAGE_SIZE)
		return "a buffer has from 1 to 262144 pages";
	shape.region_size[0] = (uint32_t)step->number[1] * STANDIN_PAGE_SIZE;
	shape.direct = !strcmp(step->kind, "direct");
	if (!succeeded(step, hns_model_create_qp(replay->model, &shape, &qp)))
		return NULL;
	return remember(&replay->qps, (struct named){ .name = step->number[0],
						      .handle = qp.handle });
}

static const char *run_reg(struct replay *replay, struct step *step)
{
	const uint64_t key = step->number[0], bytes = step->number[1];
	struct wire_call call = { STANDIN_REG, .in = { bytes, 0, key } };
	struct named mem = { .name = key, .length = (size_t)bytes };

	if (!key || find(&replay->mems, key))
		return "that key is 0 or in use";
	if (!bytes || bytes % STANDIN_PAGE_SIZE || bytes > UINT32_MAX)
		return "a mem is a whole number of pages, under 4 GiB";
	mem.addr = mmap(NULL, mem.length, PROT_NONE,
			MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (mem.addr == MAP_FAILED)
		return "out of address space";
	call.in[1] = (uintptr_t)mem.addr;
	hns_model_scatter(replay->model, !strcmp(step->kind, "scattered"));
	if (!send_call(replay, step, &call)) {
		munmap(mem.addr, mem.length);
		return NULL;
	}
	mem.handle = (uint32_t)call.handle;
	return remember(&replay->mems, mem);
}

static const char *run_dereg(struct replay *replay, struct step *step)
{
	struct wire_call call = { .method = STANDIN_DEREG };

	if (send_call(replay, step, &call))
		forget(step->subject);
	return hns_model_stats(replay->model).faults ? "that mem is in use" :
						       NULL;
}

static const char *run_attach(struct replay *replay, struct step *step)
{
	struct wire_call call = { .method = STANDIN_ATTACH };

	if (send_call(replay, step, &call))
		snprintf(step->result, RESULT_SIZE,
			 "flags=%" PRIu64 " pages=%" PRIu64, call.out[0],
			 call.out[1]);
	return NULL;
}

static const char *run_query(struct replay *replay, struct step *step)
{
	struct wire_call call = { STANDIN_QUERY, .in = { step->number[1] } };

	if (step->number[1] > UINT32_MAX)
		return "a page index has 32 bits";
	if (send_call(replay, step, &call))
		snprintf(step->result, RESULT_SIZE,
			 "key=%" PRIu64 " offset=%" PRIu64 " pages=%" PRIu64,
			 call.out[0], call.out[1], call.out[2]);
	return NULL;
}

static const char *run_detach(struct replay *replay, struct step *step)
{
	struct wire_call call = { .method = STANDIN_DETACH };

	send_call(replay, step, &call);
	return NULL;
}

static const char *run_busy(struct replay *replay, struct step *step)
{
	succeeded(step, hns_model_set_busy(replay->model, step->subject->handle,
					   !strcmp(step->kind, "1")));
	return NULL;
}

static const char *run_age(struct replay *replay, struct step *step)
{
	(void)step;
	hns_model_age(replay->model);
	return NULL;
}

static const char *run_reset(struct replay *replay, struct step *step)
{
	succeeded(step,
		  hns_model_modify_qp(replay->model, step->subject->handle,
				      STANDIN_RESET, NULL));
	return NULL;
}

static const char *run_destroy(struct replay *replay, struct step *step)
{
	if (succeeded(step, hns_model_destroy_qp(replay->model,
						 step->subject->handle)))
		forget(step->subject);
	return NULL;
}

static const char *run_shrink(struct replay *replay, struct step *step)
{
	struct wire_call call = { STANDIN_SHRINK, .in = { step->number[0] } };

	step->subject = LIST_FIRST(&replay->mems);
	if (!step->subject)
		return "no mem is registered";
	if (send_call(replay, step, &call))
		snprintf(step->result, RESULT_SIZE,
			 "key=%" PRIu64 " mems=%" PRIu64, call.out[0],
			 call.out[1]);
	return NULL;
}

static const struct op ops[] = {
	{ "qp", run_qp, NO_SUBJECT, 2, { "direct", "paged" } },
	{ "reg", run_reg, NO_SUBJECT, 2, { "contiguous", "scattered" } },
	{ "dereg", run_dereg, A_MEM, 1, { NULL } },
	{ "attach", run_attach, A_QP, 1, { NULL } },
	{ "query", run_query, A_QP, 2, { NULL } },
	{ "detach", run_detach, A_QP, 1, { NULL } },
	{ "busy", run_busy, A_QP, 1, { "0", "1" } },
	{ "age", run_age, NO_SUBJECT, 0, { NULL } },
	{ "reset", run_reset, A_QP, 1, { NULL } },
	{ "destroy", run_destroy, A_QP, 1, { NULL } },
	{ "shrink", run_shrink, NO_SUBJECT, 1, { NULL } },
};

static bool parse_number(const char *word, uint64_t *number)
{
	errno = 0;
	*number = strtoull(word, NULL, 10);
	return !errno && !word[strspn(word, "0123456789")];
}

static const char *run_op(struct replay *replay, const struct op *op,
			  char *const *arguments, int count, struct step *step)
{
	if (count != op->numbers + (op->kinds[0] != NULL))
		return "wrong number of arguments";
	for (int i = 0; i < op->numbers; i++) {
		if (!parse_number(arguments[i], &step->number[i]))
			return "not a decimal number of 64 bits";
	}
	if (op->kinds[0]) {
		step->kind = arguments[op->numbers];
		if (strcmp(step->kind, op->kinds[0]) != 0 &&
		    strcmp(step->kind, op->kinds[1]) != 0)
			return "unknown last argument";
	}
	if (op->subject != NO_SUBJECT) {
		step->subject =
			find(op->subject == A_QP ? &replay->qps : &replay->mems,
			     step->number[0]);
		if (!step->subject)
			return "no such QP or mem";
	}
	return op->run(replay, step);
}

static const char *run_step(struct replay *replay, char *text,
			    struct step *step)
{
	char *words[MAX_WORDS];
	int count = 0;

	for (char *word = strtok(text, SPACE); word && count < MAX_WORDS;
	     word = strtok(NULL, SPACE))
		words[count++] = word;
	for (size_t i = 0; count && i < COUNT(ops); i++) {
		if (!strcmp(words[0], ops[i].name))
			return run_op(replay, &ops[i], words + 1, count - 1,
				      step);
	}
	return "unknown step";
}

/* Leave one space between words, and none at the ends. */
static void squeeze(char *text)
{
	char *end = text;

	for (char *word = strtok(text, SPACE); word;
	     word = strtok(NULL, SPACE)) {
		const size_t length = strlen(word);

		if (end != text)
			*end++ = ' ';
		memmove(end, word, length);
		end += length;
	}
	*end = '\0';
}

static bool replay_line(struct replay *replay, const char *path, size_t number,
			char *line, size_t length)
{
	struct step step = { .result = "ok" };
	char *expected = strstr(line, "->");
	const char *fault = "not of the form 'step -> result'";

	if (expected && strlen(line) == length) {
		*expected = '\0';
		expected += strlen("->");
		squeeze(expected);
		if (*expected)
			fault = run_step(replay, line, &step);
	}
	if (fault)
		fprintf(stderr, "%s:%zu: malformed: %s\n", path, number, fault);
	else if (strcmp(step.result, expected) != 0)
		fprintf(stderr, "%s:%zu: expected '%s', got '%s'\n", path,
			number, expected, step.result);
	else
		return true;
	return false;
}

static bool replay_stream(struct replay *replay, const char *path, FILE *file)
{
	size_t room = 0, number = 0, steps = 0;
	char *line = NULL;
	bool same = true;
	ssize_t length;

	while (same && (length = getline(&line, &room, file)) >= 0) {
		const size_t indent = strspn(line, SPACE);

		number++;
		if (indent == (size_t)length || line[indent] == '#')
			continue;
		same = replay_line(replay, path, number, line, (size_t)length);
		steps++;
	}
	if (same && (!feof(file) || !steps)) {
		fprintf(stderr, "%s:%zu: %s\n", path, number + 1,
			feof(file) ? "malformed: no steps" : strerror(errno));
		same = false;
	}
	if (same)
		printf("%s: %zu steps match\n", path, steps);
	free(line);
	return same;
}

static bool replay_file(const char *path)
{
	struct replay replay = { 0 };
	FILE *file = fopen(path, "r");
	bool same = false;

	if (!file) {
		perror(path);
		return false;
	}
	replay.model = hns_model_create(NULL);
	if (replay.model) {
		same = replay_stream(&replay, path, file);
		hns_model_destroy(replay.model);
	} else {
		perror("cannot create the model");
	}
	forget_all(&replay.qps);
	forget_all(&replay.mems);
	fclose(file);
	return same;
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		fprintf(stderr, "usage: hns-replay FILE...\n");
		return 2;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (int i = 1; i < argc; i++) {
		if (!replay_file(argv[i]))
			return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
