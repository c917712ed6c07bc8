/*
 * The four worked examples in Amazon's S3 API reference, "Signature
 * Calculations for the Authorization Header". The key is theirs, and not real.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/sha256.h"
#include "base/text.h"
#include "fs/objects/sigv4.h"

#define TIME "20130524T000000Z"

static const struct example {
	const char *method, *path, *query, *body;
	const char *date, *range, *storage_class;
	const char *signed_headers, *signature;
} examples[] = {
	{ "GET", "/test.txt", "", "", NULL, "bytes=0-9", NULL,
	  "host;range;x-amz-content-sha256;x-amz-date",
	  "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41" },
	{ "PUT", "/test%24file.text", "", "Welcome to Amazon S3.",
	  "Fri, 24 May 2013 00:00:00 GMT", NULL, "REDUCED_REDUNDANCY",
	  "date;host;x-amz-content-sha256;x-amz-date;x-amz-storage-class",
	  "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd" },
	{ "GET", "/", "lifecycle=", "", NULL, NULL, NULL,
	  "host;x-amz-content-sha256;x-amz-date",
	  "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543" },
	{ "GET", "/", "max-keys=2&prefix=J", "", NULL, NULL, NULL,
	  "host;x-amz-content-sha256;x-amz-date",
	  "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7" },
};

static void check_example(const struct example *example)
{
	const struct sigv4_key key = {
		"AKIAIOSFODNN7EXAMPLE",
		"wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "us-east-1"
	};
	struct sha256_hex hash =
		sha256_hex(sha256(example->body, strlen(example->body)));
	const struct sigv4_header headers[] = {
		{ "date", example->date },
		{ "host", "examplebucket.s3.amazonaws.com" },
		{ "range", example->range },
		{ "x-amz-content-sha256", hash.text },
		{ "x-amz-date", TIME },
		{ "x-amz-storage-class", example->storage_class },
	};
	char *found = sigv4_authorize(
		&(struct sigv4_request){
			example->method, example->path, example->query, headers,
			ARRAY_COUNT(headers), hash.text, TIME },
		&key);
	char *expected = text_format(
		"AWS4-HMAC-SHA256 Credential=%s/20130524/us-east-1/s3/"
		"aws4_request,SignedHeaders=%s,Signature=%s",
		key.id, example->signed_headers, example->signature);

	assert_string_equal(found, expected);
	free(found);
	free(expected);
}

static void test_the_published_examples(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_COUNT(examples); i++)
		check_example(&examples[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_published_examples),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
