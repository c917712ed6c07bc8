/* Brings the packs back to the last commit after a crash. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/store/pack_state.h"

enum {
	/*
	 * Recovery looks this many ids past the last pack that it knows of. A
	 * crash leaves fewer consecutive ids than this without a file.
	 */
	RECOVERY_GAP = 64,
};

static int recover_pack(int dir_fd, struct meta_db *db, uint64_t id)
{
	struct meta_pack row;
	struct stat status;
	int err = meta_pack_get(db, id, &row);

	if (err)
		return err == -ENOENT ? io_remove(dir_fd, pack_name(id).text)
				      : err;

	int fd = io_open(dir_fd, pack_name(id).text, O_RDWR);
	if (fd < 0)
		return fd;

	off_t kept = (off_t)whole_blocks(row.bytes);
	err = fstat(fd, &status) ? -errno : 0;
	/* If the pack has a hard link, its tail may be another store's data. */
	if (!err && status.st_size > kept && status.st_nlink == 1)
		err = io_truncate(fd, kept);
	if (!err)
		err = io_sync(fd);
	close(fd);
	return err;
}

int packs_recover(int dir_fd, struct meta_db *db, uint64_t open_id,
		  uint64_t *next_id)
{
	int err = 0;

	/* The ids were handed out by one writer, so the range is short. */
	if (*next_id - open_id > 1U << 20)
		return -EUCLEAN;
	for (uint64_t id = open_id; !err && id < *next_id + RECOVERY_GAP;
	     id++) {
		if (faccessat(dir_fd, pack_name(id).text, F_OK, 0)) {
			err = errno == ENOMEM ? -ENOMEM : 0;
			continue;
		}
		*next_id = MAX(*next_id, id + 1);
		err = recover_pack(dir_fd, db, id);
	}
	return err ? err : io_sync(dir_fd);
}
