/* An object store under a prefix of an S3 bucket. */
#include "fs/objects/s3.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static int get(struct objects *objects, const char *key, size_t max_bytes,
	       void **bytes_out, size_t *size_out, struct object_call call)
{
	struct s3_buffer body = { malloc(1), 0, 1, max_bytes };
	struct s3_request request = { "GET", "read", key, .into = &body,
				      .call = call };
	struct s3_reply reply;

	if (!body.bytes)
		return objects_fail(objects, call, -ENOMEM, "read", key, NULL);

	int err = s3_send(s3_of(objects), &request, &reply);
	if (err) {
		free(body.bytes);
		return err;
	}
	*bytes_out = body.bytes;
	*size_out = body.size;
	return 0;
}

/* A server may ignore a range, and send the object from its start. */
static bool is_range_at(const struct s3_reply *reply, uint64_t offset,
			size_t size)
{
	char wanted[64];
	int length = snprintf(wanted, sizeof(wanted),
			      "bytes %" PRIu64 "-%" PRIu64 "/", offset,
			      offset + size - 1);

	if (reply->status == 200)
		return offset == 0;
	return reply->status == 206 &&
	       !strncmp(reply->content_range, wanted, length);
}

static int read_range(struct objects *objects, const char *key, void *bytes,
		      size_t size, uint64_t offset, struct object_call call)
{
	char range[64];
	struct s3_buffer body = { bytes, 0, size, size };
	struct s3_request request = { "GET",	     "read",
				      key,	     .range = range,
				      .into = &body, .call = call };
	struct s3_reply reply;

	snprintf(range, sizeof(range), "bytes=%" PRIu64 "-%" PRIu64, offset,
		 offset + size - 1);

	int err = s3_send(s3_of(objects), &request, &reply);
	if (err == -EFBIG || (!err && !is_range_at(&reply, offset, body.size)))
		return objects_fail(objects, call, -EIO, "read", key,
				    "the server did not send the range that"
				    " was asked for");
	if (!err && body.size < size)
		return objects_fail(objects, call, -ENODATA, "read", key, NULL);
	return err;
}

static int put(struct objects *objects, const char *key,
	       const struct object_body *body, bool if_absent,
	       struct object_call call)
{
	struct s3_request request = { "PUT",	    "write",
				      key,	    .if_absent = if_absent,
				      .body = body, .call = call };
	struct s3_reply reply;

	return s3_send(s3_of(objects), &request, &reply);
}

static int remove_key(struct objects *objects, const char *key,
		      struct object_call call)
{
	struct s3_request request = { "DELETE", "remove", key, .call = call };
	struct s3_reply reply;
	int err = s3_send(s3_of(objects), &request, &reply);

	return err == -ENOENT ? 0 : err;
}

static void close_s3(struct objects *objects)
{
	struct s3 *s3 = s3_of(objects);

	while (s3->idle_count)
		s3->curl.easy_cleanup(s3->idle[--s3->idle_count]);
	s3_settings_free(&s3->settings);
	free(s3);
}

static const struct object_ops ops = {
	.get = get,
	.read = read_range,
	.put = put,
	.remove = remove_key,
	.list = s3_list,
	.close = close_s3,
};

int s3_open(const char *url, struct objects **out, struct why *why)
{
	struct s3 *s3 = malloc(sizeof(*s3));

	if (!s3)
		return why_set(why, -ENOMEM, "out of memory");
	*s3 = (struct s3){ .objects.ops = &ops,
			   .lock = PTHREAD_MUTEX_INITIALIZER };

	int err = curl_api_load(&s3->curl, why);
	if (!err)
		err = s3_settings_load(&s3->settings, url, &s3->curl, why);

	char *name = err ? NULL
			 : text_format("s3://%s/%s", s3->settings.bucket,
				       s3->settings.prefix);
	if (!name) {
		close_s3(&s3->objects);
		return err ? err : why_set(why, -ENOMEM, "out of memory");
	}
	name[strlen(name) - 1] = '\0'; /* the final slash */
	s3->objects.name = name;
	*out = &s3->objects;
	return 0;
}
