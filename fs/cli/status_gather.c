#include "fs/cli/status_gather.h"

#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "fs/cli/absent.h"
#include "fs/cli/remote.h"
#include "fs/cli/target.h"
#include "fs/folder/folder.h"
#include "fs/fuse/mount_table.h"
#include "fs/fuse/mountpoint.h"
#include "fs/status/status.h"
#include "fs/store/lock.h"

struct gathering {
	struct probe *probe;
	const struct status_subject *subject;
	json_t *report;
	int dir_fd; /* of the store; an errno if the user may not read it */
};

json_t *status_first_report(const struct status_subject *subject)
{
	const char *point = subject->mountpoint;

	return json_pack("{so so? sn ss s[]}", "store",
			 job_text(subject->store), "mountpoint",
			 point ? job_text(point) : NULL, "folder", "state",
			 STATE_SILENT, "problems");
}

/* Half a report might say that all is well, so a probe ends without memory. */
static void check(int err)
{
	if (err)
		_exit(EXIT_FAILURE);
}

/* Takes `facts`. */
static void add(struct gathering *gathering, json_t *facts)
{
	check(json_object_update_new(gathering->report, facts));
}

static void set_state(struct gathering *gathering, const char *state)
{
	add(gathering, json_pack("{ss}", "state", state));
}

static void add_failure(struct gathering *gathering, int err,
			const struct why *why)
{
	check(status_add_problem(gathering->report,
				 err == -EUCLEAN ? "needs-repair" : "unknown",
				 why->text, NULL));
}

static bool is_mounted_at(const char *store, const char *path)
{
	struct found_mount found;

	return mounts_find_holder(path, &found) &&
	       mounts_is_ours(&found.entry) &&
	       !strcmp(found.entry.mnt_dir, path) &&
	       !strcmp(found.entry.mnt_fsname, store);
}

static void add_folder(struct gathering *gathering)
{
	struct folder folder;
	struct why why;

	if (folder_find(gathering->subject->store, &folder))
		return;

	bool is_whole = folder.state == FOLDER_COMPRESSED;
	/* A store that was moved away from its folder still has the record. */
	if (is_whole && gathering->subject->mountpoint &&
	    strcmp(gathering->subject->mountpoint, folder.dir) != 0 &&
	    access(folder.dir, F_OK) && errno == ENOENT)
		return;
	add(gathering, json_pack("{so}", "folder", job_text(folder.dir)));
	if (is_whole && is_mounted_at(folder.store, folder.dir))
		return;
	folder_advise(&folder, &why);
	check(status_add_problem(gathering->report,
				 is_whole ? "not-mounted" : "unfinished",
				 why.text, NULL));
}

/* Adds what the store's directory tells without being opened as a volume. */
static void add_from_directory(struct gathering *gathering)
{
	struct health_record record;
	struct statvfs space;

	if (gathering->dir_fd < 0)
		return;
	if (!health_file_read(gathering->dir_fd, &record))
		add(gathering, status_describe_record(&record));
	if (!gathering->subject->is_read_only &&
	    !fstatvfs(gathering->dir_fd, &space))
		add(gathering, status_describe_space(&space));
}

/* For a store whose daemon cannot be asked, or that has none. */
static void clear_in_directory(struct gathering *gathering)
{
	const struct status_subject *subject = gathering->subject;
	struct why why;
	int err = MIN(gathering->dir_fd, 0);

	if (!subject->wants_clearing)
		return;
	if (!err)
		err = subject->is_read_only
			      ? -EROFS
			      : health_file_update(gathering->dir_fd,
						   &(struct health_record){
							   .clears = true },
						   NULL);
	if (err)
		add_failure(gathering,
			    why_set(&why, err, "cannot clear the errors: %s",
				    strerror(-err)),
			    &why);
	add_from_directory(gathering);
}

/* Any user can run a daemon, and root's terminal is shown what it says. */
static bool is_printable(const json_t *facts)
{
	char *text = json_dumps(facts, JSON_ENSURE_ASCII);
	bool is_fine = text;

	for (const char *at = text; is_fine && (at = strchr(at, '\\')); at += 2)
		is_fine = at[1] == 'u'
				  ? strncmp(at + 2, "00", 2) != 0 || at[4] > '9'
				  : at[1] == '"' || at[1] == '\\';
	free(text);
	return is_fine;
}

/* `fd` is inside the mount, or -1 to open the store here. */
static void run_job(struct gathering *gathering, int fd, const char *state)
{
	const struct status_subject *subject = gathering->subject;
	const struct target target = { .path = subject->store,
				       .fd = fd,
				       .codec.accel = ACCEL_CPU };
	json_t *facts = NULL;
	struct why why;

	probe_ask_for_time(gathering->probe);

	int err = target_run(
		&target, &job_status,
		json_pack("{sb}", "clear", fd >= 0 && subject->wants_clearing),
		&facts, &why);
	if (!err && !is_printable(facts))
		err = why_set(&why, -EPROTO,
			      "the daemon's answer is malformed");
	if (err)
		add_failure(gathering, err, &why);
	else
		add(gathering, facts);
	if (err || fd < 0)
		set_state(gathering, state);
}

