#include "cpu_ref/solid.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

/* Each is made at its first use: most threads only ever decode. */
struct contexts {
	ZSTD_CCtx *encoder;
	ZSTD_DCtx *decoder;
};

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static int key_error;

static void free_contexts(void *arg)
{
	struct contexts *contexts = arg;

	ZSTD_freeCCtx(contexts->encoder);
	ZSTD_freeDCtx(contexts->decoder);
	free(contexts);
}

static void create_key(void)
{
	key_error = pthread_key_create(&key, free_contexts);
}

static struct contexts *thread_contexts(void)
{
	pthread_once(&key_once, create_key);
	if (key_error)
		return NULL;

	struct contexts *contexts = pthread_getspecific(key);
	if (contexts)
		return contexts;

	contexts = calloc(1, sizeof(*contexts));
	if (contexts && pthread_setspecific(key, contexts)) {
		free(contexts);
		return NULL;
	}
	return contexts;
}

int solid_encode(const void *plain, size_t plain_bytes, int level, void *out,
		 size_t capacity, size_t *size_out)
{
	struct contexts *contexts = thread_contexts();

	if (contexts && !contexts->encoder)
		contexts->encoder = ZSTD_createCCtx();
	if (!contexts || !contexts->encoder)
		return -ENOMEM;

	size_t size = ZSTD_compressCCtx(contexts->encoder, out, capacity, plain,
					plain_bytes, level);
	switch (ZSTD_getErrorCode(size)) {
	case ZSTD_error_no_error:
		*size_out = size;
		return 0;
	case ZSTD_error_dstSize_tooSmall:
		return -ENOSPC;
	case ZSTD_error_memory_allocation:
		return -ENOMEM;
	default:
		return -EINVAL;
	}
}

int solid_decode(const void *frame, size_t frame_bytes, void *plain,
		 size_t plain_bytes)
{
	struct contexts *contexts = thread_contexts();

	if (contexts && !contexts->decoder)
		contexts->decoder = ZSTD_createDCtx();
	if (!contexts || !contexts->decoder)
		return -ENOMEM;

	size_t size = ZSTD_decompressDCtx(contexts->decoder, plain, plain_bytes,
					  frame, frame_bytes);
	return !ZSTD_isError(size) && size == plain_bytes ? 0 : -EIO;
}
