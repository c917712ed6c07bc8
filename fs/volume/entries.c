#include "fs/volume/entries.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "fs/volume/inodes.h"
#include "fs/volume/readers.h"

enum { LIST_ROWS = 64 };

/* Returns MISSED if the name must be looked for again, first in the cache. */
static int read_row(struct volume *volume, uint64_t parent, const char *name,
		    struct meta_dirent *row)
{
	struct query query = { .kind = CACHED_ENTRY,
			       .majors = { parent, parent + 1 },
			       .minors = RANGE_ALL,
			       .name = name };
	int err =
		meta_dirent_get(query_begin(volume, &query), parent, name, row);

	if (!query_end(volume, &query) ||
	    cache_find_name(&volume->cache, parent, name))
		return MISSED;
	return err;
}

int entry_find(struct volume *volume, uint64_t parent, const char *name,
	       uint64_t *ino_out)
{
	struct meta_dirent row;
	int err = meta_name_check(name, strlen(name));

	if (err)
		return err;

	struct entry *entry = cache_find_name(&volume->cache, parent, name);
	if (entry) {
		*ino_out = entry->ino;
		return entry->ino ? 0 : -ENOENT;
	}
	err = read_row(volume, parent, name, &row);
	if (!err)
		*ino_out = row.ino;
	return err;
}

int entry_stage(struct volume *volume, uint64_t parent, const char *name,
		struct entry **out)
{
	size_t length = strlen(name);
	struct meta_dirent row;
	int err = meta_name_check(name, length);

	if (err)
		return err;
	*out = cache_find_name(&volume->cache, parent, name);
	if (*out)
		return 0;

	err = read_row(volume, parent, name, &row);
	if (err == -ENOENT)
		row = (struct meta_dirent){
			.cookie = volume->epochs.next.cookie++
		};
	else if (err)
		return err;

	size_t bytes = offsetof(struct entry, name) + length + 1;
	struct cached *object = calloc(1, bytes);
	if (!object)
		return -ENOMEM;
	object->kind = CACHED_ENTRY;
	object->bytes = bytes;

	struct entry *entry = (struct entry *)object;
	entry->ino = row.ino;
	entry->type = row.type;
	memcpy(entry->name, name, length + 1);
	cache_add(&volume->cache, object, parent, row.cookie);
	return MISSED;
}

void entry_set(struct volume *volume, struct inode *directory,
	       struct entry *entry, const struct inode *inode)
{
	struct meta_inode *row = &directory->row;

	row->size -= entry->ino != 0;
	row->nlink -= entry->type == DT_DIR;
	entry->ino = inode ? inode->row.ino : 0;
	entry->type = inode ? IFTODT(inode->row.mode) : DT_UNKNOWN;
	row->size += entry->ino != 0;
	row->nlink += entry->type == DT_DIR;
	cache_change(volume, &entry->cached);
	inode_change(volume, directory,
		     volume->keeps_directory_times ? STAMP_CTIME : STAMP_BOTH);
}

void volume_keep_directory_times(struct volume *volume)
{
	volume_enter(volume);
	volume->keeps_directory_times = true;
	volume_leave(volume, 0);
}

void entry_to_row(const struct entry *entry, struct meta_dirent *out)
{
	out->parent = entry->cached.node.major;
	out->cookie = entry->cached.node.minor;
	out->ino = entry->ino;
	out->type = entry->type;
	memcpy(out->name, entry->name, strlen(entry->name) + 1);
}

struct listing {
	uint64_t directory, cookie;
	struct meta_dirent *out;
	int count, capacity;
};

/* Lists the cached entries up to and including `last_cookie`. */
static void list_cached(struct volume *volume, struct listing *listing,
			uint64_t last_cookie)
{
	while (listing->count < listing->capacity) {
		struct entry *entry = (struct entry *)tree_from(
			&volume->cache.trees[CACHED_ENTRY], listing->directory,
			listing->cookie + 1);

		if (!entry || entry->cached.node.minor > last_cookie)
			return;
		listing->cookie = entry->cached.node.minor;
		if (entry->ino)
			entry_to_row(entry, &listing->out[listing->count++]);
	}
}

static int list(struct volume *volume, struct listing *listing)
{
	/*
	 * A listing need not show names that are made while it runs, so a
	 * stream of new ones cannot make it start again and again.
	 */
	uint64_t end_cookie = volume->epochs.next.cookie;
	struct meta_dirent rows[LIST_ROWS];

	while (listing->count < listing->capacity) {
		struct query query = {
			.kind = CACHED_ENTRY,
			.majors = { listing->directory,
				    listing->directory + 1 },
			.minors = { listing->cookie + 1, end_cookie },
		};
		int count = meta_dirent_list(query_begin(volume, &query),
					     listing->directory,
					     listing->cookie, rows, LIST_ROWS);

		if (!query_end(volume, &query))
			continue;
		if (count < 0)
			return count;
		for (int i = 0; i < count; i++) {
			list_cached(volume, listing, rows[i].cookie);
			if (listing->count == listing->capacity)
				break;
			/* A cached entry with this cookie replaces the row. */
			if (listing->cookie < rows[i].cookie)
				listing->out[listing->count++] = rows[i];
			listing->cookie = rows[i].cookie;
		}
		if (count < LIST_ROWS) {
			list_cached(volume, listing, UINT64_MAX);
			break;
		}
	}
	return listing->count;
}

int entries_list(struct volume *volume, uint64_t directory, uint64_t cookie,
		 struct meta_dirent *out, int capacity)
{
	struct listing listing = { .directory = directory,
				   .cookie = MIN(cookie, META_ID_LIMIT),
				   .out = out,
				   .capacity = capacity };

	return list(volume, &listing);
}
