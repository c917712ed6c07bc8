/* A folder's line in /etc/fstab. */
#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/text.h"
#include "fs/fuse/mount_table.h"
#include "fs/inplace/work.h"

/*
 * Boot waits for the folder, as its services may need it, but goes on without.
 */
#define BOOT_OPTIONS "nofail,x-systemd.before=local-fs.target"

static bool names(const char *field, const char *path)
{
	size_t length = strlen(path);

	return !strncmp(field, path, length) &&
	       !field[length + strspn(field + length, "/")];
}

static bool is_its_line(const struct folder *folder, char *line)
{
	char fields[9 * PATH_MAX];
	FILE *table = fmemopen(line, strlen(line), "r");
	struct mntent entry;
	bool found = table &&
		     getmntent_r(table, &entry, fields, sizeof(fields)) &&
		     mounts_is_ours(&entry) &&
		     names(entry.mnt_fsname, folder->store) &&
		     names(entry.mnt_dir, folder->dir);

	if (table)
		fclose(table);
	return found;
}

/* Copies the other lines to `rest`, if given. Returns how many are left out. */
static int sift(const struct folder *folder, FILE *rest)
{
	FILE *table = fopen(FSTAB_PATH, "re");
	size_t capacity = 0;
	char *line = NULL;
	int count = 0;

	if (!table)
		return errno == ENOENT ? 0 : -errno;
	for (ssize_t size; (size = getline(&line, &capacity, table)) > 0;) {
		if (is_its_line(folder, line)) {
			count++;
		} else if (rest) {
			fwrite(line, 1, size, rest);
			fputs(line[size - 1] == '\n' ? "" : "\n", rest);
		}
	}
	if (!feof(table))
		count = -EIO;
	free(line);
	fclose(table);
	return count;
}

bool fstab_has(const struct folder *folder)
{
	return sift(folder, NULL) > 0;
}

static int add_line(const struct folder *folder, FILE *table)
{
	const struct mntent entry = {
		.mnt_fsname = (char *)folder->store,
		.mnt_dir = (char *)folder->dir,
		.mnt_type = "fuse.pleatfs",
		.mnt_opts = text_format("%s," BOOT_OPTIONS, folder->options),
	};
	bool added = entry.mnt_opts && !addmntent(table, &entry);

	free(entry.mnt_opts);
	return added ? 0 : -ENOMEM;
}

static int rewrite(const struct folder *folder, bool wanted)
{
	char *text = NULL, real[PATH_MAX];
	size_t size = 0;
	FILE *table = open_memstream(&text, &size);

	if (!table)
		return -ENOMEM;

	int err = sift(folder, table);
	if (err >= 0)
		err = wanted ? add_line(folder, table) : 0;
	if (ferror(table) | fclose(table))
		err = -ENOMEM;
	if (!err)
		err = automount_write(realpath(FSTAB_PATH, real) ?: FSTAB_PATH,
				      text, size);
	free(text);
	return err;
}

int fstab_set(const struct folder *folder, bool wanted)
{
	/* Two folders may be compressed at once. */
	int fd = open("/etc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return -errno;

	int err = flock(fd, LOCK_EX) ? -errno : rewrite(folder, wanted);
	close(fd);
	return err;
}