static void gather_without_daemon(struct gathering *gathering,
				  const char *state)
{
	clear_in_directory(gathering);
	if (!lock_has_writer(gathering->subject->store))
		run_job(gathering, -1, state);
	else
		set_state(gathering, gathering->subject->mountpoint
					     ? state
					     : STATE_IN_USE);
}

/* The command that brings back as much of a mount as the mount table shows. */
static char *mount_command(const struct status_subject *subject)
{
	static const char *const kept[] = {
		"ro", "allow_other", "noexec", "noatime", "sync", "dirsync"
	};
	const struct shell_word point = folder_quote(subject->mountpoint);
	struct found_mount found;
	char options[64] = "", *end = options;

	if (absent_is_in_fstab(subject->mountpoint))
		return text_format("mount %s", point.text);
	if (mounts_find_holder(subject->mountpoint, &found) &&
	    mounts_is_ours(&found.entry))
		for (size_t i = 0; i < ARRAY_COUNT(kept); i++)
			if (hasmntopt(&found.entry, kept[i]))
				end = stpcpy(stpcpy(end, ","), kept[i]);
	return text_format("pleatfs mount%s%s %s %s",
			   end > options ? " -o " : "", options + 1,
			   folder_quote(subject->store).text, point.text);
}

static void gather_dead(struct gathering *gathering)
{
	const struct status_subject *subject = gathering->subject;
	const struct shell_word point = folder_quote(subject->mountpoint);
	bool is_backup =
		subject->is_read_only &&
		(subject->store[0] != '/' ||
		 (gathering->dir_fd >= 0 && !store_is_at(gathering->dir_fd)));
	char *command = mount_command(subject), *advice;

	check(!command);
	if (is_backup) {
		set_state(gathering, STATE_DEAD);
		advice = text_format("unmount it, and then mount the backup"
				     " again; run: pleatfs unmount %s",
				     point.text);
	} else {
		gather_without_daemon(gathering, STATE_DEAD);
		advice = text_format(
			"as the user who mounted it, and adding any other"
			" options that it had, run: pleatfs unmount %s && %s",
			point.text, command);
	}
	check(!advice || status_add_problem(gathering->report, "dead",
					    "the daemon has died", advice));
	free(command);
	free(advice);
}

/* The mount is covered by another, or does not let this user in. */
static void gather_from_outside(struct gathering *gathering)
{
	struct why why;

	if (gathering->dir_fd >= 0 && !lock_is_held(gathering->dir_fd)) {
		gather_dead(gathering);
		return;
	}
	set_state(gathering, STATE_MOUNTED);
	if (gathering->dir_fd >= 0)
		clear_in_directory(gathering);
	else
		add_failure(gathering,
			    why_set(&why, gathering->dir_fd,
				    "neither the mount nor its store can be"
				    " opened: %s",
				    strerror(-gathering->dir_fd)),
			    &why);
}

/*
 * Without allow_other a mount keeps out even root, so root's probe turns into
 * the user who mounted it.
 */
static bool become_mounter(const char *mountpoint)
{
	struct found_mount found;

	if (geteuid() || !mounts_find_holder(mountpoint, &found))
		return false;

	const char *user = hasmntopt(&found.entry, "user_id");
	const char *group = hasmntopt(&found.entry, "group_id");
	return user && group && !setgroups(0, NULL) &&
	       !setgid(strtoul(group + strlen("group_id="), NULL, 10)) &&
	       !setuid(strtoul(user + strlen("user_id="), NULL, 10));
}

static int open_mount(const char *mountpoint)
{
	int fd = open(mountpoint, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static void gather_mounted(struct gathering *gathering)
{
	const struct status_subject *subject = gathering->subject;
	struct channel_hello hello;

	if (!is_mounted_at(subject->store, subject->mountpoint)) {
		gather_from_outside(gathering);
		return;
	}

	int fd = open_mount(subject->mountpoint);
	if (fd == -EACCES && become_mounter(subject->mountpoint))
		fd = open_mount(subject->mountpoint);

	int err = fd < 0 ? fd : remote_hello(fd, &hello);
	if (mountpoint_means_death(err))
		gather_dead(gathering);
	else if (err)
		gather_from_outside(gathering);
	else
		run_job(gathering, fd, STATE_MOUNTED);
	if (fd >= 0)
		close(fd);
}

void status_gather(struct probe *probe, const void *arg)
{
	const struct status_subject *subject = arg;
	struct gathering gathering = { probe, subject,
				       status_first_report(subject), -1 };

	check(!gathering.report);
	gathering.dir_fd =
		open(subject->store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (gathering.dir_fd < 0)
		gathering.dir_fd = -errno;
	add_from_directory(&gathering);
	add_folder(&gathering);
	probe_tell(probe, gathering.report);
	if (subject->mountpoint)
		gather_mounted(&gathering);
	else
		gather_without_daemon(&gathering, STATE_UNMOUNTED);
	probe_tell(probe, gathering.report);
	json_decref(gathering.report);
	if (gathering.dir_fd >= 0)
		close(gathering.dir_fd);
}
