/* From the facts of a report to its problems, and what to do about each. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "fs/folder/folder.h"
#include "fs/status/status.h"

/* A disk is nearly full once it has less left than both of these. */
#define LOW_BYTES (10 * GIB)
enum { LOW_PERCENT = 10 };

/* The monthly timer has missed its turn by then, and the daily one several. */
enum { VERIFY_DAYS = 35, BACKUP_DAYS = 7, DAY_S = 24 * 3600 };

struct judging {
	json_t *report;
	const char *state;
	/* These are words for a shell. */
	const char *store, *target;
	bool is_mounted;
	int err;
};

int status_add_problem(json_t *report, const char *kind, const char *message,
		       const char *advice)
{
	json_t *problem = json_pack("{ss so so?}", "kind", kind, "message",
				    job_text(message), "advice",
				    advice ? job_text(advice) : NULL);

	return json_array_append_new(json_object_get(report, "problems"),
				     problem)
		       ? -ENOMEM
		       : 0;
}

PRINTF_LIKE(4, 5)
static void find(struct judging *judging, const char *kind, const char *message,
		 const char *format, ...)
{
	va_list args;
	char *advice;

	va_start(args, format);
	int size = vasprintf(&advice, format, args);
	va_end(args);
	if (size < 0 ||
	    status_add_problem(judging->report, kind, message, advice))
		judging->err = -ENOMEM;
	if (size >= 0)
		free(advice);
}

/* Takes `text`, which is NULL without memory. */
static void suggest(struct judging *judging, char *text)
{
	if (!text || json_array_append_new(
			     json_object_get(judging->report, "suggestions"),
			     job_text(text)))
		judging->err = -ENOMEM;
	free(text);
}

static bool is_in(const struct judging *judging, const char *state)
{
	return !strcmp(judging->state, state);
}

static bool is_set(const struct judging *judging, const char *key)
{
	return json_is_true(json_object_get(judging->report, key));
}

static void judge_state(struct judging *judging)
{
	const char *store = judging->store, *point = judging->target;

	if (is_in(judging, STATE_SILENT))
		find(judging, "not-answering",
		     judging->is_mounted ? "the daemon does not answer"
					 : "the store's disk does not answer",
		     "%s",
		     judging->is_mounted
			     ? "see whether it is stopped or waits for a disk,"
			       " with 'ps -C pleatfs -o pid,stat,args'; 'kill"
			       " -CONT' wakes one that is stopped"
			     : "see whether the disk is there, and what dmesg"
			       " says");
	if (is_in(judging, STATE_FAILED))
		find(judging, "failed",
		     "a write to the store failed, so the mount takes no more"
		     " changes",
		     "copy out the files that are not saved, check the disk, "
		     "and"
		     " run: pleatfs unmount %s; pleatfs verify --repair %s",
		     point, store);
}

static void judge_space(struct judging *judging)
{
	json_int_t free_bytes = job_number(judging->report, "free_bytes");
	json_int_t capacity = job_number(judging->report, "capacity_bytes");
	json_int_t lacking = job_number(judging->report, "lacking_bytes");

	if (is_in(judging, STATE_READ_ONLY) ||
	    is_set(judging, "host_is_read_only"))
		return;
	if (lacking || is_set(judging, "commits_wait_for_space"))
		find(judging, "full",
		     "the disk is full, and so is the store's reserve",
		     "free at least %lld MiB on the disk that holds %s",
		     MAX(howmany(lacking, MIB), 1), judging->store);
	else if (free_bytes < MIN(capacity / 100 * LOW_PERCENT, LOW_BYTES))
		find(judging, "nearly-full", "space is running out",
		     "delete files in the store or beside it, or raise its size"
		     " if it has one; to find the largest, run: pleatfs stats"
		     " --largest 10 %s",
		     judging->target);
}

static bool has_error(const struct judging *judging, const char *kind)
{
	const json_t *error;
	size_t i;

	json_array_foreach (json_object_get(judging->report, "errors"), i,
			    error)
		if (!strcmp(job_string(error, "kind") ?: "", kind))
			return true;
	return false;
}

