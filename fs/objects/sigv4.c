#include "fs/objects/sigv4.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/sha256.h"
#include "base/text.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

/* Lists the headers as "name:value" lines, or as names with ';' between. */
static char *join_headers(const struct sigv4_request *request, bool with_values)
{
	char *text = strdup("");

	for (size_t i = 0; text && i < request->header_count; i++) {
		const struct sigv4_header *header = &request->headers[i];
		char *before = text;

		if (!header->value)
			continue;
		text = with_values
			       ? text_format("%s%s:%s\n", before, header->name,
					     header->value)
			       : text_format("%s%s%s", before,
					     *before ? ";" : "", header->name);
		free(before);
	}
	return text;
}

/* The key that signs is the secret, hashed with each part of the scope. */
static struct sha256 sign(const char *secret_key, const char *scope,
			  const char *text)
{
	size_t size = strcspn(scope, "/");
	struct sha256 key =
		sha256_hmac(secret_key, strlen(secret_key), scope, size);

	while (scope[size]) {
		scope += size + 1;
		size = strcspn(scope, "/");
		key = sha256_hmac(&key, sizeof(key), scope, size);
	}
	return sha256_hmac(&key, sizeof(key), text, strlen(text));
}

char *sigv4_authorize(const struct sigv4_request *request,
		      const struct sigv4_key *key)
{
	char *lines = join_headers(request, true);
	char *names = join_headers(request, false);
	char *secret_key = text_format("AWS4%s", key->secret);
	char *scope = text_format("%.8s/%s/s3/aws4_request", request->time,
				  key->region);
	char *canonical = NULL, *to_sign = NULL, *value = NULL;

	if (lines && names && secret_key && scope)
		canonical =
			text_format("%s\n%s\n%s\n%s\n%s\n%s", request->method,
				    request->path, request->query, lines, names,
				    request->body_hash);
	if (canonical)
		to_sign = text_format(
			ALGORITHM "\n%s\n%s\n%s", request->time, scope,
			sha256_hex(sha256(canonical, strlen(canonical))).text);
	if (to_sign)
		value = text_format(
			ALGORITHM
			" Credential=%s/%s,SignedHeaders=%s,Signature=%s",
			key->id, scope, names,
			sha256_hex(sign(secret_key, scope, to_sign)).text);
	free(to_sign);
	free(canonical);
	free(scope);
	free(secret_key);
	free(names);
	free(lines);
	return value;
}
