#include "ptxgen/kernels/page.h"

#include "ptxgen/kernels/warp.h"

enum { PAGE_ROWS = PAGE_VECTORS / IR_LANES };

struct page_job page_job_begin(struct ir *k)
{
	struct page_job job = { .k = k };

	job.pages = ir_buffer(k, "pages");
	job.plain = ir_buffer(k, "plain");
	job.slots = ir_buffer(k, "slots");
	job.packed = ir_buffer(k, "packed");
	job.count = ir_param(k, "count");
	job.flags = ir_param(k, "flags");
	job.lane = ir_lane(k);
	job.index = ir_warp(k);
	return job;
}

static ir_val plain_vector(const struct page_job *job, unsigned row)
{
	return ir_add(ir_mad(job->index, PAGE_VECTORS, job->lane),
		      row * IR_LANES);
}

ir_val page_load_plain(const struct page_job *job, ir_val region)
{
	struct ir *k = job->k;
	ir_val rows[PAGE_ROWS][4];
	ir_val bits = IR_V(0);

	/* All loads come first, so that their latencies overlap. */
	for (unsigned r = 0; r < PAGE_ROWS; r++)
		ir_load4(k, rows[r], job->plain, plain_vector(job, r));
	for (unsigned r = 0; r < PAGE_ROWS; r++) {
		ir_store4(k, region, ir_add(job->lane, r * IR_LANES), rows[r]);
		for (unsigned i = 0; i < 4; i++)
			bits = ir_or(rows[r][i], bits);
	}
	ir_barrier(k);
	return ir_not(ir_any(k, ir_ne(bits, 0)));
}

ir_val page_has_sane_sizes(const struct page_job *job)
{
	ir_val plain_bytes = PAGE_FIELD(job, plain_bytes);

	return ir_both(ir_lt(ir_sub(plain_bytes, 1), PAGE_BYTES),
		       ir_le(PAGE_FIELD(job, encoded_bytes), plain_bytes));
}

void page_load_packed(const struct page_job *job, ir_val region, ir_val first,
		      ir_val bytes)
{
	struct ir *k = job->k;
	ir_val source = ir_let(k, "source", ir_shr(PAGE_FIELD(job, offset), 4));
	ir_val vectors = ir_let(k, "vectors",
				ir_shr(ir_add(bytes, VECTOR_BYTES - 1), 4));

	IR_FOR (k, i, job->lane, vectors, IR_LANES) {
		ir_val words[4];

		ir_load4(k, words, job->packed, ir_add(source, i));
		ir_store4(k, region, ir_add(i, first), words);
	}
	ir_barrier(k);
}

void page_set_encoding(const struct page_job *job, ir_val codec, ir_val param,
		       ir_val encoded_bytes)
{
	struct ir *k = job->k;

	ir_barrier(k); /* every lane has read the old values */
	IR_IF (k, ir_eq(job->lane, 0)) {
		ir_set(k, PAGE_FIELD(job, codec), codec);
		ir_set(k, PAGE_FIELD(job, param), param);
		ir_set(k, PAGE_FIELD(job, encoded_bytes), encoded_bytes);
	}
}

static void zero_from(const struct page_job *job, ir_val region, ir_val byte)
{
	struct ir *k = job->k;
	ir_val whole = ir_let(k, "whole", ir_shr(ir_add(byte, 3), 2));
	ir_val odd = ir_add(byte, job->lane);

	IR_IF (k, ir_lt(odd, ir_shl(whole, 2))) {
		ir_set(k, ir_byte_at(region, odd), 0);
	}
	IR_FOR (k, word, ir_add(whole, job->lane), PAGE_WORDS, IR_LANES) {
		ir_set(k, ir_at(region, word), 0);
	}
}

static void store_plain(const struct page_job *job, ir_val region)
{
	for (unsigned r = 0; r < PAGE_ROWS; r++) {
		ir_val words[4];

		ir_load4(job->k, words, region,
			 ir_add(job->lane, r * IR_LANES));
		ir_store4(job->k, job->plain, plain_vector(job, r), words);
	}
}

void page_deliver(const struct page_job *job, ir_val region, ir_val well_formed)
{
	struct ir *k = job->k;
	ir_val kept =
		ir_let(k, "kept",
		       ir_select(well_formed, PAGE_FIELD(job, plain_bytes), 0));

	ir_barrier(k);
	zero_from(job, region, kept);
	ir_barrier(k);
	IR_IF (k, ir_eq(ir_and(job->flags, KERNEL_CHECK_ONLY), 0)) {
		store_plain(job, region);
	}

	ir_val crc = warp_crc32c(k, IR_V(0), region, IR_V(0), IR_V(PAGE_WORDS));
	ir_val verdict = ir_select(ir_eq(crc, PAGE_FIELD(job, crc)),
				   KERNEL_PAGE_OK, KERNEL_PAGE_BAD_CRC);

	IR_IF (k, ir_eq(job->lane, 0)) {
		ir_set(k, PAGE_FIELD(job, decoded_crc), crc);
		ir_set(k, PAGE_FIELD(job, status),
		       ir_select(well_formed, verdict, KERNEL_PAGE_MALFORMED));
	}
}
