#include "fs/cli/target.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/cli/absent.h"
#include "fs/cli/progress.h"
#include "fs/cli/remote.h"
#include "fs/folder/folder.h"
#include "fs/fuse/mount_table.h"
#include "fs/fuse/mountpoint.h"

struct greeting {
	int fd; /* -1 if there was no answer */
	struct channel_hello hello;
};

/*
 * Opens `path` and greets its daemon. Returns -ENOTTY if it is not inside a
 * pleatfs mount.
 */
static int greet(const char *path, mode_t type, struct greeting *out)
{
	/*
	 * Without O_DIRECT, opening a small file would make the daemon decode
	 * it, which changes the counts that `stats` reports.
	 */
	int direct = S_ISREG(type) ? O_DIRECT : 0;

	out->fd = open(path,
		       O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | direct);
	if (out->fd < 0)
		return errno == EINVAL ? -ENOTTY : -errno;

	int err = remote_hello(out->fd, &out->hello);
	if (err) {
		close(out->fd);
		out->fd = -1;
	}
	return err;
}

struct wanted_mount {
	char *store_path;
	const struct stat *store;
	struct greeting *found;
};

/*
 * The mount table also lists dead mounts, covered mounts and bind mounts of a
 * subtree. Only a daemon that answers for the root of this store counts.
 */
static int try_mount(void *arg, const struct mntent *mount)
{
	struct wanted_mount *wanted = arg;
	struct greeting greeting = { 0 };

	if (strcmp(mount->mnt_fsname, wanted->store_path) != 0 ||
	    greet(mount->mnt_dir, S_IFDIR, &greeting))
		return 0;
	if (greeting.hello.ino == ROOT_INO &&
	    greeting.hello.store_device == wanted->store->st_dev &&
	    greeting.hello.store_ino == wanted->store->st_ino) {
		*wanted->found = greeting;
		return 1;
	}
	close(greeting.fd);
	return 0;
}

static void greet_mount_of(const char *path, const struct stat *store,
			   struct greeting *out)
{
	struct wanted_mount wanted = { realpath(path, NULL), store, out };

	if (wanted.store_path)
		mounts_each(try_mount, &wanted);
	free(wanted.store_path);
}

/* One store may be kept inside the mount of another. */
static bool is_inner_store(const struct greeting *greeting)
{
	return greeting->hello.ino != ROOT_INO && store_is_at(greeting->fd);
}

static int cannot_open(const char *path, int err, struct why *why)
{
	if (mountpoint_means_death(err))
		return why_set(why, err,
			       "the daemon that served %s is gone; run 'pleatfs"
			       " unmount' on its mountpoint",
			       path);
	if (absent_explain(path, why))
		return err;
	return why_set(why, err, "cannot open %s: %s", path, strerror(-err));
}

int target_open(const char *path, struct target *out, struct why *why)
{
	struct greeting greeting = { .fd = -1 };
	struct stat status;

	*out = (struct target){ .path = path,
				.fd = -1,
				.ino = ROOT_INO,
				.codec.accel = ACCEL_AUTO };
	if (stat(path, &status))
		return cannot_open(path, -errno, why);
	if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
		return why_set(why, -EINVAL,
			       "%s is neither a directory nor a regular file",
			       path);

	int err = greet(path, status.st_mode, &greeting);
	if (!err && is_inner_store(&greeting)) {
		close(greeting.fd);
		greeting.fd = -1;
	}
	if (greeting.fd < 0)
		greet_mount_of(path, &status, &greeting);
	if (greeting.fd < 0 && err && err != -ENOTTY)
		return cannot_open(path, err, why);
	if (greeting.fd < 0)
		return absent_explain(path, why) ? -EMEDIUMTYPE : 0;
	if (greeting.hello.version != CHANNEL_VERSION) {
		close(greeting.fd);
		return why_set(why, -EPROTONOSUPPORT,
			       "%s is served by another version of pleatfs;"
			       " unmount and mount again",
			       path);
	}
	out->fd = greeting.fd;
	out->ino = greeting.hello.ino;
	return 0;
}

int target_open_whole(const char *path, struct target *out, struct why *why)
{
	struct folder folder;

	if (folder_find(path, &folder) || folder.state == FOLDER_COMPRESSED)
		return target_open(path, out, why);
	folder_advise(&folder, why);
	return -EAGAIN;
}

void target_close(struct target *target)
{
	if (target->fd >= 0)
		close(target->fd);
	target->fd = -1;
}

static int run_here(const struct target *target, const struct job_kind *kind,
		    struct job *job)
{
	const struct volume_options options = {
		.store = { .purpose = kind->name,
			   .read_only = !kind->writes,
			   .refuse_network = !target->allow_network },
		.codec = target->codec,
	};
	int err = volume_open(target->path, &options, &job->volume, &job->why);

	if (err)
		return err;

	struct progress *progress = progress_start(&job->progress);
	err = job_run(kind, job);

	int close_err = volume_close(job->volume);
	progress_end(progress);
	if (err || !close_err)
		return err;
	json_decref(job->result);
	return why_set(&job->why, close_err, "cannot write to %s: %s",
		       target->path, strerror(-close_err));
}

int target_run(const struct target *target, const struct job_kind *kind,
	       json_t *request, json_t **result_out, struct why *why)
{
	struct job job = {
		.ino = ROOT_INO,
		.caller = { .trusted = true,
			    .uid = geteuid(),
			    .gid = getegid() },
		.request = request,
	};
	int err;

	if (!request)
		return why_set(why, -ENOMEM, "out of memory");
	if (target->fd >= 0)
		err = remote_run(target->fd, kind->name, request, &job.result,
				 &job.why);
	else
		err = run_here(target, kind, &job);
	json_decref(request);
	if (err)
		return why_set(why, err, "%s", job.why.text);
	*result_out = job.result;
	return 0;
}
