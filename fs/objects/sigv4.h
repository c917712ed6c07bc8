/*
 * AWS Signature Version 4 for S3. libcurl can sign, but the versions that
 * distributions ship sign some queries and headers wrongly.
 */
#ifndef FS_OBJECTS_SIGV4_H
#define FS_OBJECTS_SIGV4_H

#include <stddef.h>

struct sigv4_header {
	const char *name;  /* in lower case */
	const char *value; /* trimmed; NULL leaves the header out */
};

struct sigv4_request {
	const char *method;
	const char *path;  /* percent-encoded */
	const char *query; /* percent-encoded and sorted, or "" */
	const struct sigv4_header *headers; /* sorted by name */
	size_t header_count;
	const char *body_hash; /* SHA-256, in hexadecimal */
	const char *time;      /* like 20130524T000000Z */
};

struct sigv4_key {
	const char *id, *secret, *region;
};

/*
 * Returns the Authorization header's value, to be freed; NULL without memory.
 */
char *sigv4_authorize(const struct sigv4_request *request,
		      const struct sigv4_key *key);

#endif