static struct shell_word last_dest(const struct judging *judging)
{
	const char *dest = job_string(
		json_object_get(judging->report, "last_backup"), "dest");
	char *bytes = text_unescape(dest ?: "DEST");
	struct shell_word word = folder_quote(bytes ?: "DEST");

	free(bytes);
	return word;
}

/* `otherwise` is what can be done without a backup. */
static void advise_healing(struct judging *judging, const char *kind,
			   const char *message, const char *otherwise)
{
	find(judging, kind, message,
	     "%s; or, to heal them from a backup, %srun: pleatfs verify"
	     " --repair --from %s %s",
	     otherwise, judging->is_mounted ? "unmount and " : "",
	     last_dest(judging).text, judging->store);
}

static void judge_packs(struct judging *judging)
{
	if (job_number(judging->report, "missing_packs"))
		advise_healing(judging, "missing-packs",
			       "some of the store's packs are missing or cut"
			       " short, so files cannot be read",
			       "put them back if you have a copy of the store"
			       " ('pleatfs verify' names them)");
}

static void judge_errors(struct judging *judging)
{
	static const char message[] = "errors have been recorded";
	const json_t *report = judging->report;

	if (!json_array_size(json_object_get(report, "errors")) &&
	    !job_number(report, "unlisted_errors"))
		return;
	if (!json_object_get(report, "last_verify"))
		find(judging, "errors", message,
		     "tell the store's owner, who can see them all");
	else if (has_error(judging, "structure"))
		find(judging, "errors", message,
		     "%srun: pleatfs verify --repair %s",
		     judging->is_mounted ? "unmount, and " : "",
		     judging->store);
	else if (has_error(judging, "damaged"))
		advise_healing(judging, "errors", message,
			       "replace or delete the damaged files and run"
			       " 'pleatfs verify' again");
	else
		find(judging, "errors", message,
		     "look at the files above; then, to check the store and"
		     " clear the errors if it is clean, %srun: pleatfs verify "
		     "%s",
		     judging->is_mounted && !is_in(judging, STATE_READ_WRITE)
			     ? "unmount and "
			     : "",
		     is_in(judging, STATE_READ_WRITE) ? judging->target
						      : judging->store);
}

static void make_suggestions(struct judging *judging)
{
	const json_t *verify = json_object_get(judging->report, "last_verify");
	const json_t *backup = json_object_get(judging->report, "last_backup");

	if (is_in(judging, STATE_BACKUP))
		return;
	if (json_is_null(verify) ||
	    json_is_false(json_object_get(verify, "clean")) ||
	    job_number(verify, "age_seconds") > VERIFY_DAYS * DAY_S)
		suggest(judging,
			text_format(
				"to check every page, run: pleatfs verify %s",
				judging->target));
	if (json_is_null(backup) ||
	    job_number(backup, "age_seconds") > BACKUP_DAYS * DAY_S)
		suggest(judging,
			text_format("to make a backup, run: pleatfs"
				    " backup %s %s",
				    judging->target, last_dest(judging).text));
}

int status_judge(json_t *report, const char *store, const char *mountpoint)
{
	const struct shell_word store_word = folder_quote(store);
	const struct shell_word target_word = folder_quote(mountpoint ?: store);
	struct judging judging = {
		.report = report,
		.state = job_string(report, "state") ?: "",
		.store = store_word.text,
		.target = target_word.text,
		.is_mounted = mountpoint,
	};

	if (json_object_set_new(report, "suggestions", json_array())) {
		judging.err = -ENOMEM;
	} else {
		judge_state(&judging);
		judge_packs(&judging);
		judge_space(&judging);
		judge_errors(&judging);
	}

	bool is_ok = !json_array_size(json_object_get(report, "problems"));
	if (!judging.err && is_ok)
		make_suggestions(&judging);
	/* These two are only for the above. */
	json_object_del(report, "commits_wait_for_space");
	json_object_del(report, "host_is_read_only");
	if (json_object_set_new(report, "ok", json_boolean(is_ok)))
		judging.err = -ENOMEM;
	return judging.err;
}
