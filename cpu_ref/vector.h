/*
 * The inner loops of rze, numeric and the filter. Each instruction set has its
 * own, and all give the same results. The streams' layout and every check on
 * them are in rze.c and numeric.c, so no set can accept what another rejects.
 *
 * Bit i of a bitmap is bit i % 8 of byte i / 8. Sizes are multiples of 8.
 */
#ifndef CPU_REF_VECTOR_H
#define CPU_REF_VECTOR_H

#include <stddef.h>
#include <stdint.h>

/* A loop may read or write this far past the last kept byte. */
enum { VECTOR_SLACK = 32 };

/* Marks the page's non-zero bytes. */
typedef void vector_mark_nonzero_fn(const uint8_t *page, uint8_t *bitmap);

/* Marks the bytes unlike the one before. bytes[-1] is read. */
typedef void vector_mark_changes_fn(const uint8_t *bytes, size_t size,
				    uint8_t *bitmap);

typedef size_t vector_count_fn(const uint8_t *bitmap, size_t bitmap_bytes);

/* Copies the marked ones of `size` bytes to `kept`. */
typedef void vector_pack_fn(const uint8_t *bytes, size_t size,
			    const uint8_t *bitmap, uint8_t *kept);

/* Puts kept bytes back at the marks, with zeros between. */
typedef void vector_unpack_fn(const uint8_t *kept, const uint8_t *bitmap,
			      uint8_t *page);

/*
 * As unpack, but an unmarked byte repeats the one before it. kept[-1] is read
 * as the byte before the first.
 */
typedef void vector_repeat_fn(const uint8_t *kept, const uint8_t *bitmap,
			      uint8_t *bytes, size_t size);

/*
 * The first turns a page of words into the bit planes of their residuals, and
 * returns the base. The second undoes that. `param` must be valid for numeric,
 * and its phase is ignored.
 */
typedef uint64_t vector_to_planes_fn(const uint8_t *words, uint8_t param,
				     uint8_t *planes);
typedef void vector_from_planes_fn(const uint8_t *planes, uint8_t param,
				   uint64_t base, uint8_t *words);

enum { VECTOR_BLOCK_WORDS = 32 };

/*
 * A part of the filter's work: words `first` up to `end` of an array of `count`
 * go to their places in the columns, or back. The words before `first` must be
 * in place. Except for the portable loops, `first` and `end` must be multiples
 * of VECTOR_BLOCK_WORDS, and `first` must not be 0.
 */
struct vector_columns {
	const uint8_t *from;
	uint8_t *to;
	size_t count, first, end;
	uint8_t filter; /* its phase is ignored */
};

typedef void vector_columns_fn(const struct vector_columns *job);

struct vector_ops {
	vector_mark_nonzero_fn *mark_nonzero;
	vector_mark_changes_fn *mark_changes;
	vector_count_fn *count;
	vector_pack_fn *pack;
	vector_unpack_fn *unpack;
	vector_repeat_fn *repeat;
	vector_to_planes_fn *to_planes;
	vector_from_planes_fn *from_planes;
	vector_columns_fn *to_columns;
	vector_columns_fn *from_columns;
};

extern const struct vector_ops vector_portable;

/* NULL if this processor has no AVX2. */
const struct vector_ops *vector_avx2(void);

static inline const struct vector_ops *vector_best(void)
{
	const struct vector_ops *avx2 = vector_avx2();

	return avx2 ? avx2 : &vector_portable;
}

#endif
