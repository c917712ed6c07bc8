/*
 * libFuzzer target for opening a store that a stranger made. An input is a
 * byte of flags and changes to a golden store. If the store opens, all of it
 * is read and, unless it is read-only, changed. Any call may fail.
 */
#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "fs/files/files.h"
#include "tests/fuzz/forge.h"
#include "tests/fuzz/fuzz.h"

enum { READ_ONLY = 1, MOST_ENTRIES = 64, READ_PAGES = 48 };

static uint8_t buffer[READ_PAGES * PAGE_BYTES];

/* Directories may form a loop, so the list is what bounds the walk. */
static int list_tree(struct volume *volume, struct meta_dirent *entries)
{
	int count = 0;

	for (int i = -1; i < count && count < MOST_ENTRIES; i++) {
		int got = files_list(volume, i < 0 ? ROOT_INO : entries[i].ino,
				     0, entries + count, MOST_ENTRIES - count);

		count += MAX(got, 0);
	}
	return count;
}

static void read_file(struct volume *volume, const struct meta_dirent *entry)
{
	const struct page_read read = { .ino = entry->ino,
					.count = READ_PAGES,
					.urgency = CODEC_URGENT,
					.plain = buffer };
	struct stat status;

	require(*entry->name && !strchr(entry->name, '/'));
	files_lookup(volume, entry->parent, entry->name, &status);
	files_readlink(volume, entry->ino, (char *)buffer);
	files_xattr_list(volume, entry->ino, true, (char *)buffer, 100);
	files_xattr_get(volume, entry->ino, "user.note", buffer, 100);
	files_seek(volume, entry->ino, 0, SEEK_HOLE);
	files_seek(volume, entry->ino, PAGE_BYTES, SEEK_DATA);
	require(files_read(volume, &read) <= (ssize_t)sizeof(buffer));
}

static void change_file(struct volume *volume, const struct meta_dirent *entry,
			const struct meta_dirent *other, unsigned how)
{
	const struct new_file file = { .mode = S_IFREG | 0600 };
	const struct rename rename = { .from_parent = entry->parent,
				       .from_name = entry->name,
				       .to_parent = other->parent,
				       .to_name = other->name };
	struct stat status = { .st_size = PAGE_BYTES + 1 };

	switch (how % 6) {
	case 0:
		files_write(volume, entry->ino, 100, buffer, 2 * PAGE_BYTES);
		files_make(volume, entry->parent, "new", &file, &status);
		break;
	case 1:
		files_set(volume, entry->ino, &status, SET_SIZE, &status);
		break;
	case 2:
		files_clone(volume, entry->ino, 0, other->ino, 0, MIB);
		break;
	case 3:
		files_xattr_set(volume, entry->ino, "user.note", "x", 1, 0);
		break;
	case 4:
		if (entry->type != DT_DIR)
			files_rename(volume, &rename);
		break;
	default:
		files_unlink(volume, entry->parent, entry->name);
		files_rmdir(volume, entry->parent, entry->name);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct meta_dirent entries[MOST_ENTRIES];
	struct volume *volume = NULL;
	struct why why;

	if (!size)
		return 0;

	const struct volume_options options = {
		.store = { .purpose = "fuzz", .read_only = *data & READ_ONLY },
		.codec = { .accel = ACCEL_CPU },
	};
	if (volume_open(forge_store(GOLDEN_STORE, data + 1, size - 1), &options,
			&volume, &why)) {
		require(size > 1);
		return 0;
	}

	int count = list_tree(volume, entries);
	for (int i = 0; i < count; i++)
		read_file(volume, &entries[i]);
	for (int i = 0; i < count; i++)
		change_file(volume, &entries[i], &entries[(i + 1) % count],
			    *data / 2 + i);
	volume_sync(volume);
	for (int steps = 0; steps < 20 && volume_reclaim(volume) > 0; steps++)
		continue;
	volume_close(volume);
	return 0;
}
