#include "fs/cli/verify_run.h"

#include <stdio.h>

#include "fs/backup/backup.h"
#include "fs/cli/cli.h"
#include "fs/cli/progress.h"
#include "fs/cli/target.h"
#include "fs/folder/folder.h"

static const char *text_of(const json_t *object, const char *key)
{
	return job_string(object, key) ?: "";
}

static size_t count_of(const json_t *object, const char *key)
{
	return json_array_size(json_object_get(object, key));
}

static bool is_set(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static void print_lists(const json_t *result)
{
	bool is_dry = is_set(result, "dry_run");
	const json_t *item;
	size_t i;

	json_array_foreach (json_object_get(result, "repaired"), i, item)
		printf("repaired: %s\n", text_of(item, "message"));
	json_array_foreach (json_object_get(result, "changes"), i, item)
		printf("%s: %s: %s\n", is_dry ? "would change" : "changed",
		       text_of(item, "path"), text_of(item, "action"));
	json_array_foreach (json_object_get(result, "problems"), i, item)
		printf("problem: %s\n", text_of(item, "message"));
	json_array_foreach (json_object_get(result, "damaged"), i, item)
		printf("damaged: %s: %lld bytes at offset %lld\n",
		       text_of(item, "path"), job_number(item, "length"),
		       job_number(item, "offset"));
	if (job_number(result, "unlisted"))
		printf("damaged: %lld more ranges; unmount to list them all\n",
		       job_number(result, "unlisted"));
}

static const char *remedy(const struct verify_request *request, bool mounted)
{
	if (request->options.dry_run && mounted)
		return " Unmount to see what a repair would do.";
	if (request->options.repair == REPAIR_NOTHING ||
	    request->options.dry_run)
		return mounted ? " Unmount, and run 'pleatfs verify --repair'."
			       : " Run 'pleatfs verify --repair'.";
	return mounted ? " Unmount, and repair again." : "";
}

static void print_report(const json_t *result, const char *problem_remedy)
{
	print_lists(result);
	if (is_set(result, "dry_run") && is_set(result, "rolled_back"))
		puts("A repair would go back to an earlier moment, and give up"
		     " whatever changed after it.");
	else if (is_set(result, "rolled_back"))
		puts("The store is back at an earlier moment; whatever changed"
		     " after it is gone.");
	if (*text_of(result, "kept"))
		printf("What was replaced is in %s; delete that when you no"
		       " longer need it.\n",
		       text_of(result, "kept"));
	if (is_set(result, "copy_discarded"))
		puts("There is no second copy of the metadata, for lack of "
		     "room."
		     " A mount makes it again once there is some.");
	if (is_set(result, "pages_checked"))
		printf("Checked %lld files and %lld stored pages (%s).\n",
		       job_number(result, "files"), job_number(result, "pages"),
		       size_format(job_number(result, "plain_bytes")).text);
	else
		puts("The contents of files were not checked.");
	if (count_of(result, "problems"))
		printf("The store needs repair.%s\n", problem_remedy);
	if (count_of(result, "damaged"))
		puts("Damaged ranges read as errors until they are overwritten"
		     " or deleted.");
	else if (!count_of(result, "problems"))
		puts(count_of(result, "repaired") ? "The store is now clean."
						  : "The store is clean.");
}

static int run_on(const struct target *target,
		  const struct verify_request *request, json_t **result_out,
		  struct why *why)
{
	bool repair = request->options.repair != REPAIR_NOTHING &&
		      !request->options.dry_run;

	if (target->fd >= 0 && request->from)
		return why_set(why, -EBUSY,
			       "%s is mounted; unmount it to repair it from a"
			       " backup",
			       target->path);
	if (target->fd >= 0)
		return target_run(target, &job_verify,
				  json_pack("{sb sb sb ss*}", "repair", repair,
					    "leaves_record",
					    request->options.leaves_record ||
						    request->options.dry_run,
					    "skip_pages",
					    request->options.skip_pages,
					    "accel", request->accel),
				  result_out, why);

	struct job_progress watched = { .step = NULL };
	struct progress *progress = progress_start(&watched);
	int err = request->from ? backup_heal(target->path, request->from,
					      &request->options, &watched,
					      result_out, why)
				: verify_store(target->path, &request->options,
					       &watched, result_out, why);

	progress_end(progress);
	return err;
}

int verify_run(const char *path, const struct verify_request *request)
{
	struct target target;
	json_t *result = NULL;
	struct folder folder;
	struct why why;

	/* A folder is unmounted for a repair, and then stands for its store. */
	if (request->options.repair != REPAIR_NOTHING &&
	    !folder_find(path, &folder) && folder_is_sealed(folder.dir))
		path = folder.store;

	int err = target_open(path, &target, &why);
	bool mounted = !err && target.fd >= 0;

	if (!err) {
		err = run_on(&target, request, &result, &why);
		target_close(&target);
	}
	if (err) {
		cli_fail("%s", why.text);
		return FSCK_FAILED;
	}
	json_object_set_new(result, "dry_run",
			    json_boolean(request->options.dry_run));
	if (request->json)
		cli_print_json(result);
	else
		print_report(result, remedy(request, mounted));

	int status = count_of(result, "repaired") ? FSCK_REPAIRED : FSCK_CLEAN;
	if (count_of(result, "problems") || count_of(result, "damaged"))
		status = FSCK_DAMAGED;
	json_decref(result);
	return status;
}
