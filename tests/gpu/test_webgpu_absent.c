/* The backend of a build without wgpu-native's headers. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "gpu/backend.h"

static void says_what_is_missing(void **state)
{
	struct gpu_list list = { 0 };
	struct why why;

	(void)state;
	assert_int_equal(backend_webgpu.list(&list, &why), -ENODEV);
	assert_int_equal(list.count, 0);
	assert_non_null(strstr(why.text, "wgpu.h"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(says_what_is_missing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
