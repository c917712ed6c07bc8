#include "cpu_ref/solid.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/format.h"

enum {
	WEIGH_LEVEL = 1,
	/* In a column of residuals, shorter matches are chance, and cost more
	   than they save. */
	COLUMN_MATCH_MIN = 6,
};

/*
 * Writers wait for this level, the default of codec=zstd. Its two hash tables
 * are a quarter of zstd's usual size, so that they stay in the CPU's cache
 * beside the run. That gives up about 1% of the ratio for speed.
 */
enum { WRITE_LEVEL = 3, WRITE_HASH_LOG = 14, WRITE_CHAIN_LOG = 13 };

/* A thread makes each context at its first use, since most only ever decode. */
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

static ZSTD_CCtx *thread_encoder(void)
{
	struct contexts *contexts = thread_contexts();

	if (contexts && !contexts->encoder)
		contexts->encoder = ZSTD_createCCtx();
	return contexts ? contexts->encoder : NULL;
}

static void begin_frame(ZSTD_CCtx *encoder, int level, size_t plain_bytes)
{
	ZSTD_CCtx_reset(encoder, ZSTD_reset_session_and_parameters);
	ZSTD_CCtx_setParameter(encoder, ZSTD_c_compressionLevel, level);
	ZSTD_CCtx_setPledgedSrcSize(encoder, plain_bytes);
}

int solid_encode(const void *plain, size_t plain_bytes, int level, void *out,
		 size_t capacity, size_t *size_out)
{
	ZSTD_CCtx *encoder = thread_encoder();

	if (!encoder)
		return -ENOMEM;
	begin_frame(encoder, level, plain_bytes);
	if (level == WRITE_LEVEL) {
		ZSTD_CCtx_setParameter(encoder, ZSTD_c_hashLog, WRITE_HASH_LOG);
		ZSTD_CCtx_setParameter(encoder, ZSTD_c_chainLog,
				       WRITE_CHAIN_LOG);
	}

	size_t size =
		ZSTD_compress2(encoder, out, capacity, plain, plain_bytes);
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

int solid_encode_columns(const struct solid_columns *columns, int level,
			 void *out, size_t capacity, size_t *size_out)
{
	ZSTD_CCtx *encoder = thread_encoder();
	ZSTD_inBuffer in = { .src = columns->bytes };
	ZSTD_outBuffer frame = { .dst = out, .size = capacity };

	if (!encoder)
		return -ENOMEM;
	begin_frame(encoder, level, columns->size);
	ZSTD_CCtx_setParameter(encoder, ZSTD_c_minMatch, COLUMN_MATCH_MIN);
	for (size_t i = 1; i <= columns->count; i++) {
		bool is_last = i == columns->count;

		in.size = is_last ? columns->size : i * columns->column_bytes;

		size_t unwritten = ZSTD_compressStream2(encoder, &frame, &in,
							is_last ? ZSTD_e_end
								: ZSTD_e_flush);
		if (unwritten)
			return ZSTD_isError(unwritten) ? -ENOMEM : -ENOSPC;
	}
	*size_out = frame.pos;
	return 0;
}

/*
 * Ending a zstd block after each page shows what that page takes. It would make
 * the real frame larger, so this is a separate pass, at a fast level.
 */
int solid_weigh(const void *plain, const uint32_t *sizes, size_t count,
		uint32_t *weights_out)
{
	ZSTD_CCtx *encoder = thread_encoder();
	ZSTD_inBuffer in = { .src = plain };
	uint8_t block[2 * PAGE_BYTES];
	size_t plain_bytes = 0;

	if (!encoder)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		plain_bytes += sizes[i];
	begin_frame(encoder, WEIGH_LEVEL, plain_bytes);
	for (size_t i = 0; i < count; i++) {
		ZSTD_outBuffer out = { .dst = block, .size = sizeof(block) };

		in.size += sizes[i];
		if (ZSTD_compressStream2(encoder, &out, &in, ZSTD_e_flush))
			return -ENOMEM;
		weights_out[i] = out.pos;
	}
	return 0;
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
