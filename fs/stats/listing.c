#include "fs/stats/listing.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "fs/stats/usage.h"

#define TEXT_BYTES_MAX (16 * MIB)
#define ADVICE "; choose a smaller --depth or a subdirectory"

enum {
	DIRECTORIES_MAX = 100000,
	/* The memory that Jansson takes for a row, without its path. */
	ROW_BYTES = 1024,
};

enum { DEPTH, FILES, LOGICAL, STORED, SHARED, FIELD_COUNT };

int listing_add(void *arg, size_t depth, const char *name,
		const struct meta_counters *sums)
{
	struct listing *listing = arg;
	struct job *job = listing->job;
	char text[TEXT_ESCAPED_BYTES(NAME_BYTES_MAX)];

	if (listing->line_count++ == DIRECTORIES_MAX)
		return why_set(&job->why, -E2BIG,
			       "that would list over %d directories" ADVICE,
			       DIRECTORIES_MAX);
	if (!listing->stream)
		listing->stream =
			open_memstream(&listing->text, &listing->text_bytes);
	if (!listing->stream ||
	    fprintf(listing->stream,
		    "%zu %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %s\n",
		    depth, sums->of[COUNTER_FILES],
		    sums->of[COUNTER_LOGICAL_BYTES], meta_stored_bytes(sums),
		    job->caller.trusted ? sums->of[COUNTER_SHARED_BYTES] : 0,
		    text_escape(text, sizeof(text), name)) < 0 ||
	    fflush(listing->stream))
		return -ENOMEM;
	if (listing->text_bytes > TEXT_BYTES_MAX)
		return why_set(&job->why, -E2BIG,
			       "that would list over %d MiB of names" ADVICE,
			       (int)(TEXT_BYTES_MAX / MIB));
	return 0;
}

json_t *listing_finish(struct listing *listing)
{
	if (!listing->stream)
		return json_string("");

	json_t *lines =
		fclose(listing->stream) ? NULL : json_string(listing->text);
	free(listing->text);
	return lines;
}

struct expansion {
	bool shows_sharing;
	uint64_t bytes_left;
	struct array rows; /* of json_t * */
	size_t depth;	   /* of the last row */
	/* Of that row and of the ones above it, by depth. */
	const char *paths[USAGE_DEPTH_MAX + 1];
};

static json_t *make_row(const struct expansion *expansion,
			const json_int_t *fields, const char *name, int size)
{
	const char *parent = expansion->paths[fields[DEPTH] - 1];
	bool shows = expansion->shows_sharing;

	return json_pack(
		"{so sI sI sI so* so*}", "path",
		json_sprintf("%s%s%.*s", parent, *parent ? "/" : "", size,
			     name),
		"files", fields[FILES], "logical_bytes", fields[LOGICAL],
		"stored_bytes", fields[STORED], "shared_bytes",
		shows ? json_integer(fields[SHARED]) : NULL, "exclusive_bytes",
		shows ? json_integer(fields[STORED] - fields[SHARED]) : NULL);
}

/* `end` is the line's newline. */
static int add_row(struct expansion *expansion, const char *at, const char *end)
{
	json_int_t fields[FIELD_COUNT];

	for (int i = 0; i < FIELD_COUNT; i++) {
		char *space;
		uint64_t value = strtoull(at, &space, 10);

		if (space >= end || *space != ' ')
			return -EPROTO;
		fields[i] = (json_int_t)MIN(value, (uint64_t)INT64_MAX);
		at = space + 1;
	}

	size_t depth = fields[DEPTH];
	if (!depth || depth > MIN(expansion->depth + 1, USAGE_DEPTH_MAX))
		return -EPROTO;

	size_t bytes =
		ROW_BYTES + strlen(expansion->paths[depth - 1]) + (end - at);
	if (bytes > expansion->bytes_left)
		return -E2BIG;
	expansion->bytes_left -= bytes;

	json_t *row = make_row(expansion, fields, at, (int)(end - at));
	if (!row || array_add(&expansion->rows, &row, sizeof(json_t *))) {
		json_decref(row);
		return -ENOMEM;
	}
	expansion->depth = depth;
	expansion->paths[depth] = job_string(row, "path");
	return 0;
}

/* From the last line to the first, so that a parent precedes its children. */
static int add_rows(struct expansion *expansion, const char *text)
{
	int err = 0;

	for (const char *end = strrchr(text, '\n'); end && !err;) {
		const char *before = memrchr(text, '\n', end - text);

		err = add_row(expansion, before ? before + 1 : text, end);
		end = before;
	}
	return err;
}

static int largest_first(const void *left, const void *right)
{
	const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
	json_int_t a_bytes = job_number(a, "stored_bytes");
	json_int_t b_bytes = job_number(b, "stored_bytes");

	if (a_bytes != b_bytes)
		return a_bytes > b_bytes ? -1 : 1;
	if (job_string(a, "path"))
		return strcmp(job_string(a, "path"), job_string(b, "path"));
	return job_number(a, "uid") < job_number(b, "uid") ? -1 : 1;
}

json_t *listing_sort(struct array *rows)
{
	json_t *sorted = json_array(), **items = rows->items;
	int failed = 0;

	if (items)
		qsort(items, rows->count, sizeof(json_t *), largest_first);
	for (size_t i = 0; items && i < rows->count; i++)
		failed |= json_array_append_new(sorted, items[i]);
	free(items);
	if (!failed)
		return sorted;
	json_decref(sorted);
	return NULL;
}

int listing_expand(json_t *result, uint64_t limit_bytes, struct why *why)
{
	const char *text = job_string(result, "lines");
	struct expansion expansion = {
		.shows_sharing = json_object_get(result, "shared_bytes"),
		.bytes_left = limit_bytes,
		.paths = { "" },
	};

	if (!text)
		return 0;

	int err = add_rows(&expansion, text);
	json_object_del(result, "lines");
	if (json_object_set_new(result, "directories",
				listing_sort(&expansion.rows)))
		err = -ENOMEM;
	if (err == -E2BIG)
		return why_set(why, err,
			       "that list would take over %" PRIu64
			       " MiB" ADVICE,
			       (uint64_t)(limit_bytes / MIB));
	return err ? why_set(why, err, "cannot list the directories: %s",
			     strerror(-err))
		   : 0;
}
