/* The health record in memory. */
#include "fs/health/record.h"

#include <string.h>

#include "base/util.h"

/* Errors of files leave a place for each kind that is about the store. */
enum { FILE_ERRORS_MAX = HEALTH_ERRORS_MAX - HEALTH_KIND_END + HEALTH_FAILED };

const char *health_path(const struct health_record *record,
			const struct health_error *error)
{
	return error->path_at ? record->paths + error->path_at : NULL;
}

/* Returns where the path is kept, or 0 if it does not fit. */
static uint16_t keep_path(struct health_record *record, const char *path)
{
	size_t at = MAX(record->paths_bytes, 1), size = strlen(path) + 1;

	if (size > sizeof(record->paths) - at)
		return 0;
	memcpy(record->paths + at, path, size);
	record->paths_bytes = at + size;
	return at;
}

static struct health_error *find(struct health_record *record,
				 const struct health_error *like,
				 const char *path)
{
	for (size_t i = 0; i < record->error_count; i++) {
		struct health_error *error = &record->errors[i];

		if (error->kind == like->kind && error->ino == like->ino &&
		    (like->ino ||
		     !strcmp(health_path(record, error) ?: "", path ?: "")))
			return error;
	}
	return NULL;
}

/* Returns NULL if there is no room. */
static struct health_error *append(struct health_record *record,
				   const struct health_error *like,
				   const char *path)
{
	struct health_error error = { .ino = like->ino,
				      .kind = like->kind,
				      .first_s = like->first_s };

	if (record->error_count >=
	    (like->ino || path ? FILE_ERRORS_MAX : HEALTH_ERRORS_MAX))
		return NULL;
	if (path && !like->ino) {
		error.path_at = keep_path(record, path);
		error.is_searched = true;
		if (!error.path_at)
			return NULL;
	}
	record->errors[record->error_count] = error;
	return &record->errors[record->error_count++];
}

static void set_path(struct health_record *record, struct health_error *error,
		     const char *path)
{
	if (error->is_searched)
		return;
	error->path_at = path ? keep_path(record, path) : 0;
	error->is_searched = true;
}

static void add(struct health_record *record, const struct health_error *more,
		const char *path)
{
	struct health_error *error = find(record, more, path);

	if (!error && more->count)
		error = append(record, more, path);
	if (!error) {
		record->unlisted += more->count;
		return;
	}
	if (more->is_searched)
		set_path(record, error, path);
	if (!more->count)
		return;
	error->count += more->count;
	error->last_s = more->last_s;
	error->code = more->code;
}

bool health_note(struct health_record *record, enum health_kind kind,
		 uint64_t ino, int code, const char *path)
{
	size_t before = record->error_count;
	int64_t now = time(NULL);

	add(record,
	    &(struct health_error){ .ino = ino,
				    .count = 1,
				    .first_s = now,
				    .last_s = now,
				    .kind = kind,
				    .code = code,
				    .is_searched = path != NULL },
	    path);
	return record->error_count > before;
}

void health_name(struct health_record *record, uint64_t ino, const char *path)
{
	for (size_t i = 0; i < record->error_count; i++)
		if (record->errors[i].ino == ino)
			set_path(record, &record->errors[i], path);
}

uint64_t health_total(const struct health_record *record)
{
	uint64_t total = record->unlisted;

	for (size_t i = 0; i < record->error_count; i++)
		total += record->errors[i].count;
	return total;
}

static void clear(struct health_record *record)
{
	record->unlisted = record->error_count = record->paths_bytes = 0;
	record->clears = true;
	memset(record->errors, 0, sizeof(record->errors));
	memset(record->paths, 0, sizeof(record->paths));
}

void health_merge(struct health_record *record,
		  const struct health_record *changes)
{
	if (changes->clears)
		clear(record);
	if (changes->verify_s) {
		record->verify_s = changes->verify_s;
		record->was_clean = changes->was_clean;
	}
	if (changes->backup_s) {
		record->backup_s = changes->backup_s;
		memcpy(record->dest, changes->dest, sizeof(record->dest));
	}
	record->unlisted += changes->unlisted;
	for (size_t i = 0; i < changes->error_count; i++)
		add(record, &changes->errors[i],
		    health_path(changes, &changes->errors[i]));
}
