/*
 * The inner loops of rze and numeric. There is one set for each instruction
 * set, and all give the same results. The streams' layout and every check on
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

struct vector_ops {
	vector_mark_nonzero_fn *mark_nonzero;
	vector_mark_changes_fn *mark_changes;
	vector_count_fn *count;
	vector_pack_fn *pack;
	vector_unpack_fn *unpack;
	vector_repeat_fn *repeat;
	vector_to_planes_fn *to_planes;
	vector_from_planes_fn *from_planes;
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
