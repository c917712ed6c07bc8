/* What each kind of object store supplies. objects.h describes the calls. */
#ifndef FS_OBJECTS_BACKEND_H
#define FS_OBJECTS_BACKEND_H

#include "fs/objects/objects.h"

struct object_ops {
	int (*get)(struct objects *objects, const char *key, size_t max_bytes,
		   void **bytes_out, size_t *size_out, struct object_call call);
	int (*read)(struct objects *objects, const char *key, void *bytes,
		    size_t size, uint64_t offset, struct object_call call);
	/*
	 * With `if_absent`: -EEXIST, or -EOPNOTSUPP if the store cannot tell.
	 */
	int (*put)(struct objects *objects, const char *key,
		   const struct object_body *body, bool if_absent,
		   struct object_call call);
	int (*remove)(struct objects *objects, const char *key,
		      struct object_call call);
	int (*list)(struct objects *objects, const char *folder,
		    objects_visit *visit, void *arg, struct object_call call);
	void (*close)(struct objects *objects);

	/* These two are NULL where they mean nothing. */
	int (*link)(struct objects *objects, const char *key, int dir_fd,
		    const char *name, struct object_call call);
	int (*sweep)(struct objects *objects, struct object_call call);
};

/* The first member of each kind's own state. */
struct objects {
	const struct object_ops *ops;
	char *name; /* freed by objects_close() */
	atomic_bool lacks_atomic_create;
};

int directory_open(const char *path, bool create, struct objects **out,
		   struct why *why);
int s3_open(const char *url, struct objects **out, struct why *why);

/* Says "cannot VERB NAME/KEY: CAUSE", and returns `err`. NULL is its text. */
int objects_fail(const struct objects *objects, struct object_call call,
		 int err, const char *verb, const char *key, const char *cause);

static inline bool object_call_is_stopped(struct object_call call)
{
	return call.stop && *call.stop;
}

#endif
