#include "fs/volume/entries.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "fs/volume/inodes.h"

enum { LIST_ROWS = 64 };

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
	err = meta_dirent_get(volume->reader, parent, name, &row);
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

	err = meta_dirent_get(volume->reader, parent, name, &row);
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
	*out = (struct entry *)object;
	(*out)->ino = row.ino;
	(*out)->type = row.type;
	memcpy((*out)->name, name, length + 1);
	cache_add(&volume->cache, object, parent, row.cookie);
	return 0;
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
	inode_change(volume, directory, STAMP_BOTH);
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
	struct meta_dirent rows[LIST_ROWS];

	while (listing->count < listing->capacity) {
		int count = meta_dirent_list(volume->reader, listing->directory,
					     listing->cookie, rows, LIST_ROWS);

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
