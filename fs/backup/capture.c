/*
 * Both ends of job_backup. Its request names the caller's scratch directory, by
 * its `path`, `device` and `ino`.
 */
#include "fs/backup/capture.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"
#include "fs/volume/pins.h"
#include "meta/clone.h"

static int watch_copying(void *arg, uint64_t done_bytes, uint64_t total_bytes)
{
	struct job_progress *progress = arg;

	progress->total_bytes = total_bytes;
	progress->done_bytes = done_bytes;
	return progress->stop ? -EINTR : 0;
}

static int copy_database(struct volume *volume, struct meta_db *db, int dir_fd,
			 struct job_progress *progress, struct why *why)
{
	const struct meta_options to = {
		.dir_fd = dir_fd,
		.identity = volume_store(volume)->label.identity,
	};

	job_begin_step(progress, "copying metadata", 0);

	int err = meta_clone_begin(db, &to, watch_copying, progress);
	if (io_is_full(err))
		return why_set(why, err,
			       "no room for a copy of the metadata; set TMPDIR"
			       " to a directory with the size of " DATABASE_FILE
			       " free");
	if (err == -EIO)
		return why_set(why, err,
			       "cannot read the store's metadata; run 'pleatfs"
			       " verify' on it");
	return err;
}

/* A daemon in another mount namespace would write to some other place. */
static bool is_callers_directory(const struct job *job, int fd)
{
	struct stat dir, file;

	return !fstat(fd, &dir) &&
	       (json_int_t)dir.st_dev == job_number(job->request, "device") &&
	       (json_int_t)dir.st_ino == job_number(job->request, "ino") &&
	       !fstatat(fd, DATABASE_FILE, &file, AT_SYMLINK_NOFOLLOW) &&
	       !file.st_size;
}

static int open_callers_directory(struct job *job)
{
	/*
	 * The daemon writes there with its own rights, and must not lend them.
	 */
	if (job->caller.uid && job->caller.uid != geteuid())
		return why_set(&job->why, -EPERM,
			       "permission denied: only root and the user who"
			       " mounted the store may back it up");

	char *path = job_unpack_bytes(json_object_get(job->request, "path"));
	int fd = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	free(path);
	if (is_callers_directory(job, fd))
		return fd;
	if (fd >= 0)
		close(fd);
	return why_set(&job->why, -EXDEV,
		       "the mount's daemon cannot reach this command's scratch"
		       " directory; set TMPDIR to a place that both can, or"
		       " unmount first");
}

static int commit_and_seal(struct job *job)
{
	if (volume_store(job->volume)->read_only)
		return 0;

	int err = volume_sync(job->volume);
	if (err)
		return why_set(&job->why, err,
			       "cannot commit the latest changes (%s); unmount"
			       " the store and back up what it holds",
			       strerror(-err));
	/*
	 * A pack that stays open is sent as far as it goes, so this may fail.
	 */
	volume_seal_packs(job->volume);
	return 0;
}

static int copy_and_pin(struct job *job, int dir_fd,
			struct pack_pins **pins_out)
{
	struct volume_view view;
	int err = commit_and_seal(job);

	if (!err)
		err = job_freeze(job, &view);
	if (err)
		return err;
	err = pins_open(job->volume, &view, pins_out);
	if (!err)
		err = copy_database(job->volume, view.db, dir_fd,
				    &job->progress, &job->why);
	volume_view_close(job->volume, &view);
	return err;
}

static int run(struct job *job)
{
	struct pack_pins *pins = NULL;
	int dir_fd = open_callers_directory(job);

	if (dir_fd < 0)
		return dir_fd;

	int err = copy_and_pin(job, dir_fd, &pins);
	close(dir_fd);
	if (!err)
		job_begin_step(&job->progress, BACKUP_HOLDING, 0);
	while (!err && !job->progress.stop)
		nanosleep(&(struct timespec){ .tv_nsec = 20 * MS_NS }, NULL);
	pins_close(pins);
	job->result = json_object();
	return err;
}

const struct job_kind job_backup = { .name = "backup",
				     .run = run,
				     .opens_packs = true };

