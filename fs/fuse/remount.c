/* Remounting: the command's side of mount_state.h. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/fuse/mount_state.h"
#include "fs/fuse/mount_table.h"
#include "fs/fuse/mountpoint.h"

#define RETRY_NS (10 * MS_NS)
#define PATIENCE_NS (60 * SECOND_NS)
/* A brief command, such as a monitor's `status`, has ended by then. */
#define BUSY_PATIENCE_NS (3 * SECOND_NS)

struct target {
	const struct remount *remount;
	struct mountpoint point;
	char store[PATH_MAX]; /* empty unless our mount is on top there */
	unsigned flags;
	uid_t uid; /* of the user who mounted it */
	gid_t gid;
};

static unsigned long number_in(const struct mntent *entry, const char *name)
{
	const char *option = hasmntopt(entry, name);

	return option ? strtoul(option + strlen(name) + 1, NULL, 10) : 0;
}

static int match_point(void *arg, const struct mntent *entry)
{
	struct target *target = arg;

	if (strcmp(entry->mnt_dir, target->point.path) != 0)
		return 0;
	snprintf(target->store, sizeof(target->store), "%s",
		 mounts_is_ours(entry) ? entry->mnt_fsname : "");
	target->flags = mount_flags_shown(entry->mnt_opts);
	target->uid = number_in(entry, "user_id");
	target->gid = number_in(entry, "group_id");
	return 0;
}

static int find_target(struct target *target, struct why *why)
{
	const char *given = target->remount->store_path;
	int err = mountpoint_resolve(target->remount->path, &target->point);
	char store[PATH_MAX];

	if (err)
		return why_set(why, err, "%s", strerror(-err));
	mounts_each_of_any_type(match_point, target);
	if (!target->store[0])
		return why_set(why, -EINVAL,
			       "it is not a pleatfs mountpoint; 'findmnt -t"
			       " fuse.pleatfs' lists those there are");
	if (given && !target->remount->options->backup[0] &&
	    strcmp(realpath(given, store) ?: given, target->store) != 0)
		return why_set(why, -EINVAL, "its store is %s, not %s",
			       target->store, given);
	if (geteuid())
		return why_set(why, -EPERM,
			       "Linux lets only root do that; use sudo, or"
			       " unmount it and mount it again");
	return 0;
}

static unsigned choose_flags(const struct target *target)
{
	const unsigned atime = MOUNT_ATIME_RULE | MOUNT_NO_DIR_ATIME;
	const struct mount_options *options = target->remount->options;
	unsigned kept = ~options->given;

	if (target->remount->is_whole_list) {
		/* The kernel too keeps these unless it is given one of them. */
		kept &= options->given & atime ? MOUNT_ATIME_RULE : atime;
		/* An omission must not give a user's files these powers. */
		if (target->uid)
			kept |= (MOUNT_SUID | MOUNT_DEV) & ~options->given;
	}
	return (target->flags & kept) | (options->flags & ~kept);
}

static int64_t patience_ns(int err)
{
	if (err == -EAGAIN)
		return PATIENCE_NS;
	return err == -EBUSY ? BUSY_PATIENCE_NS : 0;
}

/*
 * Even root cannot enter a mount that lacks allow_other, so this takes the ids
 * of the user who mounted it, for good. Returns 0 or an errno.
 */
static int call_as_owner(const struct target *target, struct remount_call *call)
{
	const struct remount_call asked = *call;
	int64_t started_ns = monotonic_ns();
	int top = open(target->point.path, O_PATH | O_CLOEXEC);

	if (top < 0 || setresgid(target->gid, target->gid, target->gid) ||
	    setresuid(target->uid, target->uid, target->uid))
		return errno;

	int fd = openat(top, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	while (fd >= 0 && !ioctl(fd, REMOUNT_CALL, call)) {
		if (monotonic_ns() - started_ns >= patience_ns(call->err))
			return 0;
		nanosleep(&(struct timespec){ .tv_nsec = RETRY_NS }, NULL);
		*call = asked;
	}
	return errno;
}

static int explain(int err, struct why *why)
{
	if (err == -ENOTTY)
		return why_set(why, err,
			       "its daemon is too old for that; unmount it and"
			       " mount it again");
	if (mountpoint_means_death(err))
		return why_set(why, err,
			       "its daemon has died; run 'pleatfs unmount' on"
			       " it, and mount it again");
	if (err == -EBUSY)
		return why_set(why, err,
			       "it is busy; close the files that are open for"
			       " writing, and any that were deleted");
	return why_set(why, err, "%s", strerror(-err));
}

static int call_daemon(const struct target *target, enum remount_step step,
		       const char *list, struct why *why)
{
	struct remount_call *call =
		mmap(NULL, sizeof(*call), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (call == MAP_FAILED)
		return explain(-errno, why);
	call->step = step;
	call->sloppy = target->remount->options->sloppy;
	snprintf(call->text, sizeof(call->text), "%s", list);

	pid_t child = fork();
	int status = 0, err = 0;

	if (!child)
		_exit(call_as_owner(target, call));
	if (child < 0 || waitpid(child, &status, 0) < 0)
		err = explain(-errno, why);
	else if (status)
		err = explain(WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR,
			      why);
	else if (call->err)
		err = why_set(why, -EIO, "%.*s", PATH_MAX, call->text);
	munmap(call, sizeof(*call));
	return err;
}

static int change_kernel(const struct target *target, unsigned flags,
			 struct why *why)
{
	int err = call_daemon(target,
			      flags & MOUNT_READ_ONLY ? REMOUNT_BEFORE_RO
						      : REMOUNT_BEFORE_RW,
			      target->remount->list, why);

	if (err || !mount(NULL, target->point.path, NULL,
			  MS_REMOUNT | mount_flags_for_kernel(flags), NULL))
		return err;
	err = explain(-errno, why);
	/* The daemon may have become writable for nothing. */
	call_daemon(target, REMOUNT_AFTER, "", NULL);
	return err;
}

int mountpoint_remount(const struct remount *remount, struct why *why)
{
	struct target target = { .remount = remount };
	struct why cause;
	int err = find_target(&target, &cause);

	if (!err)
		err = change_kernel(&target, choose_flags(&target), &cause);
	if (err)
		return why_set(why, err, "cannot remount %s: %s", remount->path,
			       cause.text);
	err = call_daemon(&target, REMOUNT_AFTER, remount->list, &cause);
	return err ? why_set(why, err, "%s is remounted, but %s", remount->path,
			     cause.text)
		   : 0;
}
