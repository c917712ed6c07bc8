/* rze one bit at a time. Every other path must give these bytes. */
#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "cpu_ref/rze.h"

static bool bit(const uint8_t *bitmap, size_t i)
{
	return bitmap[i / 8] >> i % 8 & 1;
}

static size_t count_bits(const uint8_t *bitmap, size_t bitmap_bytes)
{
	size_t count = 0;

	for (size_t i = 0; i < 8 * bitmap_bytes; i++)
		count += bit(bitmap, i);
	return count;
}

/* Writes the kept bytes of each level, then the last bitmap. */
static size_t reduce(uint8_t *bitmap, size_t bitmap_bytes, uint8_t *out)
{
	size_t size = 0;

	for (; bitmap_bytes > RZE_LAST_BITMAP_BYTES; bitmap_bytes /= 8) {
		uint8_t kept[RZE_BITMAP_BYTES / 8] = { 0 };

		for (size_t i = 0; i < bitmap_bytes; i++) {
			if (bitmap[i] == (i ? bitmap[i - 1] : 0))
				continue;
			out[size++] = bitmap[i];
			kept[i / 8] |= 1 << i % 8;
		}
		memcpy(bitmap, kept, bitmap_bytes / 8);
	}
	memcpy(out + size, bitmap, bitmap_bytes);
	return size + bitmap_bytes;
}

size_t rze_ref_encode(const uint8_t *page, uint8_t param, uint8_t *out,
		      size_t limit)
{
	static const uint8_t zero_word[8];
	uint8_t stream[2 * PAGE_BYTES], bitmap[RZE_BITMAP_BYTES] = { 0 };
	size_t width = (size_t)1 << param, size = 0;

	for (size_t i = 0; i < PAGE_BYTES / width; i++) {
		if (memcmp(page + i * width, zero_word, width) == 0)
			continue;
		memcpy(stream + size, page + i * width, width);
		size += width;
		bitmap[i / 8] |= 1 << i % 8;
	}
	if (size)
		size += reduce(bitmap, RZE_BITMAP_BYTES / width, stream + size);
	if (size < limit)
		memcpy(out, stream, size);
	return size;
}

/*
 * Rebuilds the first bitmap from the end of the stream, and moves `*end` back
 * to where the words stop. False if the stream is too short.
 */
static bool expand(const uint8_t *stream, size_t *end, uint8_t *bitmap,
		   size_t bitmap_bytes)
{
	size_t bytes = bitmap_bytes;

	while (bytes > RZE_LAST_BITMAP_BYTES)
		bytes /= 8;
	if (*end < bytes)
		return false;
	*end -= bytes;
	memcpy(bitmap, stream + *end, bytes);

	for (; bytes < bitmap_bytes; bytes *= 8) {
		uint8_t kept[RZE_BITMAP_BYTES / 8], previous = 0;
		size_t count = count_bits(bitmap, bytes);

		if (*end < count)
			return false;
		*end -= count;
		memcpy(kept, bitmap, bytes);
		for (size_t i = 0, next = *end; i < 8 * bytes; i++) {
			if (bit(kept, i))
				previous = stream[next++];
			bitmap[i] = previous;
		}
	}
	return true;
}

int rze_ref_decode(const uint8_t *stream, size_t stream_bytes, uint8_t param,
		   uint8_t *page)
{
	uint8_t bitmap[RZE_BITMAP_BYTES] = { 0 };
	size_t end = stream_bytes;

	if (param >= RZE_PARAMS || stream_bytes > PAGE_BYTES)
		return -EIO;

	size_t width = (size_t)1 << param, words = PAGE_BYTES / width;
	if (end && !expand(stream, &end, bitmap, words / 8))
		return -EIO;
	if (end != width * count_bits(bitmap, words / 8))
		return -EIO;

	memset(page, 0, PAGE_BYTES);
	for (size_t i = 0; i < words; i++) {
		if (!bit(bitmap, i))
			continue;
		memcpy(page + i * width, stream, width);
		stream += width;
	}
	return 0;
}
