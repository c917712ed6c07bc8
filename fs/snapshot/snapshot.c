#include "fs/snapshot/snapshot.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/store/packs.h"
#include "fs/volume/pins.h"
#include "meta/clone.h"

#define COPY_STEP_BYTES (1 * MIB)

/* FAT keeps times to two seconds. */
enum { APART_SECONDS = 3 };

struct snapshot {
	struct job *job;
	const struct store *from;
	struct store *to;
	struct meta_counters counters;
	uint64_t linked_bytes, copied_bytes, missing_packs;
};

static int copy_bytes(int from_fd, int to_fd, uint64_t size)
{
	uint8_t *buffer = malloc(COPY_STEP_BYTES);
	int err = buffer ? 0 : -ENOMEM;

	for (uint64_t at = 0; !err && at < size; at += COPY_STEP_BYTES) {
		size_t step = MIN(size - at, (uint64_t)COPY_STEP_BYTES);

		err = io_read(from_fd, buffer, step, at);
		if (!err)
			err = io_write(to_fd, buffer, step, at);
	}
	free(buffer);
	return err ? err : io_sync(to_fd);
}

/* This only spares rsync work, so a host that keeps no times is no failure. */
static void set_mtime(int dir_fd, const char *name, struct timespec mtime)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, mtime };

	utimensat(dir_fd, name, times, AT_SYMLINK_NOFOLLOW);
}

/*
 * A pack that was cut short is copied as far as it goes. A sealed one keeps its
 * size and its time, by which rsync knows that it need not send it again.
 */
static int copy_pack(struct snapshot *snapshot, const struct meta_pack *pack,
		     bool is_sealed)
{
	struct pack_name name = pack_name(pack->id);
	int from_fd = io_open(snapshot->from->packs_fd, name.text, O_RDONLY);
	uint64_t size =
		is_sealed ? roundup(pack->bytes, PAGE_BYTES) : pack->bytes;
	struct stat status;

	if (from_fd < 0)
		return from_fd;

	int to_fd = io_open(snapshot->to->packs_fd, name.text,
			    O_WRONLY | O_CREAT | O_EXCL);
	int err = MIN(to_fd, 0);
	if (!err && fstat(from_fd, &status))
		err = -errno;
	if (!err)
		err = copy_bytes(from_fd, to_fd,
				 MIN(size, (uint64_t)status.st_size));
	if (!err && is_sealed)
		set_mtime(snapshot->to->packs_fd, name.text, status.st_mtim);
	if (to_fd >= 0)
		close(to_fd);
	close(from_fd);
	return err;
}

static int carry_pack(struct snapshot *snapshot, const struct meta_pack *pack)
{
	struct pack_name name = pack_name(pack->id);
	bool is_sealed = pack->id < snapshot->counters.of[COUNTER_OPEN_PACK];
	int from_fd = snapshot->from->packs_fd;

	if (from_fd < 0 ||
	    (faccessat(from_fd, name.text, F_OK, 0) && errno == ENOENT)) {
		snapshot->missing_packs++;
		return 0;
	}
	if (is_sealed &&
	    !linkat(from_fd, name.text, snapshot->to->packs_fd, name.text, 0)) {
		snapshot->linked_bytes += pack->bytes;
		return 0;
	}
	/*
	 * The pack is still open, or linking failed: DEST is on another
	 * filesystem or on one without hard links, or the pack has too many
	 * links.
	 */
	snapshot->copied_bytes += pack->bytes;
	return copy_pack(snapshot, pack, is_sealed);
}

static int carry_packs(struct snapshot *snapshot, struct pack_pins *pins)
{
	struct job_progress *progress = &snapshot->job->progress;

	job_begin_step(progress, "packs",
		       snapshot->counters.of[COUNTER_PACK_BYTES]);
	for (const struct meta_pack *pack; (pack = pins_next(pins));) {
		int err = progress->stop ? -EINTR : carry_pack(snapshot, pack);

		if (err)
			return err;
		progress->done_bytes += pack->bytes;
	}
	return io_sync(snapshot->to->packs_fd);
}

static int watch_database(void *arg, uint64_t done_bytes, uint64_t total_bytes)
{
	struct job_progress *progress = arg;

	progress->total_bytes = total_bytes;
	progress->done_bytes = done_bytes;
	return progress->stop ? -EINTR : 0;
}

static int capture(struct snapshot *snapshot, struct pack_pins **pins_out)
{
	struct job *job = snapshot->job;
	const struct meta_options draft = {
		.dir_fd = snapshot->to->packs_fd,
		.identity = snapshot->to->label.identity,
	};
	struct volume_view view;

	job_begin_step(&job->progress, "metadata", 0);

	int err = job_freeze(job, &view);
	if (err)
		return err;
	err = meta_counters_get(view.db, &snapshot->counters);
	if (!err)
		err = pins_open(job->volume, &view, pins_out);
	if (!err)
		err = meta_clone_begin(view.db, &draft, watch_database,
				       &job->progress);
	volume_view_close(job->volume, &view);
	return err;
}

static int place_database(const struct store *to)
{
	int fd = io_open(to->packs_fd, DATABASE_FILE, O_RDWR);

	if (fd < 0)
		return fd;

	int err = io_sync(fd);
	close(fd);
	if (!err)
		err = io_move(to->packs_fd, to->dir_fd, DATABASE_FILE);
	if (!err)
		err = io_sync(to->packs_fd);
	return err ? err : io_sync(to->dir_fd);
}

