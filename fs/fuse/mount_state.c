#include "fs/fuse/mount_state.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "fs/fuse/mount_table.h"
#include "fs/optimize/optimize.h"
#include "fs/status/status.h"

struct pending_call {
	fuse_req_t request;
	struct remount_call *call;
};

static void apply_flags(struct server *server, unsigned flags)
{
	enum atime_rule rule = ATIME_RELATIVE;

	if (flags & (MOUNT_NO_ATIME | MOUNT_READ_ONLY))
		rule = ATIME_NEVER;
	else if (flags & MOUNT_STRICT_ATIME)
		rule = ATIME_ALWAYS;
	server->atimes.of_files = rule;
	server->atimes.of_directories =
		flags & MOUNT_NO_DIR_ATIME ? ATIME_NEVER : rule;
	server->is_sync = flags & MOUNT_SYNC;
	server->is_dirsync = flags & (MOUNT_SYNC | MOUNT_DIRSYNC);
}

void mount_state_init(struct mount_state *state, struct server *server,
		      const struct mount_options *options,
		      const struct volume_options *volume)
{
	*state = (struct mount_state){
		.server = server,
		.options = options,
		.volume = *volume,
		.kernel_is_read_only = volume->store.read_only,
		.table_fd = -1,
		.calls = { -1, -1 },
	};
	server->state = state;
	apply_flags(server, options->flags);
	outcome_begin(volume_store(server->volume), &state->outcome);
}

struct shown {
	bool is_found, is_read_only;
	unsigned flags;
};

/*
 * No request says which mount it came through. So where there are bind mounts,
 * the first writable one decides about access times.
 */
static void note_mount(void *arg, const char *of_mount,
		       const char *of_filesystem)
{
	struct shown *shown = arg;
	unsigned shared = mount_flags_shown(of_filesystem) &
			  (MOUNT_READ_ONLY | MOUNT_SYNC | MOUNT_DIRSYNC);

	if (!shown->is_found || shown->flags & MOUNT_READ_ONLY)
		shown->flags = mount_flags_shown(of_mount) | shared;
	shown->is_read_only = shared & MOUNT_READ_ONLY;
	shown->is_found = true;
}

/* A mount that is no longer in this process's table keeps its flags. */
static void read_flags(struct mount_state *state)
{
	struct shown shown = { 0 };

	mounts_each_of_device(state->device, note_mount, &shown);
	if (!shown.is_found)
		return;
	apply_flags(state->server, shown.flags);
	state->kernel_is_read_only = shown.is_read_only;
}

int mount_state_watch(struct mount_state *state, const char *path, dev_t device)
{
	unsigned flags = state->options->flags;

	/* Neither libfuse 3.14 nor its fusermount3 can pass these two. */
	if (flags & (MOUNT_STRICT_ATIME | MOUNT_NO_DIR_ATIME) &&
	    mount(NULL, path, NULL,
		  MS_REMOUNT | MS_BIND | mount_flags_for_kernel(flags), NULL))
		log_line(LOG_WARNING,
			 "strictatime and nodiratime need root, so %s is"
			 " mounted without them",
			 path);
	state->device = device;
	state->table_fd = mounts_watch();
	if (state->table_fd < 0)
		return state->table_fd;
	read_flags(state);
	return pipe2(state->calls, O_CLOEXEC | O_NONBLOCK) ? -errno : 0;
}

