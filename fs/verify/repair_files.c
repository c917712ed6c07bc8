#include "fs/verify/repair_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/store/packs.h"

#define KEPT_DIR_FORMAT "damaged.%u"
#define REPORT_FILE "report.json"

enum { BLOCK_BYTES = 4096, READ_TRIES = 3 };

/*
 * Retries unreadable blocks one at a time. Returns 1 if some had to be replaced
 * with zeros.
 */
static int read_with_retries(int fd, uint8_t *bytes, size_t size,
			     uint64_t offset)
{
	int err = io_read(fd, bytes, size, offset), has_zeros = 0;

	if (err != -EIO)
		return err;
	for (size_t at = 0; at < size; at += BLOCK_BYTES) {
		size_t step = MIN(size - at, (size_t)BLOCK_BYTES);

		err = -EIO;
		for (int tries = 0; err == -EIO && tries < READ_TRIES; tries++)
			err = io_read(fd, bytes + at, step, offset + at);
		if (err && err != -EIO)
			return err;
		if (err)
			memset(bytes + at, 0, step);
		has_zeros |= err != 0;
	}
	return has_zeros;
}

static int copy_bytes(int from, int to)
{
	uint8_t bytes[16 * BLOCK_BYTES];
	uint64_t size = 0;
	int err = io_size(from, &size), has_zeros = 0;

	for (uint64_t at = 0; !err && at < size; at += sizeof(bytes)) {
		size_t step = MIN(size - at, sizeof(bytes));
		int got = read_with_retries(from, bytes, step, at);

		has_zeros |= got > 0;
		err = got < 0 ? got : io_write(to, bytes, step, at);
	}
	return err ? err : has_zeros;
}

static int copy_file(int from_dir_fd, int to_dir_fd, const char *name,
		     bool durably)
{
	int from = io_open(from_dir_fd, name, O_RDONLY);

	if (from < 0)
		return from == -ENOENT ? 0 : from;

	int to = io_open(to_dir_fd, name, O_WRONLY | O_CREAT | O_EXCL);
	int result = to < 0 ? to : copy_bytes(from, to);

	if (result >= 0 && durably && io_sync(to))
		result = -EIO;
	if (to >= 0)
		close(to);
	if (to >= 0 && result < 0)
		io_remove(to_dir_fd, name);
	close(from);
	return result;
}

int repair_copy_file(int from_dir_fd, int to_dir_fd, const char *name)
{
	return copy_file(from_dir_fd, to_dir_fd, name, false);
}

int repair_remove_scratch(int dir_fd, const char *name)
{
	int fd = io_open(dir_fd, name, O_RDONLY | O_DIRECTORY);

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;

	DIR *dir = fdopendir(fd);
	int err = 0;

	if (!dir) {
		close(fd);
		return -ENOMEM;
	}
	for (const struct dirent *entry; !err && (entry = readdir(dir));) {
		if (entry->d_name[0] != '.')
			err = io_remove(fd, entry->d_name);
		if (err == -EISDIR)
			err = repair_remove_scratch(fd, entry->d_name);
	}
	closedir(dir);
	return !err && unlinkat(dir_fd, name, AT_REMOVEDIR) ? -errno : err;
}

static int open_kept(struct kept *kept)
{
	const struct store *store = kept->check->store;
	char name[32], *path;

	if (kept->fd >= 0)
		return 0;
	kept->fd = -EEXIST;
	for (unsigned number = 1; kept->fd == -EEXIST; number++) {
		snprintf(name, sizeof(name), KEPT_DIR_FORMAT, number);
		kept->fd = io_make_dir(store->dir_fd, name);
	}
	if (kept->fd < 0)
		return kept->fd;
	if (asprintf(&path, "%s/%s", store->path, name) < 0)
		return -ENOMEM;
	kept->check->findings->kept = job_text(path);
	free(path);
	return 0;
}

static int keep(struct kept *kept, const char *name, bool may_link)
{
	int store_fd = kept->check->store->dir_fd;

	if (faccessat(store_fd, name, F_OK, 0))
		return errno == ENOENT ? 0 : -errno;

	int err = open_kept(kept);
	if (err)
		return err;
	if (!may_link || linkat(store_fd, name, kept->fd, name, 0))
		err = copy_file(store_fd, kept->fd, name, true);
	/*
	 * EEXIST means that an earlier attempt kept the file, and then ran out
	 * of space.
	 */
	return err < 0 && err != -EEXIST ? err : io_sync(kept->fd);
}

/* The superblock is written in place, so a link would change with it. */
int kept_add(struct kept *kept, const char *name)
{
	return keep(kept, name, strcmp(name, SUPERBLOCK_FILE) != 0);
}

/*
 * The metadata copy is not linked either, because a writer truncates it to its
 * last seal.
 */
int kept_add_damaged(struct kept *kept)
{
	const unsigned *counts = kept->check->findings->counts;
	int err = counts[PART_COPY] ? keep(kept, COPY_FILE, false) : 0;

	if (!err && counts[PART_SUPERBLOCK])
		err = kept_add(kept, SUPERBLOCK_FILE);
	return err;
}

struct linking {
	int from_fd, to_fd;
};

static int link_pack(void *arg, uint64_t id)
{
	const struct linking *linking = arg;
	struct pack_name name = pack_name(id);

	return linkat(linking->from_fd, name.text, linking->to_fd, name.text, 0)
		       ? -errno
		       : 0;
}

int kept_link_packs(struct kept *kept)
{
	const struct store *store = kept->check->store;
	int err = open_kept(kept);
	int fd = err ? err : io_make_dir(kept->fd, PACKS_DIR);

	if (fd < 0)
		return fd;
	err = verify_each_pack_file(store, link_pack,
				    &(struct linking){ store->packs_fd, fd });
	if (err == -EPERM || err == -EOPNOTSUPP || err == -EXDEV) {
		log_line(LOG_WARNING,
			 "the packs cannot be linked; to be able to try again,"
			 " copy %s/" PACKS_DIR " before you mount the store",
			 store->path);
		err = 0;
	}
	if (!err)
		err = io_sync(fd);
	close(fd);
	return err;
}

int kept_take_pack(struct kept *kept, uint64_t id)
{
	int packs_fd = kept->check->store->packs_fd;
	int err = open_kept(kept);

	if (!err)
		err = io_move(packs_fd, kept->fd, pack_name(id).text);
	if (!err)
		err = io_sync(kept->fd);
	return err ? err : io_sync(packs_fd);
}

int kept_write_report(struct kept *kept)
{
	int err = open_kept(kept);
	int fd = err ? err : io_open(kept->fd, REPORT_FILE, O_WRONLY | O_CREAT);

	if (fd < 0)
		return fd;

	json_t *report = findings_to_json(kept->check->findings);
	char *text = json_dumps(report, JSON_INDENT(2));

	err = text ? io_write(fd, text, strlen(text), 0) : -ENOMEM;
	if (!err)
		err = io_sync(fd);
	close(fd);
	free(text);
	json_decref(report);
	return err ? err : io_sync(kept->fd);
}

void kept_close(struct kept *kept)
{
	if (kept->fd >= 0)
		close(kept->fd);
}
