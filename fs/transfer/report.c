/* What a transfer could not do, and its result. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "fs/transfer/state.h"

static void append(struct transfer *transfer, json_t *list, json_t *entry)
{
	transfer->problem_count++;
	if (json_array_append_new(list, entry))
		transfer_abort(transfer, "cannot go on", -ENOMEM);
}

void transfer_note(struct transfer *transfer, const char *path,
		   const char *format, ...)
{
	struct why reason;
	va_list args;

	va_start(args, format);
	vsnprintf(reason.text, sizeof(reason.text), format, args);
	va_end(args);
	append(transfer, transfer->problems,
	       json_pack("{so so}", "path", job_text(*path ? path : "/"),
			 "reason", job_text(reason.text)));
}

static void note_full(struct transfer *transfer, const char *path, int err)
{
	if (!transfer->no_room_count++)
		transfer->full_err = why_set(
			&transfer->full_why, err,
			"no room for %.800s (%s); free some space and run this"
			" again",
			*path ? path : "/", strerror(-err));
	transfer->problem_count++;
	/* A move frees space as it goes, so it may do better later. */
	if (!transfer->move && !transfer->err)
		transfer->err = why_set(transfer->why, err, "%s",
					transfer->full_why.text);
}

void transfer_fail(struct transfer *transfer, const char *path,
		   const char *what, int err)
{
	if (io_is_full(err)) {
		note_full(transfer, path, err);
	} else if (err == -EROFS || err == -ENOMEM || err == -EINTR) {
		transfer->problem_count++;
		transfer_abort(transfer, "cannot go on", err);
	} else {
		transfer_note(transfer, path, "%s: %s", what,
			      file_tree_strerror(err));
	}
}

/* Joins a range to the last one if it follows on from it. */
static bool extend(json_t *last, const json_t *path, uint64_t offset,
		   uint64_t size)
{
	json_t *length = json_object_get(last, "length");
	uint64_t start = job_number(last, "offset");

	return json_equal(json_object_get(last, "path"), path) &&
	       start + json_integer_value(length) == offset &&
	       !json_integer_set(length, offset + size - start);
}

void transfer_note_damage(struct transfer *transfer, const char *path,
			  uint64_t offset, uint64_t size)
{
	json_t *list = transfer->damaged, *text = job_text(path);

	if (extend(json_array_get(list, json_array_size(list) - 1), text,
		   offset, size))
		json_decref(text);
	else
		append(transfer, list,
		       json_pack("{so sI sI}", "path", text, "offset",
				 (json_int_t)offset, "length",
				 (json_int_t)size));
}

void transfer_abort(struct transfer *transfer, const char *what, int err)
{
	if (transfer->err || !err)
		return;
	if (err == -EINTR)
		why_set(transfer->why, err,
			"interrupted; run this again to finish");
	else
		why_set(transfer->why, err, "%s: %s", what, strerror(-err));
	transfer->err = err;
}

bool transfer_goes_on(struct transfer *transfer)
{
	if (transfer->progress->stop)
		transfer_abort(transfer, NULL, -EINTR);
	return !transfer->err;
}

void transfer_forget_problems(struct transfer *transfer)
{
	json_array_clear(transfer->problems);
	json_array_clear(transfer->damaged);
	transfer->problem_count = transfer->no_room_count = 0;
}

json_t *transfer_result(const struct transfer *transfer)
{
	return json_pack("{sI sI sI sI sO sO}", "copied_files",
			 (json_int_t)transfer->copied_files, "copied_bytes",
			 (json_int_t)transfer->copied_bytes, "unchanged_files",
			 (json_int_t)transfer->unchanged_files, "removed_files",
			 (json_int_t)transfer->removed_files, "problems",
			 transfer->problems, "damaged", transfer->damaged);
}
