/*
 * How a command has a live daemon run a job: short ioctls on a descriptor of
 * the target, so that the kernel says who asks and about what. The job runs
 * in a thread of its own, and no call here waits for it.
 *
 * Invariants:
 *   H1  A job belongs to the open file and the user that began it, and is
 *       stopped when that file is closed.
 *   H2  Other users' jobs are few, and never take the owner's places.
 *
 * Threads: any number may call at once, between open and close.
 */
#ifndef FS_JOB_CHANNEL_H
#define FS_JOB_CHANNEL_H

#include <sys/ioctl.h>

#include "fs/job/job.h"

/*
 * A running daemon may be older than the command that talks to it, so any
 * change to these messages needs a new version.
 */
enum { CHANNEL_MAGIC = 0x706c6674, CHANNEL_VERSION = 1 };
enum { CHANNEL_TEXT_BYTES = 15 * KIB };

/* This message must stay the same in every version. */
struct channel_hello {
	uint32_t magic, version;
	uint64_t ino;			  /* of the target */
	uint64_t store_device, store_ino; /* of the store's directory */
};

struct channel_start {
	char job[16];
	int32_t err;		       /* out */
	char text[CHANNEL_TEXT_BYTES]; /* in: the request; out: why not */
};

struct channel_poll {
	uint64_t cursor; /* in: where in the answer `text` is to start */
	uint64_t done_bytes, total_bytes;
	uint64_t answer_bytes; /* of the result's JSON, or of why it failed */
	uint32_t stop;	       /* in */
	uint32_t finished;
	int32_t err;
	uint32_t text_bytes;
	char step[32];
	char text[CHANNEL_TEXT_BYTES];
};

#define CHANNEL_HELLO _IOWR(0xb9, 0x70, struct channel_hello)
#define CHANNEL_START _IOWR(0xb9, 0x71, struct channel_start)
#define CHANNEL_POLL _IOWR(0xb9, 0x72, struct channel_poll)

union channel_message {
	struct channel_hello hello;
	struct channel_start start;
	struct channel_poll poll;
};

struct channel;

/*
 * `kinds` lists the jobs that it runs, and ends with NULL. Both are borrowed.
 */
int channel_open(struct volume *volume, const struct job_kind *const *kinds,
		 struct channel **out);

/* Stops every job and waits for it. Accepts NULL. */
void channel_close(struct channel *channel);

/*
 * Returns -EBUSY and names the job if one is running, or -EAGAIN if it is about
 * to end.
 */
int channel_check_idle(struct channel *channel, struct why *why);

/* Only while it is idle, and no call to it is under way. */
void channel_set_volume(struct channel *channel, struct volume *volume);

struct channel_call {
	uint64_t handle; /* no two open files have the same */
	uint64_t ino;
	uid_t uid;
	gid_t gid;
	pid_t pid;
	unsigned command;
	const void *in; /* need not be aligned */
	size_t in_bytes;
};

/* Returns how many bytes of `out` to send; -ENOTTY for a foreign command. */
int channel_ioctl(struct channel *channel, const struct channel_call *call,
		  union channel_message *out);

/*
 * Call this whenever a file or a directory is closed. It stops the job of that
 * handle, and takes no lock while there are no jobs.
 */
void channel_release(struct channel *channel, uint64_t handle);

#endif
