#include "tests/unit/meta_rig.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crc.h"

int rig_setup_empty(void **state)
{
	const char *scratch = getenv("TMPDIR");
	struct rig *rig = calloc(1, sizeof(*rig));

	if (!rig)
		return -1;
	*state = rig;
	snprintf(rig->path, sizeof(rig->path), "%s/pleatfs-unit-XXXXXX",
		 scratch ? scratch : "/var/tmp");
	assert_non_null(mkdtemp(rig->path));
	return 0;
}

int rig_setup(void **state)
{
	const struct meta_inode root = { .ino = ROOT_INO,
					 .mode = S_IFDIR | 0755,
					 .nlink = 2,
					 .parent = ROOT_INO };

	if (rig_setup_empty(state))
		return -1;

	struct rig *rig = *state;
	OK(store_create(rig->path, &rig->store, NULL));
	rig->options.dir_fd = rig->store->dir_fd;
	rig->options.identity = rig->store->label.identity;
	OK(meta_create(&rig->options, &root));
	OK(store_write_superblock(rig->store));
	return rig_reopen(rig, false);
}

static int remove_entry(const char *path, const struct stat *status, int type,
			struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	return remove(path);
}

int rig_teardown(void **state)
{
	struct rig *rig = *state;

	rig_close(rig);
	store_close(rig->store);

	int failed = nftw(rig->path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	free(rig);
	return failed;
}

void rig_close(struct rig *rig)
{
	meta_close(rig->meta);
	rig->meta = NULL;
	rig->db = NULL;
}

int rig_reopen(struct rig *rig, bool read_only)
{
	rig_close(rig);
	rig->options.read_only = read_only;

	int err = meta_open(&rig->options, &rig->meta);
	if (!err)
		rig->db = meta_writer(rig->meta);
	return err;
}

static int add_file(struct rig *rig)
{
	uint64_t *counters = meta_counters(rig->meta)->of;
	uint64_t ino = counters[COUNTER_NEXT_INO]++;
	struct meta_inode inode = {
		.ino = ino, .mode = S_IFREG | 0644, .nlink = 1, .size = 7 * ino
	};
	struct meta_dirent entry = { .parent = ROOT_INO,
				     .cookie = counters[COUNTER_NEXT_COOKIE]++,
				     .ino = ino,
				     .type = DT_REG };

	snprintf(entry.name, sizeof(entry.name), "%" PRIu64, ino);

	int err = meta_inode_put(rig->db, &inode);
	return err ? err : meta_dirent_put(rig->db, &entry);
}

int rig_add_files(struct rig *rig, int count)
{
	int err = meta_begin(rig->meta);

	while (!err && count--)
		err = add_file(rig);
	return meta_commit(rig->meta, err);
}

int rig_count_files(struct meta_db *db)
{
	for (uint64_t ino = ROOT_INO + 1;; ino++) {
		struct meta_dirent entry;
		struct meta_inode inode;
		char name[24];

		snprintf(name, sizeof(name), "%" PRIu64, ino);

		int err = meta_dirent_get(db, ROOT_INO, name, &entry);
		if (err == -ENOENT)
			return (int)ino - ROOT_INO - 1;
		if (!err)
			err = meta_inode_get(db, entry.ino, &inode);
		if (err)
			return err;
		if (entry.ino != ino || inode.size != 7 * ino)
			return -EBADMSG;
	}
}

uint64_t rig_size(struct rig *rig, const char *name)
{
	struct stat status;

	OK(fstatat(rig->options.dir_fd, name, &status, 0));
	return status.st_size;
}

void rig_flip(struct rig *rig, const char *name, uint64_t offset)
{
	int fd = io_open(rig->options.dir_fd, name, O_RDWR);
	uint8_t byte = 0;

	OK(io_read(fd, &byte, 1, offset));
	byte ^= 1 << offset % 8;
	OK(io_write(fd, &byte, 1, offset));
	close(fd);
}

void rig_truncate(struct rig *rig, const char *name, uint64_t size)
{
	int fd = io_open(rig->options.dir_fd, name, O_RDWR);

	OK(io_truncate(fd, size));
	close(fd);
}

static uint32_t digest_file(struct rig *rig, const char *name)
{
	int fd = io_open(rig->options.dir_fd, name, O_RDONLY);
	uint32_t crc = crc32c(0, name, strlen(name));
	uint8_t bytes[PAGE_BYTES];

	for (ssize_t got; (got = read(fd, bytes, sizeof(bytes))) > 0;)
		crc = crc32c(crc, bytes, got);
	close(fd);
	return crc;
}

uint32_t rig_digest(struct rig *rig)
{
	DIR *dir = opendir(rig->path);
	uint32_t sum = 0;

	if (!dir)
		abort();
	for (const struct dirent *entry; (entry = readdir(dir));)
		sum += digest_file(rig, entry->d_name);
	closedir(dir);
	return sum;
}
