/*
 * An object store: named byte strings in a directory, or under a prefix of an
 * S3 bucket. It knows nothing about backups.
 *
 * A key is UTF-8 with '/' between its parts, like "packs/3f9a". No part is
 * empty, "." or "..", and no key may also be a folder of other keys.
 *
 * Invariants:
 *   O1  An object appears whole or not at all, and is durable when its put
 *       returns 0. After a failed put, either may be the case.
 *   O2  A listing that returns 0 is complete, and a missing object is -ENOENT
 *       only if the store said so. Any doubt is another error.
 *
 * Threads: any number may call at once, between open and close.
 * Errors:  0 or a negative errno. Every failure fills the call's `why`. Faults
 *          that may pass are retried for a bounded time, and then give -EIO.
 */
#ifndef FS_OBJECTS_OBJECTS_H
#define FS_OBJECTS_OBJECTS_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/log.h"
#include "base/sha256.h"

struct objects;

struct object_call {
	const atomic_bool *stop; /* asks for -EINTR soon; may be NULL */
	struct why *why;	 /* may be NULL */
};

/*
 * Opens `dest`, a directory or s3://BUCKET/PREFIX, and makes no request yet.
 * A missing directory is made if `create`, and is otherwise -ENOENT.
 */
int objects_open(const char *dest, bool create, struct objects **out,
		 struct why *why);

/* Accepts NULL. */
void objects_close(struct objects *objects);

/* Whether `dest` is a URL, and so not a path. */
bool objects_is_url(const char *dest);

/* The clean form of `dest`: an absolute path, or a URL with no final slash. */
const char *objects_name(const struct objects *objects);

/* Reads a whole object into memory to be freed. -EFBIG past `max_bytes`. */
int objects_get(struct objects *objects, const char *key, size_t max_bytes,
		void **bytes_out, size_t *size_out, struct object_call call);

/* Reads exactly this range. -ENODATA if the object ends before it does. */
int objects_read(struct objects *objects, const char *key, void *bytes,
		 size_t size, uint64_t offset, struct object_call call);

/*
 * What to put: `size` bytes at `bytes`, or if that is NULL, the start of `fd`.
 */
struct object_body {
	const void *bytes;
	int fd;
	uint64_t size;
	/* Needed with `fd`. Bytes that have another hash give -EBADMSG. */
	const struct sha256 *hash;
};

/* Creates or replaces an object. */
int objects_put(struct objects *objects, const char *key,
		const struct object_body *body, struct object_call call);

/*
 * Creates a small object, or gives -EEXIST. The bytes must be unique to this
 * call, which is how a retry recognises its own work. Where
 * objects_probe_create() says false, two racing calls may both succeed.
 */
int objects_create(struct objects *objects, const char *key, const void *bytes,
		   size_t size, struct object_call call);

/*
 * Finds out whether the store itself refuses to create a key twice, by trying
 * that on `scratch_key`, which it removes. Call it before objects_create().
 */
int objects_probe_create(struct objects *objects, const char *scratch_key,
			 bool *is_atomic_out, struct object_call call);

/*
 * Creates or replaces an object as a hard link to a file that is durable and
 * will never change. -EXDEV wherever that cannot be done: put it instead.
 */
int objects_link(struct objects *objects, const char *key, int dir_fd,
		 const char *name, struct object_call call);

/* A key that is already gone counts as removed. */
int objects_remove(struct objects *objects, const char *key,
		   struct object_call call);

struct object_info {
	const char *key; /* whole; valid during the visit */
	uint64_t size;
	int64_t modified_s; /* by the store's clock; a link has its file's */
};

/* Anything but 0 ends the listing, and is returned from it. */
typedef int objects_visit(void *arg, const struct object_info *object);

/*
 * Visits everything below `folder`, at any depth and in any order. It is "" or
 * ends with '/'. Foreign files are listed too, but unfinished puts are not.
 */
int objects_list(struct objects *objects, const char *folder,
		 objects_visit *visit, void *arg, struct object_call call);

/* Removes what killed puts left behind. No other put may be running. */
int objects_sweep(struct objects *objects, struct object_call call);

#endif
