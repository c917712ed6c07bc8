/*
 * Writes and reads the rze stream with any set of inner loops. The loops work
 * only on bytes. So for wider words, the bitmap of non-zero bytes is narrowed
 * to one bit a word, and widened again when bytes are moved.
 */
#include "cpu_ref/rze.h"

#include <errno.h>
#include <string.h>

#include "cpu_ref/encodings.h"
#include "cpu_ref/vector.h"
#include "cpu_ref/words.h"

/*
 * The bitmaps of each level. Zeros lie before each, because the loop that marks
 * changes compares the first byte with the one before it.
 */
struct levels {
	struct {
		uint8_t zeros[8];
		uint8_t bits[RZE_BITMAP_BYTES];
	} at[RZE_MAX_LEVELS];
	size_t kept_bytes[RZE_MAX_LEVELS]; /* what each bitmap marks */
};

/* In place: each pair of bits becomes one, set if either was. */
static void halve_bitmap(uint8_t *bitmap, size_t bitmap_bytes)
{
	for (size_t i = 0; i < bitmap_bytes; i += 8) {
		uint64_t x = word_load(bitmap + i, 8, false);

		x = (x | x >> 1) & 0x5555555555555555u;
		x = (x | x >> 1) & 0x3333333333333333u;
		x = (x | x >> 2) & 0x0f0f0f0f0f0f0f0fu;
		x = (x | x >> 4) & 0x00ff00ff00ff00ffu;
		x = (x | x >> 8) & 0x0000ffff0000ffffu;
		word_store(bitmap + i / 2, 4, false, x | x >> 16);
	}
}

/* In place: each bit becomes two. */
static void double_bitmap(uint8_t *bitmap, size_t bitmap_bytes)
{
	for (size_t i = bitmap_bytes; i; i -= 4) {
		uint64_t x = word_load(bitmap + i - 4, 4, false);

		x = (x | x << 16) & 0x0000ffff0000ffffu;
		x = (x | x << 8) & 0x00ff00ff00ff00ffu;
		x = (x | x << 4) & 0x0f0f0f0f0f0f0f0fu;
		x = (x | x << 2) & 0x3333333333333333u;
		x = (x | x << 1) & 0x5555555555555555u;
		word_store(bitmap + 2 * i - 8, 8, false, 3 * x);
	}
}

static void widen_to_bytes(uint8_t *bitmap, uint8_t param)
{
	for (; param; param--)
		double_bitmap(bitmap, RZE_BITMAP_BYTES >> param);
}

/* Builds the levels above the first, and returns the size of the stream. */
static size_t reduce(const struct vector_ops *ops, struct levels *levels,
		     uint8_t param)
{
	size_t bytes = RZE_BITMAP_BYTES >> param;
	size_t size = ops->count(levels->at[0].bits, bytes) << param;

	levels->kept_bytes[0] = size;
	if (size == 0)
		return 0;
	for (int i = 0; bytes > RZE_LAST_BITMAP_BYTES; i++, bytes /= 8) {
		uint8_t *next = levels->at[i + 1].bits;

		memset(levels->at[i].zeros, 0, sizeof(levels->at[i].zeros));
		memset(next, 0, 8);
		ops->mark_changes(levels->at[i].bits, bytes, next);
		levels->kept_bytes[i + 1] =
			ops->count(next, (bytes + 63) / 64 * 8);
		size += levels->kept_bytes[i + 1];
	}
	return size + bytes;
}

uint8_t rze_choose(const struct vector_ops *ops, const uint8_t *page,
		   size_t limit)
{
	struct levels levels;
	uint8_t *bitmap = levels.at[0].bits, best = 0;

	ops->mark_nonzero(page, bitmap);
	size_t best_size = reduce(ops, &levels, 0);

	/* Wider words never keep fewer bytes. */
	for (uint8_t param = 1;
	     param < RZE_PARAMS && levels.kept_bytes[0] < best_size &&
	     levels.kept_bytes[0] < limit;
	     param++) {
		halve_bitmap(bitmap, RZE_BITMAP_BYTES >> (param - 1));

		size_t size = reduce(ops, &levels, param);
		if (size < best_size) {
			best = param;
			best_size = size;
		}
	}
	return best;
}

