/* Repeats a request while its failure may pass, and explains one that stays. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/objects/s3.h"
#include "fs/objects/xml.h"

enum { FIRST_PAUSE_MS = 50, PAUSE_MAX_MS = 2000, STOP_POLL_MS = 20 };

/* An endpoint that has never answered is more likely wrong than down. */
#define FIRST_CONTACT_NS (3 * SECOND_NS)

/* What the body of a refusal says. Its other elements may repeat the token. */
struct refusal {
	char code[64], message[256], region[64];
};

#define CHECK_KEY                                                              \
	"the server does not know this access key; check AWS_ACCESS_KEY_ID"
#define CHECK_TOKEN                                                            \
	"the session token is wrong or has expired; check AWS_SESSION_TOKEN"
#define CHECK_CLOCK                                                            \
	"this machine's clock is more than 15 minutes from the server's"
#define FULL "the server has no space left"

static const struct cause {
	const char *code;
	int err;
	const char *text;
} causes[] = {
	{ "NoSuchKey", -ENOENT, "there is no such object" },
	{ "NoSuchBucket", -ENXIO, "there is no such bucket" },
	{ "InvalidBucketName", -ENXIO, "that is no valid name for a bucket" },
	{ "InvalidAccessKeyId", -EACCES, CHECK_KEY },
	{ "SignatureDoesNotMatch", -EACCES,
	  "the secret key is wrong; check AWS_SECRET_ACCESS_KEY" },
	{ "ExpiredToken", -EACCES, CHECK_TOKEN },
	{ "InvalidToken", -EACCES, CHECK_TOKEN },
	{ "InvalidTokenId", -EACCES, CHECK_TOKEN },
	{ "RequestTimeTooSkewed", -EACCES, CHECK_CLOCK },
	{ "XAmzContentSHA256Mismatch", -EBADMSG,
	  "the bytes changed after they were checked" },
	{ "XMinioStorageFull", -ENOSPC, FULL },
	{ "XMinioAdminBucketQuotaExceeded", -ENOSPC, FULL },
	{ "QuotaExceeded", -ENOSPC, FULL },
};

static int note_element(void *arg, unsigned depth, const char *name, char *text)
{
	struct refusal *refusal = arg;

	if (depth == 1 && !strcmp(name, "Code"))
		snprintf(refusal->code, sizeof(refusal->code), "%s", text);
	if (depth == 1 && !strcmp(name, "Message"))
		snprintf(refusal->message, sizeof(refusal->message), "%s",
			 text);
	if (depth == 1 && !strcmp(name, "Region"))
		snprintf(refusal->region, sizeof(refusal->region), "%s", text);
	return 0;
}

/* A proxy's error page is no XML, and leaves the refusal empty. */
static void read_refusal(struct s3_reply *reply, struct refusal *refusal)
{
	*refusal = (struct refusal){ 0 };
	snprintf(refusal->region, sizeof(refusal->region), "%s", reply->region);
	if (reply->error_body.size)
		xml_read(reply->error_body.bytes, reply->error_body.size,
			 note_element, refusal);
	free(reply->error_body.bytes);
	reply->error_body = (struct s3_buffer){ 0 };
}

static bool is_certificate_failure(CURLcode failure)
{
	return failure == CURLE_PEER_FAILED_VERIFICATION ||
	       failure == CURLE_SSL_CACERT_BADFILE;
}

static bool may_pass(const struct s3_reply *reply,
		     const struct refusal *refusal)
{
	switch (reply->status) {
	case 408: /* the server waited too long for us */
	case 409: /* two conditional writes have met */
	case 429:
	case 500:
	case 502:
	case 503:
	case 504:
		return true;
	default:
		if (reply->status >= 300)
			return !strcmp(refusal->code, "RequestTimeout") ||
			       !strcmp(refusal->code, "SlowDown");
		return !is_certificate_failure(reply->failure);
	}
}

