// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "runner.h"

Suite *suite_with_fixture(const char *name, SFun open, SFun close,
			  double timeout_s, TCase **tests)
{
	Suite *suite = suite_create(name);

	*tests = tcase_create(name);
	tcase_add_checked_fixture(*tests, open, close);
	tcase_set_timeout(*tests, timeout_s);
	suite_add_tcase(suite, *tests);
	return suite;
}

int main(void)
{
	SRunner *runner = srunner_create(test_suite());
	int failed;

	srunner_run_all(runner, CK_ENV);
	failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
