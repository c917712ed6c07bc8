#include "base/sha256.h"

#include <gcrypt.h>
#include <stdio.h>
#include <string.h>

/* libgcrypt sets itself up in this call, which must precede any thread. */
__attribute__((constructor)) static void start_library(void)
{
	gcry_check_version(NULL);
}

struct sha256 sha256(const void *bytes, size_t size)
{
	struct sha256 hash;

	gcry_md_hash_buffer(GCRY_MD_SHA256, hash.bytes, bytes, size);
	return hash;
}

struct sha256 sha256_hmac(const void *key, size_t key_size, const void *bytes,
			  size_t size)
{
	gcry_buffer_t parts[] = { { .len = key_size, .data = (void *)key },
				  { .len = size, .data = (void *)bytes } };
	struct sha256 hash = { 0 };

	gcry_md_hash_buffers(GCRY_MD_SHA256, GCRY_MD_FLAG_HMAC, hash.bytes,
			     parts, 2);
	return hash;
}

struct sha256_hex sha256_hex(struct sha256 hash)
{
	struct sha256_hex hex;

	for (size_t i = 0; i < sizeof(hash.bytes); i++)
		snprintf(hex.text + 2 * i, 3, "%02x", hash.bytes[i]);
	return hex;
}

struct sha256_stream *sha256_begin(void)
{
	gcry_md_hd_t handle = NULL;

	gcry_md_open(&handle, GCRY_MD_SHA256, 0);
	return (struct sha256_stream *)handle;
}

void sha256_add(struct sha256_stream *stream, const void *bytes, size_t size)
{
	gcry_md_write((gcry_md_hd_t)stream, bytes, size);
}

struct sha256 sha256_end(struct sha256_stream *stream)
{
	struct sha256 hash;

	memcpy(hash.bytes, gcry_md_read((gcry_md_hd_t)stream, 0),
	       sizeof(hash.bytes));
	gcry_md_close((gcry_md_hd_t)stream);
	return hash;
}
