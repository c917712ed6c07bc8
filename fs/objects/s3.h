/*
 * What the files of the S3 client share. s3.c turns each call into requests,
 * s3_retry.c repeats a request and explains its failure, and s3_http.c makes
 * one attempt at it.
 */
#ifndef FS_OBJECTS_S3_H
#define FS_OBJECTS_S3_H

#include <pthread.h>

#include "fs/objects/backend.h"
#include "fs/objects/s3_settings.h"

enum { S3_IDLE_HANDLES_MAX = 64 };

struct s3 {
	struct objects objects;
	struct curl_api curl;
	struct s3_settings settings;
	atomic_bool has_answered; /* so the endpoint is not a typing mistake */

	/* Each of libcurl's handles keeps a connection open. */
	pthread_mutex_t lock;
	CURL *idle[S3_IDLE_HANDLES_MAX];
	size_t idle_count;
};

/*
 * Takes a reply's body. If `bytes` starts as NULL it grows, and must be freed.
 */
struct s3_buffer {
	char *bytes;
	size_t size, capacity, limit;
};

struct s3_request {
	const char *method;
	const char *verb;  /* for messages */
	const char *key;   /* without the prefix */
	const char *query; /* for a listing, which goes to the bucket itself */
	const char *range;
	bool if_absent;
	const struct object_body *body;
	struct s3_buffer *into; /* may be NULL */
	struct object_call call;
};

struct s3_reply {
	CURLcode failure; /* of the connection */
	int own_err;	  /* of our side, which no retry would mend */
	long status;
	char content_range[96], region[64];
	struct s3_buffer error_body;
};

/* The caller frees `reply->error_body.bytes`. */
void s3_attempt(struct s3 *s3, const struct s3_request *request,
		struct s3_reply *reply);

/* Returns 0 once the server has answered with success. */
int s3_send(struct s3 *s3, const struct s3_request *request,
	    struct s3_reply *reply);

int s3_list(struct objects *objects, const char *folder, objects_visit *visit,
	    void *arg, struct object_call call);

static inline struct s3 *s3_of(struct objects *objects)
{
	return CONTAINER_OF(objects, struct s3, objects);
}

#endif
