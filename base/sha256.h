/* SHA-256, from libgcrypt. Any thread may call. */
#ifndef BASE_SHA256_H
#define BASE_SHA256_H

#include <stddef.h>
#include <stdint.h>

struct sha256 {
	uint8_t bytes[32];
};

struct sha256_hex {
	char text[65];
};

struct sha256 sha256(const void *bytes, size_t size);
struct sha256 sha256_hmac(const void *key, size_t key_size, const void *bytes,
			  size_t size);

/* In lower case. */
struct sha256_hex sha256_hex(struct sha256 hash);

/* For bytes that come in pieces. Begin gives NULL without memory. */
struct sha256_stream;
struct sha256_stream *sha256_begin(void);
void sha256_add(struct sha256_stream *stream, const void *bytes, size_t size);

/* Frees the stream. */
struct sha256 sha256_end(struct sha256_stream *stream);

#endif
