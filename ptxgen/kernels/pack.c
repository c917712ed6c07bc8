/*
 * Lays the encoded pages end to end, so that one copy takes them to the host. A
 * prefix sum places them, because an atomic counter would give a different
 * order each time.
 */
#include "ptxgen/kernels/page.h"
#include "ptxgen/kernels/warp.h"

/* One warp does the whole scan, so it keeps many loads in flight. */
enum { SCAN_ROWS = 16 };

static ir_val packed_bytes(ir_val encoded_bytes)
{
	return ir_and(ir_add(encoded_bytes, KERNEL_PACKED_ALIGN - 1),
		      ~(KERNEL_PACKED_ALIGN - 1u));
}

static void scan_rows(const struct page_job *job, ir_val first, ir_val total)
{
	struct ir *k = job->k;
	ir_val pages[SCAN_ROWS], sizes[SCAN_ROWS];

	/* Lanes past the end take the last page's size, and store nothing. */
	for (unsigned r = 0; r < SCAN_ROWS; r++) {
		pages[r] =
			ir_let(k, "page",
			       ir_add(ir_add(first, job->lane), r * IR_LANES));

		ir_val page = ir_min(pages[r], ir_sub(job->count, 1));

		sizes[r] = ir_let(k, "size",
				  PAGE_FIELD_OF(job, page, encoded_bytes));
	}
	for (unsigned r = 0; r < SCAN_ROWS; r++) {
		ir_val room = packed_bytes(sizes[r]);
		ir_val end = warp_prefix_sum(k, room);

		IR_IF (k, ir_lt(pages[r], job->count)) {
			ir_set(k, PAGE_FIELD_OF(job, pages[r], offset),
			       ir_add(total, ir_sub(end, room)));
		}
		ir_add_to(k, total, ir_shuffle(k, end, IR_LANES - 1));
	}
}

void kernel_pack_scan(struct ir *k)
{
	struct page_job job = page_job_begin(k);

	IR_IF (k, ir_eq(job.index, 0)) {
		ir_val total = ir_var(k, "total", 0);

		IR_FOR (k, first, 0, job.count, SCAN_ROWS * IR_LANES) {
			scan_rows(&job, first, total);
		}
	}
}

/*
 * Copies `bytes` of this page's part of `source`, and pads them with zeros. The
 * last vector is copied byte by byte, because what follows the encoder's output
 * is unwritten.
 */
static void copy_page(const struct page_job *job, ir_val source, ir_val offset,
		      ir_val bytes)
{
	struct ir *k = job->k;
	ir_val whole = ir_let(k, "whole", ir_shr(bytes, 4));
	ir_val rest = ir_add(ir_shl(whole, 4), job->lane);

	IR_FOR (k, i, job->lane, whole, IR_LANES) {
		ir_val words[4];

		ir_load4(k, words, source, ir_mad(job->index, PAGE_VECTORS, i));
		ir_store4(k, job->packed, ir_add(ir_shr(offset, 4), i), words);
	}
	IR_IF (k, ir_lt(rest, packed_bytes(bytes))) {
		ir_val byte = ir_var(k, "byte", 0);

		IR_IF (k, ir_lt(rest, bytes)) {
			ir_set(k, byte,
			       ir_byte_at(source, ir_mad(job->index, PAGE_BYTES,
							 rest)));
		}
		ir_set(k, ir_byte_at(job->packed, ir_add(offset, rest)), byte);
	}
}

static void gather_page(const struct page_job *job)
{
	struct ir *k = job->k;
	ir_val bytes = ir_let(k, "bytes", PAGE_FIELD(job, encoded_bytes));
	ir_val codec = ir_let(k, "codec", PAGE_FIELD(job, codec));
	ir_val offset = ir_let(k, "offset", PAGE_FIELD(job, offset));
	ir_val seed = ir_or(ir_or(bytes, ir_shl(codec, 16)),
			    ir_shl(PAGE_FIELD(job, param), 24));

	IR_IF (k, ir_eq(codec, CODEC_RAW)) {
		copy_page(job, job->plain, offset, bytes);
	}
	IR_ELSE (k) {
		copy_page(job, job->slots, offset, bytes);
	}
	ir_barrier(k);

	ir_val crc = warp_crc32c(k, seed, job->packed, ir_shr(offset, 2),
				 ir_shr(packed_bytes(bytes), 2));

	IR_IF (k, ir_eq(job->lane, 0)) {
		ir_set(k, PAGE_FIELD(job, encoded_crc), crc);
	}
}

void kernel_pack_gather(struct ir *k)
{
	struct page_job job = page_job_begin(k);

	IR_IF (k, ir_lt(job.index, job.count)) {
		gather_page(&job);
	}
}
