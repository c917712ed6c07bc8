/* A health record and free space, as the keys of a report. */
#include <stdio.h>
#include <string.h>

#include "fs/status/status.h"

static const struct {
	const char *name, *message;
} kinds[HEALTH_KIND_END] = {
	[0] = { "unknown", "an error that a newer pleatfs recorded" },
	[HEALTH_READ] = { "read", "its data could not be read" },
	[HEALTH_REQUEST] = { "io", "a program got an error" },
	[HEALTH_LOST] = { "lost", "changes through a shared mapping are lost" },
	[HEALTH_UNSAVED] = { "unsaved", "its last changes may not be saved" },
	[HEALTH_DAMAGED] = { "damaged", "it has damaged pages" },
	[HEALTH_FAILED] = { "failed", "changes could no longer be committed" },
	[HEALTH_STORE] = { "store", "pages or metadata could not be read" },
	[HEALTH_STRUCTURE] = { "structure",
			       "verify found that it needs repair" },
	[HEALTH_RECORD] = { "record", "the record of errors was damaged, so"
				      " earlier ones may be missing" },
};

static json_int_t number(uint64_t value)
{
	return (json_int_t)MIN(value, (uint64_t)INT64_MAX);
}

static json_t *describe_time(int64_t seconds)
{
	char text[48] = "";
	struct tm parts;

	if (gmtime_r(&(time_t){ seconds }, &parts))
		strftime(text, sizeof(text), "%FT%TZ", &parts);
	return json_string(text);
}

static json_t *describe_error(const struct health_record *record,
			      const struct health_error *error)
{
	unsigned kind = error->kind < HEALTH_KIND_END ? error->kind : 0;
	const char *path = health_path(record, error);
	struct why message;

	why_set(&message, 0, error->code ? "%s (%s)" : "%s",
		kinds[kind].message, strerror(error->code));
	/* clang-format off */
	return json_pack("{ss so? so? so sI so so}",
		"kind", kinds[kind].name,
		"path", path ? job_text(path) : NULL,
		"inode", error->ino ? json_integer(number(error->ino)) : NULL,
		"message", job_text(message.text),
		"count", number(error->count),
		"first", describe_time(error->first_s),
		"last", describe_time(error->last_s));
	/* clang-format on */
}

/* Takes `value`. */
static json_t *describe_event(int64_t seconds, const char *key, json_t *value)
{
	int64_t now = time(NULL);

	if (seconds > 0)
		return json_pack("{so sI so}", "time", describe_time(seconds),
				 "age_seconds",
				 (json_int_t)MAX(now - seconds, 0), key, value);
	json_decref(value);
	return json_null();
}

json_t *status_describe_record(const struct health_record *record)
{
	json_t *errors = json_array();

	for (size_t i = 0; i < record->error_count; i++)
		if (json_array_append_new(
			    errors,
			    describe_error(record, &record->errors[i]))) {
			json_decref(errors);
			return NULL;
		}
	/* clang-format off */
	return json_pack("{so so so sI}",
		"last_verify", describe_event(record->verify_s, "clean",
					      json_boolean(record->was_clean)),
		"last_backup", describe_event(record->backup_s, "dest",
					      job_text(record->dest)),
		"errors", errors,
		"unlisted_errors", number(record->unlisted));
	/* clang-format on */
}

/* As in df(1), blocks that only root may use are not counted in the size. */
json_t *status_describe_space(const struct statvfs *space)
{
	uint64_t used = space->f_blocks - MIN(space->f_bfree, space->f_blocks);

	return json_pack("{sI sI sb}", "free_bytes",
			 number(space->f_bavail * space->f_frsize),
			 "capacity_bytes",
			 number((used + space->f_bavail) * space->f_frsize),
			 "host_is_read_only", !!(space->f_flag & ST_RDONLY));
}
