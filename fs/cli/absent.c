#include "fs/cli/absent.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <mntent.h>
#include <paths.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/folder/folder.h"
#include "fs/fuse/mount_table.h"
#include "fs/fuse/mountpoint.h"
#include "fs/store/store.h"

/* Also true if the directory may not be searched. */
static bool may_be_store(const char *path)
{
	static const char *const signs[] = {
		SUPERBLOCK_FILE, SUPERBLOCK_FIRST_FILE, DATABASE_FILE, WAL_FILE,
		COPY_FILE,
	};
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	bool found = false;

	if (fd < 0)
		return false;
	for (size_t i = 0; i < ARRAY_COUNT(signs); i++)
		found |= !faccessat(fd, signs[i], F_OK, AT_EACCESS) ||
			 errno != ENOENT;
	close(fd);
	return found;
}

bool absent_is_in_fstab(const char *point)
{
	FILE *table = setmntent(_PATH_MNTTAB, "re");
	const struct mntent *entry;
	struct mountpoint listed;
	bool found = false;

	while (table && !found && (entry = getmntent(table)))
		found = mounts_is_ours(entry) &&
			!mountpoint_resolve(entry->mnt_dir, &listed) &&
			!strcmp(listed.path, point);
	if (table)
		endmntent(table);
	return found;
}

/* Returns whether it knows which store belongs on this directory. */
static bool advise_mounting(const char *point, struct why *why)
{
	char store[PATH_MAX + sizeof(FOLDER_STORE_SUFFIX)];
	struct folder folder;

	snprintf(store, sizeof(store), "%s" FOLDER_STORE_SUFFIX, point);
	if (!folder_find(point, &folder))
		folder_advise(&folder, why);
	else if (absent_is_in_fstab(point))
		why_set(why, 0, "nothing is mounted on %s; run: mount %s",
			point, folder_quote(point).text);
	else if (may_be_store(store))
		why_set(why, 0,
			"nothing is mounted on %s; run: pleatfs mount %s %s",
			point, folder_quote(store).text,
			folder_quote(point).text);
	else if (folder_is_sealed(point))
		why_set(why, 0,
			"%s is a compressed folder that is not mounted, and its"
			" store %s is missing; put that back, or if you have"
			" moved it, run: pleatfs mount STORE %s",
			point, store, folder_quote(point).text);
	else
		return false;
	return true;
}

static bool is_in_our_mount(const char *real_path)
{
	struct found_mount found;

	return mounts_find_holder(real_path, &found) &&
	       mounts_is_ours(&found.entry);
}

bool absent_explain(const char *typed, struct why *why)
{
	char copy[PATH_MAX], *path = copy;
	struct mountpoint nearest;
	int first_err = mountpoint_resolve(typed, &nearest), err = first_err;

	/* What was on a mount is missing, so look at the directory above. */
	snprintf(copy, sizeof(copy), "%s", typed);
	while (err && *typed && strcmp(path, ".") != 0 &&
	       strcmp(path, "/") != 0) {
		path = dirname(path);
		err = mountpoint_resolve(path, &nearest);
	}
	if (err || is_in_our_mount(nearest.path))
		return false;

	/* The directory of a compressed folder cannot be searched. */
	bool is_store = may_be_store(nearest.path);
	if (is_store && !folder_is_sealed(nearest.path))
		return false;
	if (advise_mounting(nearest.path, why))
		return true;
	if (is_store || (first_err && access(typed, F_OK)))
		return false;
	why_set(why, 0,
		first_err
			? "%s is not a pleatfs store, and not in a mount of"
			  " one; 'pleatfs status' lists your mounts"
			: "%s is not a pleatfs store, and no store is mounted"
			  " there; mount one with 'pleatfs mount', or give the"
			  " store's own directory",
		typed);
	return true;
}
