/*
 * A job is work on a whole volume, as one function that is the same whether
 * the volume is mounted or not: JSON in, JSON out. The daemon runs it through
 * fs/job/channel.h, and a command through fs/cli/target.h.
 *
 * A request may come from any user, so a job checks every field of it.
 *
 * Threads: a job may start its own. Others touch only its `progress`.
 */
#ifndef FS_JOB_JOB_H
#define FS_JOB_JOB_H

#include <jansson.h>
#include <stdatomic.h>

#include "fs/job/caller.h"
#include "fs/volume/volume.h"

/* The progress of long work, and a request to stop it. It starts zeroed. */
struct job_progress {
	const char *_Atomic step;     /* a literal, such as "checking" */
	_Atomic uint64_t done_bytes;  /* of this step */
	_Atomic uint64_t total_bytes; /* 0 if unknown */
	/*
	 * Asks the job to end soon with -EINTR, leaving the store consistent.
	 */
	atomic_bool stop;
};

void job_begin_step(struct job_progress *progress, const char *step,
		    uint64_t total_bytes);

struct job {
	struct volume *volume;
	uint64_t ino; /* the target; ROOT_INO for a whole store */
	bool mounted; /* others may be changing the volume */
	struct caller caller;
	json_t *request; /* an object; borrowed */
	struct job_progress progress;
	json_t *result; /* an object, set on success */
	struct why why; /* may be set on failure */
};

struct job_kind {
	const char *name;
	int (*run)(struct job *job);
	bool any_user;	  /* and not only the store's owner and root */
	bool writes;	  /* needs a writable volume; one such runs at a time */
	bool opens_packs; /* as files, which a mounted backup does not have */
};

/* Refuses a caller or a volume that does not suit `kind`. */
int job_admit(const struct job_kind *kind, struct job *job);

/* Sets the job's `result` on success, and its `why` on failure. */
int job_run(const struct job_kind *kind, struct job *job);

/*
 * Opens a frozen view. If another job's view is holding up a checkpoint, it
 * first waits for that one to close, and heeds `stop`.
 */
int job_freeze(struct job *job, struct volume_view *out);

/*
 * Calls volume_reclaim(). While a frozen view prevents that, it waits, unless
 * the job is asked to stop.
 */
int job_reclaim(struct job *job, bool even_linked);

/*
 * Makes a JSON string of a path or a name, escaped by text_escape(). Returns
 * NULL without memory.
 */
json_t *job_text(const char *bytes);

/* An integer member of a result; 0 if it has none. */
static inline json_int_t job_number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

/* A string member of a result; NULL if it has none. */
static inline const char *job_string(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/*
 * Encodes a path or a pattern for a request. JSON strings must be UTF-8, and
 * these must arrive byte for byte.
 */
json_t *job_pack_bytes(const char *bytes);

/*
 * Decodes what job_pack_bytes() made. Returns a string that the caller frees,
 * or NULL if `packed` is malformed.
 */
char *job_unpack_bytes(const json_t *packed);

#endif
