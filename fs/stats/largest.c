#include "fs/stats/largest.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define PATHS_BYTES_MAX (4 * MIB)

struct file {
	uint64_t stored_bytes, logical_bytes;
	uint32_t uid;
	char *path;
};

/* How much of `directory` leads to an entry at this depth. */
static size_t directory_bytes(const struct largest *largest, size_t depth)
{
	return depth ? ((size_t *)largest->ends.items)[depth - 1] : 0;
}

int largest_enter(struct largest *largest, const struct tree_cursor *at)
{
	struct array *directory = &largest->directory;
	int err = 0;

	directory->count = directory_bytes(largest, at->depth);
	for (const char *byte = at->name; !err && *byte; byte++)
		err = array_add(directory, byte, 1);
	if (!err && at->depth)
		err = array_add(directory, "/", 1);
	largest->ends.count = at->depth;
	return err
		       ?: array_add(&largest->ends, &directory->count,
				    sizeof(size_t));
}

int largest_add_page(struct largest *largest, const struct mapped_page *page)
{
	int is_new = page->shared ? bitset_add(&largest->shared_pages,
					       page_ref_number(page->ref))
				  : 1;

	if (is_new > 0)
		largest->stored_bytes += page->info.encoded_bytes;
	return MIN(is_new, 0);
}

static bool is_larger(const struct file *file, const struct file *other)
{
	if (file->stored_bytes != other->stored_bytes)
		return file->stored_bytes > other->stored_bytes;
	return file->logical_bytes > other->logical_bytes;
}

static void drop_last(struct largest *largest)
{
	struct file *last =
		(struct file *)largest->files.items + --largest->files.count;

	largest->paths_bytes -= strlen(last->path);
	free(last->path);
}

int largest_add_file(struct largest *largest, const struct tree_cursor *at,
		     struct why *why)
{
	struct file file = { largest->stored_bytes, at->inode.size,
			     at->inode.uid, NULL };
	struct file *files = largest->files.items;
	size_t place = largest->files.count;

	largest->stored_bytes = 0;
	bitset_clear(&largest->shared_pages);
	while (place && is_larger(&file, &files[place - 1]))
		place--;
	if (place == largest->wanted)
		return 0;
	if (largest->files.count == largest->wanted)
		drop_last(largest);
	file.path =
		text_format("%.*s%s", (int)directory_bytes(largest, at->depth),
			    (char *)largest->directory.items ?: "",
			    at->depth ? at->name : ".");
	if (!file.path || array_add(&largest->files, &file, sizeof(file))) {
		free(file.path);
		return -ENOMEM;
	}
	files = largest->files.items;
	memmove(files + place + 1, files + place,
		(largest->files.count - 1 - place) * sizeof(file));
	files[place] = file;
	largest->paths_bytes += strlen(file.path);
	if (largest->paths_bytes <= PATHS_BYTES_MAX)
		return 0;
	return why_set(why, -E2BIG,
		       "that would list over %d MiB of paths; choose a smaller"
		       " --largest or a subdirectory",
		       (int)(PATHS_BYTES_MAX / MIB));
}

json_t *largest_finish(struct largest *largest)
{
	const struct file *files = largest->files.items;
	json_t *rows = json_array();
	int failed = 0;

	for (size_t i = 0; i < largest->files.count; i++) {
		failed |= json_array_append_new(
			rows,
			json_pack("{so sI sI sI}", "path",
				  job_text(files[i].path), "uid",
				  (json_int_t)files[i].uid, "logical_bytes",
				  (json_int_t)files[i].logical_bytes,
				  "stored_bytes",
				  (json_int_t)files[i].stored_bytes));
		free(files[i].path);
	}
	free(largest->files.items);
	free(largest->directory.items);
	free(largest->ends.items);
	bitset_clear(&largest->shared_pages);
	*largest = (struct largest){ 0 };
	if (!failed)
		return rows;
	json_decref(rows);
	return NULL;
}
