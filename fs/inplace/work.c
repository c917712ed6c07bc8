/* The steps that `compress` and `uncompress` have in common. */
#include "fs/inplace/work.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/crc.h"
#include "base/io.h"
#include "fs/fuse/mount_options.h"

/* A killed run may have left a `pleatfs mount`, which shares its lock. */
#define LOCK_WAIT_NS (2 * SECOND_NS)

enum { LOCK_PAUSE_US = 10000 };

int work_fail(struct work *work, int err, const char *what, const char *path)
{
	return err ? why_set(work->why, err, "cannot %s %s: %s%s", what, path,
			     strerror(-err),
			     io_is_full(err) ? "; free some space, and run this"
					       " again"
					     : "")
		   : 0;
}

void work_note(struct work *work, const char *format, ...)
{
	struct why note;
	va_list args;

	va_start(args, format);
	vsnprintf(note.text, sizeof(note.text), format, args);
	va_end(args);
	json_array_append_new(json_object_get(work->result, "notes"),
			      job_text(note.text));
}

void work_set_number(struct work *work, const char *key, int64_t number)
{
	json_object_set_new(work->result, key, json_integer(number));
}

int work_enter(struct work *work, enum folder_state state)
{
	struct folder *folder = work->folder;
	int err = folder_sync_beside(folder->dir);
	enum folder_state before = folder->state;

	work->has_begun = true;
	folder->state = state;
	if (!err)
		err = folder_save(folder);
	if (err)
		folder->state = before;
	return work_fail(work, err, "write to", folder->store);
}

int work_open_volume(struct work *work, enum folder_state state)
{
	struct mount_options mount = MOUNT_OPTIONS_DEFAULT;
	int err = mount_options_parse(work->folder->options, &mount, work->why);
	struct volume_options options = {
		.store = { .purpose = "compress or uncompress",
			   .refuse_network = true },
		.codec = mount.codec,
	};

	/* The way out must not depend on a GPU that may have gone. */
	if (state == FOLDER_UNCOMPRESSING)
		options.codec = (struct codec_options){ .accel = ACCEL_CPU };
	if (!err)
		err = volume_open(work->folder->store, &options, &work->volume,
				  work->why);
	if (err)
		return err;
	volume_override_policy(work->volume, &mount.policy);
	volume_keep_directory_times(work->volume);
	return 0;
}

int work_close_volume(struct work *work, int err)
{
	int close_err = work->volume ? volume_close(work->volume) : 0;

	work->volume = NULL;
	return err ?: work_fail(work, close_err, "close", work->folder->store);
}

int work_check_unused(struct work *work)
{
	const struct folder *folder = work->folder;
	const char *path =
		aside_has_directory(folder) ? folder->aside : folder->dir;
	int err = mounting_refuse_others(work, path);

	/* Nobody reaches a file through a sealed directory or a dead mount. */
	if (err || folder_is_sealed(path) ||
	    mounting_at(folder, path) == MOUNTED_DEAD)
		return err;
	return users_refuse(work, path) ?: binds_refuse(work, path);
}

int work_resume(struct work *work, enum folder_state state)
{
	int err = work_check_unused(work);

	if (!err)
		err = mounting_unmount(work, work->folder->dir);
	if (!err)
		err = work_open_volume(work, state);
	return err ?: aside_take(work, state);
}

int work_move(struct work *work, struct in_place_move move)
{
	json_t *report = NULL;

	move.path = work->folder->aside;
	move.progress = work->request->progress;

	int err = transfer_in_place(work->volume, &move, &report, work->why);
	json_t *problems = json_object_get(report, "problems");
	json_t *damaged = json_object_get(report, "damaged");

	work_set_number(work, "moved_files",
			job_number(work->result, "moved_files") +
				job_number(report, "removed_files"));
	json_array_extend(json_object_get(work->result, "problems"), problems);
	json_array_extend(json_object_get(work->result, "damaged"), damaged);
	if (!err && json_array_size(damaged))
		err = why_set(
			work->why, -EIO,
			"damaged files stay in the store; run"
			" 'pleatfs compress' to mount it again, heal or delete"
			" them, and try again");
	else if (!err && json_array_size(problems))
		err = why_set(work->why, -EAGAIN,
			      "not every file could be moved; see to those"
			      " above, and run this again");
	json_decref(report);
	return err;
}

/*
 * A sealed directory cannot be opened, so the lock is one byte of the parent.
 * A directory takes only read locks, so each command takes one and then looks
 * for another's.
 */
static int try_lock(const struct work *work)
{
	const char *name = strrchr(work->folder->dir, '/');
	struct flock ours = { .l_type = F_RDLCK,
			      .l_start = crc32c(0, name, strlen(name)),
			      .l_len = 1 };
	struct flock other = ours;

	other.l_type = F_WRLCK;
	if (fcntl(work->parent_fd, F_OFD_SETLK, &ours) ||
	    fcntl(work->parent_fd, F_OFD_GETLK, &other))
		return -errno;
	if (other.l_type == F_UNLCK)
		return 0;
	ours.l_type = F_UNLCK;
	fcntl(work->parent_fd, F_OFD_SETLK, &ours);
	return -EBUSY;
}

