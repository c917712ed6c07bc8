/*
 * The device's side of ptxgen/abi.h: a warp's page, and moving it between the
 * buffers and shared memory. Call these in uniform control flow. Those that
 * write shared memory end with a barrier.
 */
#ifndef PTXGEN_KERNELS_PAGE_H
#define PTXGEN_KERNELS_PAGE_H

#include <stddef.h>

#include "ptxgen/kernels/kernels.h"

enum {
	VECTOR_BYTES = 16,
	PAGE_VECTORS = PAGE_BYTES / VECTOR_BYTES,
	PAGE_WORDS = PAGE_BYTES / 4,
};

struct page_job {
	struct ir *k;
	ir_val pages, plain, slots, packed, count, flags;
	ir_val lane;
	ir_val index; /* of this warp's page; may be `count` or more */
};

/* Declares the parameters that every kernel has. */
struct page_job page_job_begin(struct ir *k);

/* A field of struct kernel_page, to read or to ir_set(). */
#define PAGE_FIELD(job, field) PAGE_FIELD_OF(job, (job)->index, field)
#define PAGE_FIELD_OF(job, index, field)                                       \
	ir_at((job)->pages,                                                    \
	      ir_add(ir_mul(index, sizeof(struct kernel_page) / 4),            \
		     offsetof(struct kernel_page, field) / 4))

/* Copies the plain page to the start of `region`. True if it is all zero. */
ir_val page_load_plain(const struct page_job *job, ir_val region);

/* True if 1 <= plain_bytes <= PAGE_BYTES and encoded_bytes <= plain_bytes. */
ir_val page_has_sane_sizes(const struct page_job *job);

/*
 * Copies `bytes` of the encoded page, at most PAGE_BYTES and rounded up to
 * whole vectors, into `region` from vector `first` on.
 */
void page_load_packed(const struct page_job *job, ir_val region, ir_val first,
		      ir_val bytes);

/* Records an encoder's result, after a barrier. */
void page_set_encoding(const struct page_job *job, ir_val codec, ir_val param,
		       ir_val encoded_bytes);

/*
 * Finishes a decoder, and starts with a barrier. If `well_formed` is true,
 * `region` begins with the page's plain_bytes and the rest is zeroed. Otherwise
 * all of it is zeroed. It then sets decoded_crc and status, and writes the page
 * to `plain` unless KERNEL_CHECK_ONLY is set.
 */
void page_deliver(const struct page_job *job, ir_val region,
		  ir_val well_formed);

#endif