/*
 * These files are not the source's, but may have the same sizes. rsync would
 * skip one whose time is also in the same second, and leave a mix of two
 * stores. So each gets a time that the source's file does not have, and never
 * will.
 */
static void date_own_files(const struct snapshot *snapshot)
{
	static const char *const names[] = { SUPERBLOCK_FILE, DATABASE_FILE,
					     WAL_FILE, COPY_FILE };

	for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
		struct timespec mtime;
		struct stat source;

		clock_gettime(CLOCK_REALTIME, &mtime);
		mtime.tv_sec -= APART_SECONDS;
		if (!fstatat(snapshot->from->dir_fd, names[i], &source, 0) &&
		    llabs(source.st_mtime - mtime.tv_sec) < APART_SECONDS)
			mtime.tv_sec = source.st_mtime - APART_SECONDS;
		set_mtime(snapshot->to->dir_fd, names[i], mtime);
	}
}

static int fill(struct snapshot *snapshot)
{
	struct store *to = snapshot->to;
	struct store_identity *identity = &to->label.identity;
	struct pack_pins *pins = NULL;

	identity->compatible = snapshot->from->label.identity.compatible;
	identity->incompatible = snapshot->from->label.identity.incompatible;

	const struct meta_options options = { .dir_fd = to->dir_fd,
					      .identity = *identity };
	int err = capture(snapshot, &pins);
	if (!err)
		err = carry_packs(snapshot, pins);
	pins_close(pins);
	if (!err)
		err = place_database(to);
	if (!err)
		err = meta_clone_finish(&options, &to->label.commit);
	if (!err)
		err = store_write_superblock(to);
	if (!err)
		date_own_files(snapshot);
	return err;
}

static int make(struct snapshot *snapshot, const char *dest)
{
	struct job *job = snapshot->job;
	bool existed = !access(dest, F_OK);
	int err = store_create(dest, &snapshot->to, &job->why);

	if (err)
		return err;
	err = fill(snapshot);
	if (err)
		store_unmake(snapshot->to);
	store_close(snapshot->to);
	if (err && !existed)
		rmdir(dest);
	if (err == -EINTR)
		return why_set(&job->why, err,
			       "interrupted; no snapshot was made");
	return err ? why_set(&job->why, err, "cannot make a snapshot in %s: %s",
			     dest, strerror(-err))
		   : 0;
}

/*
 * Checks that `dest` means the same directory to the daemon as to the command.
 * It may not if the two are in different mount namespaces.
 */
static int check_dest(struct job *job, const char *dest)
{
	const char *store = volume_store(job->volume)->path;
	size_t store_bytes = strlen(store);
	char *parent = strdup(dest);
	struct stat status;

	if (!parent)
		return -ENOMEM;

	int err = stat(dirname(parent), &status) ? -errno : 0;
	free(parent);
	if (!err &&
	    ((json_int_t)status.st_dev != job_number(job->request, "device") ||
	     (json_int_t)status.st_ino != job_number(job->request, "ino")))
		err = -EXDEV;
	if (err)
		return why_set(&job->why, err,
			       "the mount's daemon cannot reach %s; choose"
			       " another place, or unmount first",
			       dest);
	if (!strncmp(dest, store, store_bytes) && dest[store_bytes] == '/')
		return why_set(
			&job->why, -EINVAL,
			"%s is inside the store; choose a place outside it",
			dest);
	return 0;
}

static int prepare(struct job *job)
{
	/*
	 * The daemon writes DEST with its own rights, and must not lend those
	 * to another user.
	 */
	if (job->caller.uid && job->caller.uid != geteuid())
		return why_set(&job->why, -EPERM,
			       "permission denied: only root and the user who"
			       " mounted the store may snapshot it");
	if (job->ino != ROOT_INO)
		return why_set(
			&job->why, -EINVAL,
			"a snapshot is of a whole store; name the store or"
			" its mountpoint");
	if (volume_store(job->volume)->read_only)
		return 0;

	int err = volume_sync(job->volume);
	if (err)
		return why_set(&job->why, err,
			       "cannot commit the latest changes (%s); unmount"
			       " the store and snapshot what it holds",
			       strerror(-err));
	return 0;
}

static int run(struct job *job)
{
	struct snapshot snapshot = { .job = job,
				     .from = volume_store(job->volume) };
	const uint64_t *counters = snapshot.counters.of;
	char *dest = job_unpack_bytes(json_object_get(job->request, "dest"));
	int err = dest && dest[0] == '/' ? prepare(job) : -EINVAL;

	if (!err)
		err = check_dest(job, dest);
	/*
	 * If sealing fails, the open packs are copied instead of linked, so the
	 * failure is ignored.
	 */
	if (!err) {
		volume_seal_packs(job->volume);
		err = make(&snapshot, dest);
	}
	if (!err)
		job->result = json_pack(
			"{so sI sI sI sI sI}", "path", job_text(dest), "files",
			(json_int_t)counters[COUNTER_FILES], "logical_bytes",
			(json_int_t)counters[COUNTER_LOGICAL_BYTES],
			"linked_bytes", (json_int_t)snapshot.linked_bytes,
			"copied_bytes", (json_int_t)snapshot.copied_bytes,
			"missing_packs", (json_int_t)snapshot.missing_packs);
	free(dest);
	return err;
}

const struct job_kind job_snapshot = { .name = "snapshot",
				       .run = run,
				       .opens_packs = true };
