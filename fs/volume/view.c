/* Access to the metadata and the volume's status, for whole-volume jobs. */
#include <fcntl.h>
#include <unistd.h>

#include "fs/volume/commit.h"
#include "fs/volume/space.h"

#define PREFETCH_DATABASE_BYTES (256 * MIB)

int volume_view_open(struct volume *volume, bool frozen,
		     struct volume_view *out)
{
	*out = (struct volume_view){ 0 };

	int err = meta_reader_open(volume->meta, &out->db);
	if (err || !frozen)
		return err;

	volume_enter(volume);
	err = volume_leave(volume, commit_freeze(volume, out->db));
	out->frozen = !err;
	if (err)
		volume_view_close(volume, out);
	return err;
}

void volume_view_close(struct volume *volume, struct volume_view *view)
{
	meta_reader_close(view->db);
	if (view->frozen) {
		volume_enter(volume);
		commit_thaw(volume);
		volume_leave(volume, 0);
	}
	*view = (struct volume_view){ 0 };
}

int volume_with_meta(struct volume *volume,
		     int (*use)(struct meta *meta, void *arg), void *arg)
{
	volume_enter(volume);
	commit_take_baton(volume);
	int result = volume_is_latched(volume) ? -EROFS : 0;
	volume_leave(volume, 0);

	if (!result && !volume->store->read_only &&
	    tenure_check(&volume->tenure, volume->store))
		result = -EIO;
	if (!result)
		result = use(volume->meta, arg);

	volume_enter(volume);
	/* EIO may come from a failed sync, which must never be retried. */
	if (result == -EIO && !volume->store->read_only)
		volume_latch(volume, result, "work on the database");
	commit_drop_baton(volume);
	volume_leave(volume, 0);
	return result;
}

const struct store *volume_store(struct volume *volume)
{
	return volume->store;
}

struct codec *volume_codec(struct volume *volume)
{
	return volume->codec;
}

void volume_get_status(struct volume *volume, struct volume_status *out)
{
	static const char *const metadata[] = {
		SUPERBLOCK_FILE, LOCK_FILE, DATABASE_FILE,
		WAL_FILE,	 COPY_FILE, COPY_DRAFT_FILE,
		HEALTH_FILE,	 PACKS_DIR, "."
	};
	int dir_fd = volume->store->dir_fd;

	volume_enter(volume);
	*out = (struct volume_status){ .counters =
					       commit_last(volume)->counters,
				       .errors = volume->health.errors,
				       .latched = volume_is_latched(volume),
				       .copy = meta_copy_state(volume->meta) };
	out->lacking_bytes = space_lacking_bytes(volume);
	volume_leave(volume, 0);

	uint64_t pack_bytes = out->counters.of[COUNTER_PACK_BYTES];
	out->stored_bytes = meta_stored_bytes(&out->counters);
	out->dead_bytes = pack_bytes - MIN(pack_bytes, out->stored_bytes);
	for (size_t i = 0; i < ARRAY_COUNT(metadata); i++)
		out->metadata_bytes += io_disk_bytes(dir_fd, metadata[i]);
	out->reserve_bytes = io_disk_bytes(dir_fd, RESERVE_FILE) +
			     packs_spare_bytes(volume->packs);
	codec_get_counts(volume->codec, &out->codec);
}

void volume_prefetch_metadata(struct volume *volume)
{
	/*
	 * Closing any descriptor of a file drops the process's POSIX locks on
	 * it. That is harmless here, because our VFS takes none.
	 */
	int fd = io_open(volume->store->dir_fd, DATABASE_FILE, O_RDONLY);
	uint64_t size;

	if (fd < 0)
		return;
	if (!io_size(fd, &size) && size <= PREFETCH_DATABASE_BYTES)
		io_start_read(fd, 0, size);
	close(fd);
}
