#include "fs/objects/objects.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fs/objects/backend.h"

bool objects_is_url(const char *dest)
{
	int scheme_end = 0;

	sscanf(dest, "%*[A-Za-z0-9]://%n", &scheme_end);
	return scheme_end || !strncasecmp(dest, "s3:", 3);
}

int objects_open(const char *dest, bool create, struct objects **out,
		 struct why *why)
{
	return objects_is_url(dest) ? s3_open(dest, out, why)
				    : directory_open(dest, create, out, why);
}

void objects_close(struct objects *objects)
{
	if (!objects)
		return;
	free(objects->name);
	objects->ops->close(objects);
}

const char *objects_name(const struct objects *objects)
{
	return objects->name;
}

int objects_fail(const struct objects *objects, struct object_call call,
		 int err, const char *verb, const char *key, const char *cause)
{
	if (!cause && err == -ENODATA)
		cause = "it is shorter than it should be";
	if (!cause && err == -EFBIG && !strcmp(verb, "read"))
		cause = "it is larger than it can be";
	if (!cause && err == -EBADMSG)
		cause = "the bytes changed after they were checked";
	if (!cause && err == -EINTR)
		cause = "interrupted";
	return why_set(call.why, err, "cannot %s %s/%s: %s", verb,
		       objects->name, key, cause ? cause : strerror(-err));
}

int objects_get(struct objects *objects, const char *key, size_t max_bytes,
		void **bytes_out, size_t *size_out, struct object_call call)
{
	return objects->ops->get(objects, key, max_bytes, bytes_out, size_out,
				 call);
}

int objects_read(struct objects *objects, const char *key, void *bytes,
		 size_t size, uint64_t offset, struct object_call call)
{
	return size ? objects->ops->read(objects, key, bytes, size, offset,
					 call)
		    : 0;
}

int objects_put(struct objects *objects, const char *key,
		const struct object_body *body, struct object_call call)
{
	return objects->ops->put(objects, key, body, false, call);
}

/* Returns 0 if the object holds these bytes, and -EEXIST if it holds others. */
static int compare(struct objects *objects, const char *key,
		   const struct object_body *body, struct object_call call)
{
	void *found = NULL;
	size_t size = 0;
	int err = objects_get(objects, key, body->size, &found, &size, call);
	bool differs = err ? err == -EFBIG
			   : size != body->size ||
				       memcmp(found, body->bytes, size) != 0;

	free(found);
	return differs ? objects_fail(objects, call, -EEXIST, "create", key,
				      NULL)
		       : err;
}

int objects_create(struct objects *objects, const char *key, const void *bytes,
		   size_t size, struct object_call call)
{
	struct object_body body = { .bytes = bytes, .size = size };
	int err;

	if (objects->lacks_atomic_create) {
		err = compare(objects, key, &body, call);
		return err == -ENOENT ? objects_put(objects, key, &body, call)
				      : err;
	}
	err = objects->ops->put(objects, key, &body, true, call);
	if (err != -EEXIST)
		return err;

	/* An attempt whose reply was lost makes the retry lose to itself. */
	err = compare(objects, key, &body, call);
	return err == -ENOENT ? objects_fail(objects, call, -EEXIST, "create",
					     key, NULL)
			      : err;
}

int objects_probe_create(struct objects *objects, const char *scratch_key,
			 bool *is_atomic_out, struct object_call call)
{
	struct object_body body = { .bytes = "probe", .size = strlen("probe") };
	int err = objects->ops->put(objects, scratch_key, &body, true, call);

	/* Some stores refuse the condition, and others ignore it. */
	if (!err)
		err = objects->ops->put(objects, scratch_key, &body, true,
					call);
	if (err && err != -EEXIST && err != -EOPNOTSUPP)
		return err;
	*is_atomic_out = err == -EEXIST;
	objects->lacks_atomic_create = !*is_atomic_out;
	return objects_remove(objects, scratch_key, call);
}

int objects_link(struct objects *objects, const char *key, int dir_fd,
		 const char *name, struct object_call call)
{
	if (!objects->ops->link)
		return -EXDEV;
	return objects->ops->link(objects, key, dir_fd, name, call);
}

int objects_remove(struct objects *objects, const char *key,
		   struct object_call call)
{
	return objects->ops->remove(objects, key, call);
}

int objects_list(struct objects *objects, const char *folder,
		 objects_visit *visit, void *arg, struct object_call call)
{
	return objects->ops->list(objects, folder, visit, arg, call);
}

int objects_sweep(struct objects *objects, struct object_call call)
{
	return objects->ops->sweep ? objects->ops->sweep(objects, call) : 0;
}