void mount_state_unwatch(struct mount_state *state)
{
	const int fds[] = { state->table_fd, state->calls[0], state->calls[1] };
	struct pending_call pending;

	while (state->calls[0] >= 0 &&
	       read(state->calls[0], &pending, sizeof(pending)) > 0) {
		fuse_reply_err(pending.request, ENOTCONN);
		free(pending.call);
	}
	for (size_t i = 0; i < ARRAY_COUNT(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

static uint64_t count_requests(void *loop)
{
	return loop_request_count(loop);
}

void mount_state_start_threads(struct mount_state *state)
{
	int err = optimizer_start(state->server->volume, count_requests,
				  state->server->loop, &state->optimizer);

	if (err)
		log_line(LOG_WARNING, "this mount will not optimize: %s",
			 strerror(-err));
	state->recorder = recorder_start(state->server->volume);
}

void mount_state_stop_threads(struct mount_state *state)
{
	optimizer_stop(state->optimizer);
	recorder_stop(state->recorder);
}

static bool is_read_only(const struct mount_state *state)
{
	return volume_store(state->server->volume)->read_only;
}

static int save(struct server *server, struct why *why)
{
	int err = volume_sync(server->volume);

	if (err)
		why_set(why, err, "its last changes cannot be saved (%s); %s",
			strerror(-err),
			io_is_full(err)
				? "free space beside the store"
				: "unmount it and run 'pleatfs verify'");
	return err;
}

/*
 * The kernel goes read-only while it is still writing back the pages of a
 * mapping that has ended. It releases the handle after the last of them.
 */
static int check_unused(struct server *server, struct why *why)
{
	if (server->handles.mappable)
		return why_set(why, -EAGAIN, "a file is open for writing");
	return channel_check_idle(server->channel, why);
}

static int reopen(struct mount_state *state, bool read_only, struct why *why)
{
	struct server *server = state->server;

	mount_state_stop_threads(state);
	loop_pause(server->loop);

	int err = check_unused(server, why);
	if (!err) {
		state->volume.store.read_only = read_only;
		err = volume_reopen(&server->volume, &state->volume, why);
		channel_set_volume(server->channel, server->volume);
	}
	if (is_read_only(state) && state->outcome.fd >= 0)
		outcome_end(&state->outcome, NULL);
	else if (!err)
		outcome_begin(volume_store(server->volume), &state->outcome);
	loop_resume(server->loop);
	mount_state_start_threads(state);
	return err;
}

static int make_read_only(struct mount_state *state, struct why *why)
{
	if (is_read_only(state))
		return 0;

	int err = save(state->server, why);
	if (!err)
		err = check_unused(state->server, why);
	if (!err)
		err = reopen(state, true, why);
	state->is_behind = !is_read_only(state) && err != -EIO;
	return err;
}

static int make_writable(struct mount_state *state, struct why *why)
{
	struct volume_status status;

	state->is_behind = false;
	if (state->server->is_remote)
		return why_set(why, -EROFS,
			       "a mounted backup is always read-only; make a"
			       " store of it with 'pleatfs restore'");
	if (is_read_only(state))
		return reopen(state, false, why);
	volume_get_status(state->server->volume, &status);
	if (status.latched)
		return why_set(why, -EROFS,
			       "a write to its store has failed; unmount it and"
			       " run 'pleatfs verify --repair'");
	return 0;
}

static int match_kernel(struct mount_state *state, struct why *why)
{
	return state->kernel_is_read_only ? make_read_only(state, why)
					  : make_writable(state, why);
}

void mount_state_follow(struct mount_state *state)
{
	bool was_read_only = state->kernel_is_read_only;
	struct why why;

	read_flags(state);

	bool has_changed = state->kernel_is_read_only != was_read_only;
	if (!has_changed && !state->is_behind)
		return;

	int err = match_kernel(state, &why);
	if (err && err != -EAGAIN && has_changed)
		log_line(LOG_ERR, "cannot follow a remount of %s: %s",
			 volume_store(state->server->volume)->path, why.text);
}

/*
 * Refuses a list that would change what only the first mount can set. New
 * bounds apply only in the last step, so that a refusal leaves the old ones.
 */
static int take_options(struct mount_state *state,
			const struct remount_call *call, struct why *why)
{
	const unsigned fixed = MOUNT_ALLOW_OTHER | MOUNT_DIRSYNC;
	const struct mount_options *first = state->options;
	struct mount_options wanted;

	memcpy(&wanted, first, sizeof(wanted));
	wanted.sloppy = call->sloppy;
	wanted.bounds = volume_get_bounds(state->server->volume);

	int err = mount_options_parse(call->text, &wanted, why);
	if (err)
		return err;
	if (wanted.flags & MOUNT_ALLOW_NETWORK)
		state->volume.store.refuse_network = false;
	wanted.flags = (wanted.flags & fixed) | (first->flags & ~fixed);
	wanted.given = first->given;
	wanted.sloppy = first->sloppy;

	struct bounds bounds = wanted.bounds;
	wanted.bounds = first->bounds;
	/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison) */
	if (memcmp(&wanted, first, sizeof(wanted)) != 0)
		return why_set(
			why, -EINVAL,
			"only ro, size, keep_free, sync, suid, dev, exec and "
			"the atime options can"
			" change in place; unmount it and mount it again");
	if (call->step == REMOUNT_AFTER)
		err = volume_override_bounds(state->server->volume, &bounds);
	return err ? why_set(why, err, "cannot measure its store: %s",
			     strerror(-err))
		   : 0;
}

static int take_step(struct mount_state *state, const struct remount_call *call,
		     struct why *why)
{
	struct server *server = state->server;
	int err = take_options(state, call, why);

	if (err)
		return err;
	if (call->step == REMOUNT_AFTER) {
		read_flags(state);
		err = match_kernel(state, why);
		if (!err && is_read_only(state) && server->writeback.lost_files)
			err = why_set(why, -EIO, WRITEBACK_LOST,
				      (uint64_t)server->writeback.lost_files);
		return err;
	}
	if (call->step == REMOUNT_BEFORE_RW)
		return make_writable(state, why);
	return is_read_only(state) ? 0
				   : channel_check_idle(server->channel, why);
}

void mount_state_take_call(fuse_req_t request, const void *in, size_t in_bytes)
{
	struct mount_state *state = server_of(request)->state;
	uid_t caller = fuse_req_ctx(request)->uid;
	struct pending_call pending = { request, NULL };
	int err = 0;

	if (caller != 0 && caller != geteuid())
		err = EPERM;
	else if (in_bytes != sizeof(*pending.call))
		err = EINVAL;
	else if (!(pending.call = malloc(in_bytes)))
		err = ENOMEM;
	if (!err) {
		memcpy(pending.call, in, in_bytes);
		if (write(state->calls[1], &pending, sizeof(pending)) > 0)
			return; /* NOLINT(clang-analyzer-unix.Malloc) */
		err = EBUSY;
	}
	free(pending.call);
	fuse_reply_err(request, err);
}

void mount_state_answer(struct mount_state *state)
{
	struct pending_call pending;
	struct why why = { "" };

	if (read(state->calls[0], &pending, sizeof(pending)) <= 0)
		return;

	struct remount_call *call = pending.call;
	call->text[sizeof(call->text) - 1] = '\0';
	call->err = take_step(state, call, &why);
	snprintf(call->text, sizeof(call->text), "%s", why.text);
	fuse_reply_ioctl(pending.request, 0, call, sizeof(*call));
	free(call);
}
