/*
 * Keeps the daemon to what its mount says: read-only or not, sync, and the rule
 * for access times. The kernel tells a FUSE daemon nothing of a remount, and
 * not every remount goes through our helper, so the daemon watches the mount
 * table.
 *
 * A daemon that has gone read-only is like one that started so. It has closed
 * the store cleanly, shares it with other readers, and has no file of it open
 * for writing.
 *
 * Threads: the daemon's first thread, which handles no request. Only
 * mount_state_take_call() is for a handler.
 */
#ifndef FS_FUSE_MOUNT_STATE_H
#define FS_FUSE_MOUNT_STATE_H

#include <limits.h>

#include "fs/fuse/mount_options.h"
#include "fs/fuse/outcome.h"
#include "fs/fuse/server.h"

/*
 * A command makes one call before it changes the kernel's flags, so that most
 * refusals change nothing, and one after, to wait for the daemon.
 */
enum remount_step { REMOUNT_BEFORE_RO, REMOUNT_BEFORE_RW, REMOUNT_AFTER };

struct remount_call {
	uint32_t step;
	uint32_t sloppy;
	int32_t err;	     /* out: -EAGAIN and -EBUSY may soon pass */
	char text[PATH_MAX]; /* in: the options; out: why not */
};

#define REMOUNT_CALL _IOWR(0xb9, 0x7c, struct remount_call)

struct mount_state {
	struct server *server;
	const struct mount_options *options; /* of the first mount */
	struct volume_options volume;
	struct outcome_writer outcome;
	struct optimizer *optimizer; /* NULL while it does not run */
	struct recorder *recorder;   /* the same */
	dev_t device;
	bool kernel_is_read_only;
	/* The store is yet to go read-only, so keep calling follow(). */
	bool is_behind;
	int table_fd; /* on POLLPRI, call follow() */
	int calls[2]; /* a pipe; when it can be read, call answer() */
};

/* Call this once the server has its volume, which `volume` has opened. */
void mount_state_init(struct mount_state *state, struct server *server,
		      const struct mount_options *options,
		      const struct volume_options *volume);

/* Call this once the kernel has the mount, and before any request is served. */
int mount_state_watch(struct mount_state *state, const char *path,
		      dev_t device);

/* Call this when no more requests are served. */
void mount_state_unwatch(struct mount_state *state);

/* The threads that work on the volume in the background. */
void mount_state_start_threads(struct mount_state *state);
void mount_state_stop_threads(struct mount_state *state);

void mount_state_follow(struct mount_state *state);

/* The first passes a REMOUNT_CALL to the second, which replies. */
void mount_state_take_call(fuse_req_t request, const void *in, size_t in_bytes);
void mount_state_answer(struct mount_state *state);

#endif