static void write_stream(const struct vector_ops *ops, const uint8_t *page,
			 const struct levels *levels, uint8_t param,
			 uint8_t *out)
{
	uint8_t byte_bitmap[RZE_BITMAP_BYTES];
	size_t bytes = RZE_BITMAP_BYTES >> param;
	int i = 0;

	memcpy(byte_bitmap, levels->at[0].bits, bytes);
	widen_to_bytes(byte_bitmap, param);
	ops->pack(page, PAGE_BYTES, byte_bitmap, out);
	out += levels->kept_bytes[0];

	for (; bytes > RZE_LAST_BITMAP_BYTES; i++, bytes /= 8) {
		ops->pack(levels->at[i].bits, bytes, levels->at[i + 1].bits,
			  out);
		out += levels->kept_bytes[i + 1];
	}
	memcpy(out, levels->at[i].bits, bytes);
}

size_t rze_encode(const struct vector_ops *ops, const uint8_t *page,
		  uint8_t param, uint8_t *out, size_t limit)
{
	uint8_t stream[PAGE_BYTES + VECTOR_SLACK];
	struct levels levels;

	ops->mark_nonzero(page, levels.at[0].bits);
	for (uint8_t i = 0; i < param; i++)
		halve_bitmap(levels.at[0].bits, RZE_BITMAP_BYTES >> i);

	size_t size = reduce(ops, &levels, param);
	if (size && size < limit) {
		write_stream(ops, page, &levels, param, stream);
		memcpy(out, stream, size);
	}
	return size;
}

/*
 * Rebuilds the first bitmap from the end of the stream, and moves `*end` back
 * to where the words stop. False if the stream is too short.
 */
static bool expand(const struct vector_ops *ops, uint8_t *stream, size_t *end,
		   uint8_t *bitmap, size_t bitmap_bytes)
{
	uint8_t marks[RZE_BITMAP_BYTES / 8] = { 0 };
	size_t bytes = bitmap_bytes;

	while (bytes > RZE_LAST_BITMAP_BYTES)
		bytes /= 8;
	if (*end < bytes)
		return false;
	*end -= bytes;
	memcpy(bitmap, stream + *end, bytes);

	for (; bytes < bitmap_bytes; bytes *= 8) {
		memcpy(marks, bitmap, bytes);

		size_t count = ops->count(marks, (bytes + 7) / 8 * 8);
		if (*end < count)
			return false;
		*end -= count;

		/* repeat() needs a zero before the kept bytes. */
		uint8_t *kept = stream + *end, saved = kept[-1];
		kept[-1] = 0;
		ops->repeat(kept, marks, bitmap, 8 * bytes);
		kept[-1] = saved;
	}
	return true;
}

int rze_decode(const struct vector_ops *ops, const uint8_t *stream,
	       size_t stream_bytes, uint8_t param, uint8_t *page)
{
	uint8_t padded[VECTOR_SLACK + PAGE_BYTES + VECTOR_SLACK];
	uint8_t bitmap[RZE_BITMAP_BYTES], *copy = padded + VECTOR_SLACK;
	size_t end = stream_bytes;

	if (param >= RZE_PARAMS || stream_bytes > PAGE_BYTES)
		return -EIO;
	if (stream_bytes == 0) {
		memset(page, 0, PAGE_BYTES);
		return 0;
	}

	/*
	 * The loops read past both ends of the stream, so they get a padded
	 * copy.
	 */
	memset(padded, 0, VECTOR_SLACK);
	memcpy(copy, stream, stream_bytes);
	memset(copy + stream_bytes, 0, VECTOR_SLACK);

	size_t bitmap_bytes = RZE_BITMAP_BYTES >> param;
	if (!expand(ops, copy, &end, bitmap, bitmap_bytes) ||
	    end != ops->count(bitmap, bitmap_bytes) << param)
		return -EIO;
	widen_to_bytes(bitmap, param);
	ops->unpack(copy, bitmap, page);
	return 0;
}

int rze_page_param(const uint8_t *plain, size_t plain_bytes,
		   size_t size_to_beat)
{
	(void)plain_bytes;
	return rze_choose(vector_best(), plain, size_to_beat);
}

size_t rze_page_encode(const uint8_t *plain, size_t plain_bytes, uint8_t param,
		       uint8_t *out, size_t limit)
{
	(void)plain_bytes;
	return rze_encode(vector_best(), plain, param, out, limit);
}

int rze_page_decode(const uint8_t *encoded, size_t encoded_bytes, uint8_t param,
		    uint8_t *plain, size_t plain_bytes)
{
	(void)plain_bytes;
	return rze_decode(vector_best(), encoded, encoded_bytes, param, plain);
}
