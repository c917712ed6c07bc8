/*
 * The table of the ways in which a run can hold pages. Each row is one codec in
 * one kind of run. To add one, write its functions in a file of their own, give
 * it an id and a feature bit in base/format.h, and add a row in encodings.c.
 * docs/contributing.md, "Where to add things", lists what else must follow.
 *
 * Every decoder is safe on any input, and gives -EIO for a bad one.
 */
#ifndef CPU_REF_ENCODINGS_H
#define CPU_REF_ENCODINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/format.h"

/*
 * Returns the param that suits a page, or -1 if the codec has no chance of
 * making it smaller than `size_to_beat`. `plain` is padded to PAGE_BYTES.
 */
typedef int page_param_fn(const uint8_t *plain, size_t plain_bytes,
			  size_t size_to_beat);

/*
 * Returns the stream's size. The encoder may give up at `limit`, which is 1 to
 * PAGE_BYTES, and then returns at least that. It may write PAGE_BYTES of `out`.
 */
typedef size_t page_encode_fn(const uint8_t *plain, size_t plain_bytes,
			      uint8_t param, uint8_t *out, size_t limit);

/*
 * Sets the first `plain_bytes` (1 to PAGE_BYTES) of `plain`, and may write the
 * rest of the page. Reads only `encoded_bytes`, which is at most PAGE_BYTES.
 */
typedef int page_decode_fn(const uint8_t *encoded, size_t encoded_bytes,
			   uint8_t param, uint8_t *plain, size_t plain_bytes);

/*
 * Encodes a whole run. Gives -ENOSPC if it does not fit in `capacity`, or if
 * the data does not suit this kind. solid_encode_best() then tries the row
 * above.
 */
typedef int solid_encode_fn(const void *plain, size_t plain_bytes, int level,
			    void *out, size_t capacity, size_t *size_out);

/* Decodes a whole run, which must give exactly `plain_bytes`. */
typedef int solid_decode_fn(const void *encoded, size_t encoded_bytes,
			    void *plain, size_t plain_bytes);

/* What a device can do. KERNEL_LIST in ptxgen/abi.h names the kernels. */
enum { KERNELS_ENCODE = 1, KERNELS_DECODE = 2 };

struct encoding {
	const char *name;
	enum codec_id codec;
	enum run_kind kind;
	uint64_t feature; /* the incompatible feature that it needs, or 0 */
	unsigned kernels; /* KERNELS_ENCODE and KERNELS_DECODE, or 0 */

	/* For RUN_PAGED. */
	/* page_encode() tries it on pages with these hints (heuristics.h). */
	unsigned tried_on;
	page_param_fn *choose_param; /* NULL if its param is always 0 */
	page_encode_fn *encode_page; /* NULL if it compresses nothing */
	page_decode_fn *decode_page;

	/* For solid runs, whose codec is always CODEC_ZSTD. */
	solid_encode_fn *encode_solid;
	solid_decode_fn *decode_solid;
};

/* The rows' functions for pages. */
page_decode_fn zero_page_decode, raw_page_decode, lz4_page_decode,
	rze_page_decode, numeric_page_decode;
page_encode_fn lz4_page_encode, rze_page_encode, numeric_page_encode;
page_param_fn rze_page_param, numeric_page_param;

/* The first CODEC_COUNT rows are indexed by their codec's id. */
extern const struct encoding encodings[];
extern const size_t encoding_count;

/* Returns NULL if a run of that kind cannot have that codec. */
const struct encoding *encoding_find(unsigned kind, unsigned codec);

static inline bool encoding_is_allowed(const struct encoding *encoding,
				       uint64_t features)
{
	return !(encoding->feature & ~features);
}

/* The incompatible features that this program understands. */
uint64_t encoding_features(void);

/* The codec's name in `stats` and `bench`, or "unknown". */
const char *codec_name(enum codec_id codec);

#endif
