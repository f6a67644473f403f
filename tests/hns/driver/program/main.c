// SPDX-License-Identifier: BSD-2-Clause
#include <stdio.h>
#include <string.h>

#include "loop.h"

bool on_dca;

static const struct {
	const char *name;
	void (*run)(void);
} scenarios[] = {
	{ "opcodes", run_opcodes },   { "errors", run_errors },
	{ "many", run_many },	      { "rotation", run_rotation },
	{ "tails", run_tails },	      { "cap", run_cap },
	{ "refusals", run_refusals }, { "fork", run_fork },
	{ "events", run_events },     { "threads", run_threads },
	{ "removal", run_removal },   { "reset", run_reset },
	{ "cost", run_cost },	      { "others", run_others },
	{ "losses", run_losses },     { "churn", run_churn },
	{ "warnings", run_warnings }, { "sizes", run_sizes },
};

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (size_t i = 0; argc == 3 && i < LENGTH(scenarios); i++) {
		if (strcmp(argv[2], scenarios[i].name) != 0)
			continue;
		on_dca = !strcmp(argv[1], "dca");
		scenarios[i].run();
		return 0;
	}
	fputs("usage: verbs_program dca|stock SCENARIO\n", stderr);
	return 2;
}
