/* One signed HTTP request to the endpoint, which follows no redirection. */
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "fs/objects/s3.h"
#include "fs/objects/sigv4.h"

enum { ERROR_BODY_BYTES_MAX = 64 * KIB, BUFFER_BYTES = 256 * KIB };

/* A connection this slow for a third of the patience counts as cut. */
enum { STALLED_BYTES_PER_S = 64 };

struct attempt {
	struct s3 *s3;
	const struct s3_request *request;
	struct s3_reply *reply;
	CURL *handle;
	uint64_t sent_bytes;
};

static CURL *take_handle(struct s3 *s3)
{
	pthread_mutex_lock(&s3->lock);
	CURL *handle = s3->idle_count ? s3->idle[--s3->idle_count] : NULL;
	pthread_mutex_unlock(&s3->lock);
	return handle ? handle : s3->curl.easy_init();
}

static void return_handle(struct s3 *s3, CURL *handle)
{
	s3->curl.easy_reset(handle);
	pthread_mutex_lock(&s3->lock);
	bool is_kept = s3->idle_count < S3_IDLE_HANDLES_MAX;
	if (is_kept)
		s3->idle[s3->idle_count++] = handle;
	pthread_mutex_unlock(&s3->lock);
	if (!is_kept)
		s3->curl.easy_cleanup(handle);
}

static int append(struct s3_buffer *buffer, const char *bytes, size_t size)
{
	if (size > buffer->limit - buffer->size)
		return -EFBIG;
	if (size > buffer->capacity - buffer->size) {
		size_t capacity = MIN(2 * (buffer->size + size), buffer->limit);
		char *grown = realloc(buffer->bytes, capacity);

		if (!grown)
			return -ENOMEM;
		buffer->bytes = grown;
		buffer->capacity = capacity;
	}
	if (size)
		memcpy(buffer->bytes + buffer->size, bytes, size);
	buffer->size += size;
	return 0;
}

static size_t receive_body(char *bytes, size_t one, size_t size, void *arg)
{
	struct attempt *attempt = arg;
	struct s3_reply *reply = attempt->reply;

	(void)one;
	attempt->s3->curl.easy_getinfo(attempt->handle, CURLINFO_RESPONSE_CODE,
				       &reply->status);
	if (reply->status / 100 != 2 || !attempt->request->into)
		return append(&reply->error_body, bytes, size) ? 0 : size;
	reply->own_err = append(attempt->request->into, bytes, size);
	return reply->own_err ? 0 : size;
}

static void keep_header(const char *line, const char *name, char *value,
			size_t capacity)
{
	if (strncasecmp(line, name, strlen(name)) != 0)
		return;
	line += strlen(name);
	line += strspn(line, " \t");
	snprintf(value, capacity, "%.*s", (int)strcspn(line, "\r\n"), line);
}

static size_t receive_header(char *bytes, size_t one, size_t size, void *arg)
{
	struct s3_reply *reply = arg;
	char line[256];

	(void)one;
	snprintf(line, sizeof(line), "%.*s", (int)size, bytes);
	keep_header(line, "content-range:", reply->content_range,
		    sizeof(reply->content_range));
	keep_header(line, "x-amz-bucket-region:", reply->region,
		    sizeof(reply->region));
	return size;
}

static size_t send_body(char *out, size_t one, size_t capacity, void *arg)
{
	struct attempt *attempt = arg;
	const struct object_body *body = attempt->request->body;
	size_t size = MIN(capacity, body->size - attempt->sent_bytes);

	(void)one;
	if (body->bytes)
		memcpy(out, (const char *)body->bytes + attempt->sent_bytes,
		       size);
	else
		attempt->reply->own_err =
			io_read(body->fd, out, size, attempt->sent_bytes);
	attempt->sent_bytes += size;
	return attempt->reply->own_err ? CURL_READFUNC_ABORT : size;
}

/* libcurl calls this at least once a second, also while nothing moves. */
static int check_stop(void *arg, curl_off_t to_get, curl_off_t got,
		      curl_off_t to_send, curl_off_t sent)
{
	struct attempt *attempt = arg;

	(void)to_get, (void)got, (void)to_send, (void)sent;
	if (!object_call_is_stopped(attempt->request->call))
		return 0;
	attempt->reply->own_err = -EINTR;
	return 1;
}

/* A key is percent-encoded but for its slashes. Returns a string to free. */
static char *make_path(struct s3 *s3, const struct s3_request *request)
{
	if (request->query)
		return strdup(s3->settings.bucket_path);

	char *key = text_format("%s%s", s3->settings.prefix, request->key);
	char *encoded = key ? s3->curl.easy_escape(NULL, key, 0) : NULL;
	char *path = NULL;

	if (encoded) {
		for (char *at = encoded; (at = strstr(at, "%2F"));) {
			*at++ = '/';
			memmove(at, at + 2, strlen(at + 2) + 1);
		}
		path = text_format("%s%s", s3->settings.bucket_path, encoded);
	}
	s3->curl.free(encoded);
	free(key);
	return path;
}

