/*
 * Whether a volume still takes changes, and how far it is in closing. Any
 * thread may read this without the lock.
 */
#ifndef FS_VOLUME_HEALTH_H
#define FS_VOLUME_HEALTH_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct health_log;
struct volume;

enum volume_stage {
	VOLUME_SERVING,
	VOLUME_STOPPING, /* its threads end, and the closer does their work */
	VOLUME_CLOSED,	 /* the last commit marks the store as not in use */
};

struct health {
	_Atomic enum volume_stage stage;
	atomic_bool is_latched; /* which can happen at any stage */
	_Atomic uint64_t errors;
	struct health_log *log;
};

/* A volume is latched, or read-only for good, once a write or sync fails. */
bool volume_is_latched(const struct volume *volume);
bool volume_is_stopping(const struct volume *volume);

/* Whether an operation that failed with `err` can be tried again later. */
bool error_is_passing(int err);

/*
 * Returns `err`, and latches the volume unless that is 0 or passing. `doing`
 * names the work in the log. Needs the lock.
 */
int volume_latch(struct volume *volume, int err, const char *doing);

/*
 * Notes that `err` has ended all commits, and which files that leaves unsaved.
 * Needs the lock.
 */
void volume_note_failure(struct volume *volume, int err);

#endif