static int lock(struct work *work)
{
	int64_t deadline = monotonic_ns() + LOCK_WAIT_NS;
	char copy[PATH_MAX];
	const char *parent =
		dirname(memcpy(copy, work->folder->dir, sizeof(copy)));
	int err;

	work->parent_fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (work->parent_fd < 0)
		return work_fail(work, -errno, "open", parent);
	/* The pauses differ, so that two commands do not keep meeting. */
	while ((err = try_lock(work)) == -EBUSY && monotonic_ns() < deadline)
		usleep(LOCK_PAUSE_US + monotonic_ns() % LOCK_PAUSE_US);
	if (err == -EBUSY)
		return why_set(work->why, err,
			       "another pleatfs command is compressing or"
			       " uncompressing %s; let it finish",
			       work->folder->dir);
	return work_fail(work, err, "lock", parent);
}

static bool is_ours(enum mounted mounted)
{
	return mounted == MOUNTED_STORE || mounted == MOUNTED_DEAD;
}

static int load(struct work *work)
{
	struct folder *folder = work->folder;
	int err = folder_load(folder);
	enum mounted mounted = mounting_at(folder, folder->dir);

	/* It was set up with `init` and `mount`. */
	if (err == -ENOENT && is_ours(mounted)) {
		folder->state = FOLDER_COMPRESSED;
		err = 0;
	}
	/* The trial mount of a run that was killed hides the stand-in (I4). */
	if (err == -ENOENT && is_ours(mounting_at(folder, folder->aside))) {
		folder->state = FOLDER_PLAIN;
		err = 0;
	}
	if (err == -ENOENT && folder_is_sealed(folder->dir))
		return why_set(work->why, err,
			       "the store of %s is missing; put it back, or"
			       " restore a backup, as the directory %s",
			       folder->dir, folder->store);
	if (err == -ENOENT)
		return 0;
	if (err == -EUCLEAN)
		return why_set(work->why, err,
			       "%s/" FOLDER_RECORD_FILE " is damaged; delete it"
			       " and run this again, or copy the files out with"
			       " 'pleatfs export'",
			       folder->store);
	if (err)
		return work_fail(work, err, "read", folder->store);
	if (folder->owner != geteuid())
		return why_set(work->why, -EPERM,
			       "the store %s belongs to another user (uid %u);"
			       " run this as that user",
			       folder->store, folder->owner);
	if (mounted == MOUNTED_OTHER)
		return why_set(work->why, -EBUSY,
			       "%s has another filesystem mounted on it, or was"
			       " moved while it was mounted; unmount it first",
			       folder->dir);
	work->is_known = true;
	return 0;
}

static int prepare(struct work *work)
{
	const char *typed = work->request->dir;
	struct folder *folder = work->folder;
	int err = work_fail(work, folder_locate(typed, folder), "open", typed);

	/* What is made here must be open to its owner. */
	umask(umask(0) & ~S_IRWXU);
	if (!err && chdir("/"))
		err = work_fail(work, -errno, "enter", "/");
	if (!err)
		err = lock(work);
	if (err)
		return err;
	mounting_settle(folder);
	work->result = json_pack("{so so si s[] s[] s[]}", "dir",
				 job_text(folder->dir), "store",
				 job_text(folder->store), "moved_files", 0,
				 "notes", "problems", "damaged");
	if (!work->result)
		return why_set(work->why, -ENOMEM, "out of memory");
	return load(work);
}

static void note_state(struct work *work)
{
	struct folder now = *work->folder;
	const struct shell_word dir = folder_quote(now.dir);
	struct why advice;

	if (folder_load(&now) || mounting_at(&now, now.dir) != MOUNTED_NOTHING)
		return;
	if (!aside_has_directory(&now)) {
		folder_advise(&now, &advice);
		work_note(work, "%s", advice.text);
		return;
	}
	work_note(work,
		  "%s is closed for now, and each file is in %s or in the store"
		  " %s; to finish in either direction, run: pleatfs compress"
		  " %s, or: pleatfs uncompress %s",
		  now.dir, now.aside, now.store, dir.text, dir.text);
}

int work_run(const struct inplace_request *request, struct folder *folder_out,
	     int (*run)(struct work *work), json_t **result_out,
	     struct why *why)
{
	struct work work = { .request = request,
			     .folder = folder_out,
			     .parent_fd = -1,
			     .why = why };
	int err = work_close_volume(&work, prepare(&work) ?: run(&work));

	if (err && work.has_begun)
		note_state(&work);
	if (!err && work.is_caller_in_it)
		work_note(&work, "to see the files from this shell, run: cd"
				 " \"$PWD\"");
	if (work.parent_fd >= 0)
		close(work.parent_fd);
	if (err && !work.has_begun)
		json_decref(work.result);
	else
		*result_out = work.result;
	return err;
}