static bool is_wrong_region(const struct s3 *s3, const struct s3_reply *reply,
			    const struct refusal *refusal)
{
	bool may_be = reply->status == 301 || reply->status == 307 ||
		      (reply->status == 400 &&
		       !strcmp(refusal->code, "AuthorizationHeaderMalformed"));

	return may_be && refusal->region[0] &&
	       strcmp(refusal->region, s3->settings.region) != 0;
}

static int explain(const struct s3 *s3, const struct s3_request *request,
		   const struct s3_reply *reply, const struct refusal *refusal,
		   struct why *why)
{
	/* libcurl's longer messages may quote a proxy's password. */
	if (reply->status < 300)
		return why_set(why, -EIO, "%s: %s%s", s3->settings.host,
			       s3->curl.easy_strerror(reply->failure),
			       is_certificate_failure(reply->failure)
				       ? "; name the authority that signed its"
					 " TLS certificate in AWS_CA_BUNDLE"
				       : "");
	for (size_t i = 0; i < ARRAY_COUNT(causes); i++)
		if (!strcmp(refusal->code, causes[i].code))
			return why_set(why, causes[i].err, "%s",
				       causes[i].text);
	if (is_wrong_region(s3, reply, refusal))
		return why_set(why, -EINVAL,
			       "the bucket is in the region %s, not in %s; set"
			       " AWS_REGION",
			       refusal->region, s3->settings.region);
	if (request->if_absent && reply->status == 412)
		return why_set(why, -EEXIST, "it exists already");
	if (request->if_absent && reply->status == 501)
		return why_set(why, -EOPNOTSUPP,
			       "the server has no conditional writes");
	if (request->range && reply->status == 416)
		return why_set(why, -ENODATA,
			       "it is shorter than it should be");
	if (reply->status == 403 && !s3->settings.key_id)
		return why_set(why, -EACCES,
			       "access is denied without a key; set"
			       " AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
	return why_set(why, reply->status == 403 ? -EACCES : -EIO,
		       "%s answered %ld%s%s%s%s", s3->settings.host,
		       reply->status, refusal->code[0] ? " " : "",
		       refusal->code, refusal->message[0] ? ": " : "",
		       refusal->message);
}

/* Sleeps for a random part of `limit_ms`, so that clients spread out. */
static void pause_randomly(unsigned limit_ms, struct object_call call)
{
	unsigned left_ms = limit_ms / 2 + arc4random_uniform(limit_ms / 2);

	while (left_ms && !object_call_is_stopped(call)) {
		unsigned step_ms = MIN(left_ms, (unsigned)STOP_POLL_MS);

		usleep(step_ms * 1000);
		left_ms -= step_ms;
	}
}

static bool has_patience(const struct s3 *s3, int64_t waited_ns)
{
	return waited_ns < s3->settings.patience_s * SECOND_NS &&
	       (s3->has_answered || waited_ns < FIRST_CONTACT_NS);
}

int s3_send(struct s3 *s3, const struct s3_request *request,
	    struct s3_reply *reply)
{
	int64_t first_failure_ns = 0;
	struct refusal refusal;
	struct why cause;

	for (unsigned pause_ms = FIRST_PAUSE_MS;;
	     pause_ms = MIN(2 * pause_ms, (unsigned)PAUSE_MAX_MS)) {
		s3_attempt(s3, request, reply);
		read_refusal(reply, &refusal);
		if (reply->status)
			s3->has_answered = true;
		if (reply->own_err)
			return objects_fail(&s3->objects, request->call,
					    reply->own_err, request->verb,
					    request->key, NULL);
		if (!reply->failure && reply->status / 100 == 2)
			return 0;

		/*
		 * A long upload that is cut near its end gets its retries too.
		 */
		if (!first_failure_ns)
			first_failure_ns = monotonic_ns();
		if (!may_pass(reply, &refusal) ||
		    !has_patience(s3, monotonic_ns() - first_failure_ns))
			break;
		pause_randomly(pause_ms, request->call);
	}

	int err = explain(s3, request, reply, &refusal, &cause);
	return objects_fail(&s3->objects, request->call, err, request->verb,
			    request->key, cause.text);
}