static int find_mounted_store(struct capture *capture, struct why *why)
{
	const struct backup_mount *mount = capture->request->mount;
	struct host_kind host;
	struct stat status;

	host_identify(mount->fd, &host);
	snprintf(capture->path, sizeof(capture->path), "%s", host.backing);
	capture->dir_fd =
		open(host.backing, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (capture->dir_fd < 0 && errno == EACCES)
		return why_set(why, -EACCES,
			       "permission denied: only the store's owner and"
			       " root may back it up");
	if (capture->dir_fd < 0 || fstat(capture->dir_fd, &status) ||
	    status.st_dev != mount->store_device ||
	    status.st_ino != mount->store_ino)
		return why_set(
			why, -EXDEV,
			"cannot find the store behind the mount; a backup"
			" reads the store's own files, so run it where"
			" they can be seen, and not on a mounted backup");
	return 0;
}

static int open_unmounted_store(struct capture *capture, struct why *why)
{
	const struct volume_options options = {
		.store = { .purpose = "backup", .read_only = true },
		.codec.accel = ACCEL_CPU,
	};
	int err = volume_open(capture->request->store, &options,
			      &capture->volume, why);

	if (err)
		return err;

	const struct store *store = volume_store(capture->volume);
	snprintf(capture->path, sizeof(capture->path), "%s", store->path);
	capture->dir_fd = io_open(store->dir_fd, ".", O_RDONLY | O_DIRECTORY);
	return MIN(capture->dir_fd, 0);
}

int capture_open(const struct backup_request *request, struct capture *out,
		 struct why *why)
{
	*out = (struct capture){ .request = request,
				 .dir_fd = -1,
				 .packs_fd = -1,
				 .scratch = SCRATCH_CLOSED };

	int err = request->mount ? find_mounted_store(out, why)
				 : open_unmounted_store(out, why);
	if (err)
		return err;
	out->packs_fd = io_open(out->dir_fd, PACKS_DIR, O_RDONLY | O_DIRECTORY);
	return out->packs_fd == -ENOENT ? 0 : MIN(out->packs_fd, 0);
}

static bool is_in_mount(const struct capture *capture, const char *path)
{
	const struct backup_mount *mount = capture->request->mount;
	struct stat status, mounted;

	return mount && !stat(path, &status) && !fstat(mount->fd, &mounted) &&
	       status.st_dev == mounted.st_dev;
}

int capture_refuse_inside(const struct capture *capture, const char *path,
			  struct why *why)
{
	char copy[PATH_MAX], real[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	if (!realpath(path, real) && !realpath(dirname(copy), real))
		return 0;
	if (is_in_mount(capture, real))
		return why_set(why, -EINVAL,
			       "%s is inside the mount; choose a place outside"
			       " it",
			       path);

	int size = (int)store_find_enclosing(real);
	if (!size)
		return 0;
	return why_set(why, -EINVAL,
		       "%s is inside the store %.*s; choose a place outside it",
		       path, size, real);
}

static int copy_from_daemon(struct capture *capture,
			    struct job_progress *progress, struct why *why)
{
	const struct backup_mount *mount = capture->request->mount;
	const struct scratch *scratch = &capture->scratch;
	struct stat store, dir;

	if (fstat(capture->dir_fd, &store) || fstat(scratch->dir_fd, &dir))
		return -errno;
	/*
	 * Root's directory would be closed to the daemon of an ordinary user.
	 */
	if (!geteuid() && store.st_uid &&
	    (fchown(scratch->fd, store.st_uid, -1) ||
	     fchown(scratch->dir_fd, store.st_uid, -1)))
		return -errno;

	json_t *request = json_pack(
		"{so sI sI}", "path", job_pack_bytes(scratch->path), "device",
		(json_int_t)dir.st_dev, "ino", (json_int_t)dir.st_ino);
	int err = request ? mount->hold(mount->fd, request, progress, why)
			  : -ENOMEM;
	json_decref(request);
	return err;
}

static int copy_here(struct capture *capture, struct job_progress *progress,
		     struct why *why)
{
	struct volume_view view;
	int err = volume_view_open(capture->volume, true, &view);

	if (err)
		return err;
	err = copy_database(capture->volume, view.db, capture->scratch.dir_fd,
			    progress, why);
	volume_view_close(capture->volume, &view);
	return err;
}

int capture_take(struct capture *capture, struct job_progress *progress,
		 struct why *why)
{
	const char *place = scratch_default_place();
	struct timespec now;
	struct label label;

	/* The daemon would wait for itself. */
	if (is_in_mount(capture, place))
		return why_set(why, -EINVAL,
			       "%s is inside the mount; set TMPDIR to a"
			       " directory outside it",
			       place);
	clock_gettime(CLOCK_REALTIME, &now);
	capture->time_ns = now.tv_sec * SECOND_NS + now.tv_nsec;

	int err = scratch_create(place, &capture->scratch, why);
	if (!err)
		err = capture->volume
			      ? copy_here(capture, progress, why)
			      : copy_from_daemon(capture, progress, why);
	if (err)
		return err;
	/*
	 * Read after the copy, so that it has every feature that the copy uses.
	 */
	if (!store_peek(capture->dir_fd, &label))
		return store_needs_repair(capture->path,
					  "the superblock is damaged", why);
	capture->identity = label.identity;
	err = scratch_open_meta(&capture->scratch, &capture->identity);
	scratch_unlink(&capture->scratch);
	return err;
}

void capture_close(struct capture *capture)
{
	scratch_close(&capture->scratch);
	if (capture->packs_fd >= 0)
		close(capture->packs_fd);
	if (capture->dir_fd >= 0)
		close(capture->dir_fd);
	if (capture->volume)
		volume_close(capture->volume);
}
