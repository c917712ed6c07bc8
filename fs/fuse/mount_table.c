#include "fs/fuse/mount_table.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "fs/folder/folder.h"

#define MOUNT_INFO "/proc/self/mountinfo"

bool mounts_is_ours(const struct mntent *mount)
{
	return !strcmp(mount->mnt_type, "fuse.pleatfs");
}

/* The kernel escapes a '#' in a mount's source, which getmntent() leaves. */
static void restore_hashes(char *source)
{
	static const char escape[] = "\\043";

	for (char *at = source; (at = strstr(at, escape)); *at++ = '#')
		memmove(at + 1, at + strlen(escape),
			strlen(at + strlen(escape)) + 1);
}

static int each(bool wants_all, mounts_visit *visit, void *arg)
{
	/* Two paths with every byte escaped, and the options. */
	char line[9 * PATH_MAX];
	FILE *table = setmntent("/proc/self/mounts", "re");
	struct mntent mount;
	int result = 0;

	if (!table)
		return 0;
	while (!result && getmntent_r(table, &mount, line, sizeof(line))) {
		restore_hashes(mount.mnt_fsname);
		if (wants_all || mounts_is_ours(&mount))
			result = visit(arg, &mount);
	}
	endmntent(table);
	return result;
}

int mounts_each(mounts_visit *visit, void *arg)
{
	return each(false, visit, arg);
}

int mounts_each_of_any_type(mounts_visit *visit, void *arg)
{
	return each(true, visit, arg);
}

void mounts_each_of_device(dev_t device, mounts_visit_options *visit, void *arg)
{
	FILE *table = fopen(MOUNT_INFO, "re");
	char wanted[32], shown[32], of_mount[256], *line = NULL;
	size_t capacity = 0;

	if (!table)
		return;
	snprintf(wanted, sizeof(wanted), "%u:%u", major(device), minor(device));
	while (getline(&line, &capacity, table) > 0) {
		line[strcspn(line, "\n")] = '\0';
		if (sscanf(line, "%*s %*s %31s %*s %*s %255s", shown,
			   of_mount) == 2 &&
		    !strcmp(shown, wanted))
			visit(arg, of_mount, strrchr(line, ' ') + 1);
	}
	free(line);
	fclose(table);
}

int mounts_watch(void)
{
	int fd = open(MOUNT_INFO, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

struct holder_search {
	const char *path;
	struct found_mount *found;
};

/* The table is not always in the order of mounting, so the deepest one wins. */
static int take_if_holder(void *arg, const struct mntent *mount)
{
	const struct holder_search *search = arg;
	struct found_mount *found = search->found;

	if (!folder_path_is_within(search->path, mount->mnt_dir) ||
	    strlen(mount->mnt_dir) < strlen(found->dir))
		return 0;
	snprintf(found->fsname, sizeof(found->fsname), "%s", mount->mnt_fsname);
	snprintf(found->dir, sizeof(found->dir), "%s", mount->mnt_dir);
	snprintf(found->type, sizeof(found->type), "%s", mount->mnt_type);
	snprintf(found->options, sizeof(found->options), "%s", mount->mnt_opts);
	return 0;
}

bool mounts_find_holder(const char *path, struct found_mount *out)
{
	*out = (struct found_mount){ .entry = { .mnt_fsname = out->fsname,
						.mnt_dir = out->dir,
						.mnt_type = out->type,
						.mnt_opts = out->options } };
	each(true, take_if_holder, &(struct holder_search){ path, out });
	return out->dir[0];
}
