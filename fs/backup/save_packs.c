#include "fs/backup/save_packs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/store/packs.h"
#include "meta/db_page.h"

enum { NO_STAMP = 0 };

/*
 * A sealed pack never changes, so a file with the same inode, size and time
 * still has the hash that an earlier backup found. Its id alone would not do,
 * since a snapshot, a restored store or a copy uses the same ids for other
 * packs.
 */
static uint64_t stamp_of(const struct stat *file)
{
	const uint64_t facts[] = { file->st_ino, file->st_size,
				   file->st_mtim.tv_sec,
				   file->st_mtim.tv_nsec };
	struct sha256 hash = sha256(facts, sizeof(facts));
	uint64_t stamp;

	memcpy(&stamp, &hash, sizeof(stamp));
	return stamp | 1;
}

/* Returns 1 if the previous backup's object for this pack will do. */
static int reuse_pack(struct pack_saving *saving, const struct dest *dest,
		      struct catalog_pack *pack)
{
	const struct catalog_pack *old =
		catalog_find_pack(saving->previous, pack->id);

	if (pack->stamp == NO_STAMP || !old || old->stamp != pack->stamp ||
	    old->ref.size != pack->ref.size)
		return 0;
	pack->ref = old->ref;
	return sender_reuse(saving->sender, dest, &pack->ref);
}

/* Blocks that the disk cannot read become zeros, which fail their checksums. */
static int read_pack(int dir_fd, const char *name, struct data *pack)
{
	int fd = io_open(dir_fd, name, O_RDONLY);

	if (fd < 0)
		return fd;

	int err = io_read(fd, pack->bytes, pack->size, 0);
	pack->is_sound = !err;
	if (err == -EIO) {
		err = 0;
		for (size_t at = 0; at < pack->size; at += PAGE_BYTES) {
			size_t size = MIN(pack->size - at, PAGE_BYTES);

			if (io_read(fd, pack->bytes + at, size, at))
				memset(pack->bytes + at, 0, size);
		}
	}
	close(fd);
	return err;
}

static int send_pack(struct pack_saving *saving, const struct dest *dest,
		     struct catalog_pack *pack)
{
	struct pack_name name = pack_name(pack->id);
	struct data data = { .bytes = malloc(pack->ref.size + 1),
			     .size = pack->ref.size };
	struct parcel parcel = { .bytes = data.bytes,
				 .size = data.size,
				 .dir_fd = saving->capture->packs_fd };
	int result = data.bytes ? 0 : -ENOMEM;

	if (!result && data.size)
		result = read_pack(parcel.dir_fd, name.text, &data);
	if (!result)
		result = pack_check(saving->checker, pack->id, &data); /* B2 */
	/* The next backup reads a damaged pack again, and reports it again. */
	if (result || !data.is_sound)
		pack->stamp = NO_STAMP;
	if (pack->stamp != NO_STAMP)
		parcel.file = name.text;
	if (result >= 0)
		result = sender_send(saving->sender, dest, &parcel, &pack->ref);
	free(data.bytes);
	return result;
}

static int save_pack(void *arg, size_t index, const struct dest *dest)
{
	struct pack_saving *saving = arg;
	const struct capture *capture = saving->capture;
	struct catalog_pack *pack = &saving->catalog->packs[index];
	uint32_t used_bytes = pack->ref.size;
	struct stat file = { 0 };

	/* A pack that the store has lost is saved as an empty one. */
	if (capture->packs_fd >= 0 &&
	    fstatat(capture->packs_fd, pack_name(pack->id).text, &file, 0) &&
	    errno != ENOENT)
		return -errno;
	pack->ref.size = MIN(file.st_size, roundup(used_bytes, PAGE_BYTES));

	bool is_sealed =
		pack->id <
		meta_counters(capture->scratch.meta)->of[COUNTER_OPEN_PACK];
	if (is_sealed && pack->ref.size == file.st_size)
		pack->stamp = stamp_of(&file);

	int result = reuse_pack(saving, dest, pack);
	if (!result)
		result = send_pack(saving, dest, pack);
	dest->progress->done_bytes += used_bytes;
	return MIN(result, 0);
}

/*
 * Counts the live packs. If `out` is given, it gets their ids and used sizes.
 */
static int list_packs(struct meta_db *db, struct catalog_pack *out,
		      uint64_t *count_out, uint64_t *bytes_out)
{
	struct meta_pack row = { 0 };
	int found;

	*count_out = *bytes_out = 0;
	while ((found = meta_pack_list(db, row.id, &row, 1)) > 0) {
		if (!row.live_bytes)
			continue;
		if (out)
			*out++ = (struct catalog_pack){ .id = row.id,
							.ref.size = row.bytes };
		++*count_out;
		*bytes_out += row.bytes;
	}
	return found;
}

int save_packs(const struct dest *dest, struct pack_saving *saving)
{
	const struct scratch *scratch = &saving->capture->scratch;
	struct meta_db *db = meta_writer(scratch->meta);
	uint64_t database_bytes = 0, count = 0, bytes = 0;
	int err = io_size(scratch->fd, &database_bytes);

	if (!err)
		err = list_packs(db, NULL, &count, &bytes);
	if (!err)
		err = catalog_create(database_bytes / DB_PAGE_BYTES, count,
				     saving->catalog);
	if (!err)
		err = list_packs(db, saving->catalog->packs, &count, &bytes);
	if (err)
		return err;
	job_begin_step(dest->progress, "sending packs", bytes);
	return dest_parallel(dest, count, save_pack, saving);
}
