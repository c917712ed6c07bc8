#include "fs/cli/inplace_run.h"

#include "fs/cli/cli.h"
#include "fs/cli/transfer_run.h"

int inplace_report(json_t *result, bool as_json, int err, const struct why *why)
{
	const json_t *notes = json_object_get(result, "notes"), *note;
	size_t index;

	if (result && as_json)
		cli_print_json(result);
	fflush(stdout);
	transfer_print_problems(result);

	int status = err ? cli_fail("%s", why->text) : 0;
	json_array_foreach (notes, index, note)
		log_escaped(LOG_WARNING, "%s", json_string_value(note));
	json_decref(result);
	return status;
}
