#include "fs/status/naming.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "fs/files/files.h"

enum { BATCH_ENTRIES = 32 };

struct level {
	uint64_t ino, cookie;
	size_t path_bytes;
};

struct search {
	struct volume *volume;
	struct health_record *record;
	uint64_t wanted[HEALTH_ERRORS_MAX];
	size_t wanted_count;
	struct array levels;
	/* Longer paths are not followed, which also ends a loop in the tree. */
	char path[PATH_MAX + 1 + NAME_BYTES_MAX];
};

static void offer(struct search *search, uint64_t ino, const char *path)
{
	for (size_t i = search->wanted_count; i-- > 0;)
		if (search->wanted[i] == ino) {
			health_name(search->record, ino, path);
			search->wanted[i] =
				search->wanted[--search->wanted_count];
		}
}

/* Goes through the deepest directory as far as its next subdirectory. */
static int step(struct search *search)
{
	struct level *level =
		(struct level *)search->levels.items + search->levels.count - 1;
	struct meta_dirent entries[BATCH_ENTRIES];
	int count = files_list(search->volume, level->ino, level->cookie,
			       entries, BATCH_ENTRIES);

	/* A directory that is damaged or gone is passed over. */
	if (count < 0 && count != -EIO && count != -ESTALE)
		return count;
	if (count <= 0)
		search->levels.count--;
	for (int i = 0; i < count; i++) {
		char *end =
			stpcpy(stpcpy(search->path + level->path_bytes, "/"),
			       entries[i].name);
		struct level below = { entries[i].ino, 0, end - search->path };

		level->cookie = entries[i].cookie;
		offer(search, entries[i].ino, search->path);
		if (entries[i].type == DT_DIR && below.path_bytes < PATH_MAX)
			return array_add(&search->levels, &below,
					 sizeof(below));
	}
	return 0;
}

bool naming_find_paths(struct volume *volume, struct health_record *record,
		       const _Atomic int64_t *deadline_ns)
{
	struct search search = { .volume = volume, .record = record };
	const struct level root = { .ino = ROOT_INO };

	for (size_t i = 0; i < record->error_count; i++)
		if (record->errors[i].ino && !record->errors[i].is_searched)
			search.wanted[search.wanted_count++] =
				record->errors[i].ino;
	if (!search.wanted_count)
		return false;
	offer(&search, ROOT_INO, "/");

	int err = array_add(&search.levels, &root, sizeof(root));
	while (!err && search.wanted_count && search.levels.count)
		err = monotonic_ns() > *deadline_ns ? -ETIMEDOUT
						    : step(&search);
	while (!err && search.wanted_count)
		offer(&search, search.wanted[0], NULL);
	free(search.levels.items);
	return true;
}

static bool may_read(const struct job *job, const struct stat *status)
{
	/* Any size of `xattrs` makes caller_may() look for an ACL. */
	const struct meta_inode inode = { .ino = status->st_ino,
					  .mode = status->st_mode,
					  .uid = status->st_uid,
					  .gid = status->st_gid,
					  .xattrs.size = 1 };

	return caller_may(&job->caller, job->volume, &inode,
			  S_ISDIR(inode.mode) ? R_OK | X_OK : R_OK);
}

bool naming_is_visible(const struct job *job, const char *path)
{
	char *names = strdup(path), *rest = names;
	bool has_passed_target = false;
	struct stat status;
	int err = names ? files_stat(job->volume, ROOT_INO, &status) : -ENOMEM;

	while (!err && may_read(job, &status)) {
		const char *name = strtok_r(rest, "/", &rest);

		has_passed_target |= status.st_ino == job->ino;
		if (!name) {
			free(names);
			return has_passed_target;
		}
		err = files_lookup(job->volume, status.st_ino, name, &status);
	}
	free(names);
	return false;
}
