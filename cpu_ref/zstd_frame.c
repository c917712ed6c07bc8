#include "cpu_ref/zstd_frame.h"

#include <stdbool.h>
#include <string.h>

#include "base/util.h"
#include "cpu_ref/zstd_coding.h"

static void write_frame_header(uint32_t size, struct bit_writer *out)
{
	unsigned flag =
		(size >= FRAME_SIZE_BIAS) + (size >= FRAME_SIZE_BIAS + 0x10000);

	bits_add(out, FRAME_MAGIC, 32);
	bits_add(out, FRAME_SINGLE_SEGMENT | flag << FRAME_SIZE_FLAG_SHIFT, 8);
	bits_add(out, flag == 1 ? size - FRAME_SIZE_BIAS : size, 8u << flag);
}

/* Writes both sections, and leaves the matches out if that is smaller. */
static void write_sections(const uint8_t *text, uint32_t size,
			   const struct zstd_parse *parse,
			   const struct zstd_block *block,
			   struct bit_writer *out)
{
	size_t start = out->bits;

	zstd_write_literals(parse->literals + block->first_literal,
			    block->literal_count, out);

	size_t literals = (out->bits - start) / 8;

	zstd_write_sequences(parse->sequences + block->first_sequence,
			     block->sequence_count, out);

	size_t both = (out->bits - start) / 8;
	size_t literal_cost = 256 * literals / MAX(block->literal_count, 1);
	size_t matched = size - block->literal_count;
	bool in_doubt = matched && matched * literal_cost <=
					   MATCHES_DOUBT * (both - literals);
	/* A sequences section with no sequences takes one byte. */
	size_t limit = MIN(both - 1, size);
	struct bit_writer trial = { 0 };

	if (in_doubt && zstd_write_huffman(text, size, limit, &trial)) {
		out->bits = start;
		zstd_write_huffman(text, size, limit, out);
		zstd_write_sequences(NULL, 0, out);
	}
}

/* Writes what follows a block's header, in the smallest of the three forms. */
static enum zstd_form write_content(const uint8_t *text, uint32_t size,
				    const struct zstd_parse *parse,
				    const struct zstd_block *block,
				    struct bit_writer *out)
{
	size_t start = out->bits;

	if (!memcmp(text, text + 1, size - 1)) {
		bits_add(out, text[0], 8);
		return FORM_RLE;
	}
	write_sections(text, size, parse, block, out);
	if ((out->bits - start) / 8 < size)
		return FORM_COMPRESSED;
	out->bits = start;
	bits_add_bytes(out, text, size);
	return FORM_RAW;
}

size_t zstd_ref_frame(const uint8_t *text, const struct zstd_plan *plan,
		      const struct zstd_parse *parse, uint8_t *frame)
{
	struct bit_writer out = { .bytes = frame,
				  .capacity = ZSTD_FRAME_BYTES_MAX };

	write_frame_header(zstd_plan_bytes(plan), &out);
	for (unsigned i = 0; i < plan->block_count; i++) {
		uint32_t start = i ? plan->block_ends[i - 1] : 0;
		uint32_t size = plan->block_ends[i] - start;
		bool last = i + 1 == plan->block_count;
		size_t header = out.bits;

		out.bits += 8 * (size_t)ZSTD_BLOCK_HEADER_BYTES;

		enum zstd_form form = write_content(text + start, size, parse,
						    &parse->blocks[i], &out);

		if (form == FORM_COMPRESSED)
			size = (out.bits - header) / 8 -
			       ZSTD_BLOCK_HEADER_BYTES;
		bits_set(&out, header, last | form << 1 | size << 3,
			 8 * ZSTD_BLOCK_HEADER_BYTES);
	}
	return out.bits / 8;
}