/* On failure it frees the list and leaves NULL. */
static bool add_header(struct s3 *s3, struct curl_slist **list,
		       const char *name, const char *value)
{
	char *line = value ? text_format("%s: %s", name, value) : NULL;
	struct curl_slist *longer =
		line ? s3->curl.slist_append(*list, line) : NULL;

	if (!longer)
		s3->curl.slist_free_all(*list);
	*list = longer;
	free(line);
	return longer;
}

/* The server checks the body against the hash that the signature covers. */
static struct sha256 hash_of(const struct object_body *body)
{
	if (!body)
		return sha256("", 0);
	return body->hash ? *body->hash : sha256(body->bytes, body->size);
}

static struct curl_slist *
make_headers(struct s3 *s3, const struct s3_request *request, const char *path)
{
	const struct s3_settings *settings = &s3->settings;
	struct sha256_hex hash = sha256_hex(hash_of(request->body));
	struct curl_slist *list = NULL;
	char now[sizeof("20130524T000000Z")];
	struct tm fields;

	strftime(now, sizeof(now), "%Y%m%dT%H%M%SZ",
		 gmtime_r(&(time_t){ time(NULL) }, &fields));

	const struct sigv4_header headers[] = {
		{ "host", settings->host },
		{ "if-none-match", request->if_absent ? "*" : NULL },
		{ "range", request->range },
		{ "x-amz-content-sha256", hash.text },
		{ "x-amz-date", now },
		{ "x-amz-security-token", settings->token },
	};
	for (size_t i = 0; i < ARRAY_COUNT(headers); i++)
		if (headers[i].value &&
		    !add_header(s3, &list, headers[i].name, headers[i].value))
			return NULL;

	/* An empty value removes the header, and with it a round trip. */
	if (!add_header(s3, &list, "expect", "") || !settings->key_id)
		return list;

	char *authorization = sigv4_authorize(
		&(struct sigv4_request){ request->method, path,
					 request->query ? request->query : "",
					 headers, ARRAY_COUNT(headers),
					 hash.text, now },
		&(struct sigv4_key){ settings->key_id, settings->secret,
				     settings->region });
	add_header(s3, &list, "authorization", authorization);
	free(authorization);
	return list;
}

static void perform(struct attempt *attempt, const char *url,
		    struct curl_slist *headers)
{
	const struct s3 *s3 = attempt->s3;
	const struct s3_request *request = attempt->request;
	long stall_s = howmany(s3->settings.patience_s, 3);

#define SET(option, value)                                                     \
	(s3->curl.easy_setopt)(attempt->handle, CURLOPT_##option, value)
	SET(URL, url);
	SET(CUSTOMREQUEST, request->method);
	SET(HTTPHEADER, headers);
	SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	SET(USERAGENT, "pleatfs/" PLEATFS_VERSION);
	SET(NOSIGNAL, 1L);
	SET(CONNECTTIMEOUT, stall_s);
	SET(LOW_SPEED_TIME, stall_s);
	SET(LOW_SPEED_LIMIT, (long)STALLED_BYTES_PER_S);
	SET(BUFFERSIZE, (long)BUFFER_BYTES);
	SET(HEADERFUNCTION, receive_header);
	SET(HEADERDATA, attempt->reply);
	SET(WRITEFUNCTION, receive_body);
	SET(WRITEDATA, attempt);
	SET(NOPROGRESS, 0L);
	SET(XFERINFOFUNCTION, check_stop);
	SET(XFERINFODATA, attempt);
	if (s3->settings.ca_bundle)
		SET(CAINFO, s3->settings.ca_bundle);
	if (request->body) {
		SET(UPLOAD, 1L);
		SET(UPLOAD_BUFFERSIZE, (long)BUFFER_BYTES);
		SET(INFILESIZE_LARGE, (curl_off_t)request->body->size);
		SET(READFUNCTION, send_body);
		SET(READDATA, attempt);
	}
#undef SET
	attempt->reply->failure = s3->curl.easy_perform(attempt->handle);
	s3->curl.easy_getinfo(attempt->handle, CURLINFO_RESPONSE_CODE,
			      &attempt->reply->status);
}

void s3_attempt(struct s3 *s3, const struct s3_request *request,
		struct s3_reply *reply)
{
	struct attempt attempt = { s3, request, reply, take_handle(s3), 0 };
	char *path = make_path(s3, request), *url = NULL;
	struct curl_slist *headers = NULL;

	*reply = (struct s3_reply){ .error_body.limit = ERROR_BODY_BYTES_MAX };
	if (request->into)
		request->into->size = 0;
	if (path) {
		headers = make_headers(s3, request, path);
		url = text_format("%s://%s%s%s%s",
				  s3->settings.uses_tls ? "https" : "http",
				  s3->settings.host, path,
				  request->query ? "?" : "",
				  request->query ? request->query : "");
	}
	if (object_call_is_stopped(request->call))
		reply->own_err = -EINTR;
	else if (attempt.handle && headers && url)
		perform(&attempt, url, headers);
	else
		reply->own_err = -ENOMEM;
	if (attempt.handle)
		return_handle(s3, attempt.handle);
	s3->curl.slist_free_all(headers);
	free(url);
	free(path);
}
