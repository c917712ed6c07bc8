/* The sequences section of a block, with an FSE table fitted to each field. */
#include "cpu_ref/zstd_coding.h"

/* The format writes a sequence's fields in three different orders. */
static const enum zstd_field state_order[] = { FIELD_OFFSET, FIELD_MATCH,
					       FIELD_LITERALS },
			     extra_order[] = { FIELD_LITERALS, FIELD_MATCH,
					       FIELD_OFFSET },
			     final_order[] = { FIELD_MATCH, FIELD_OFFSET,
					       FIELD_LITERALS };

static uint32_t value_of(const struct zstd_sequence *sequence,
			 enum zstd_field field)
{
	if (field == FIELD_LITERALS)
		return sequence->lengths >> ZSTD_MATCH_BITS;
	if (field == FIELD_OFFSET)
		return sequence->offset_value;
	return sequence->lengths % (1u << ZSTD_MATCH_BITS) - ZSTD_MATCH_MIN;
}

static unsigned code_of(const struct zstd_sequence *sequence,
			enum zstd_field field)
{
	return zstd_code_of(field, value_of(sequence, field));
}

static void write_count(uint32_t count, struct bit_writer *out)
{
	if (count < SEQUENCES_2_BYTES) {
		bits_add(out, count, 8);
	} else if (count < SEQUENCES_3_BYTES) {
		bits_add(out, SEQUENCES_2_BYTES + (count >> 8), 8);
		bits_add(out, count, 8);
	} else {
		bits_add(out, 0xff, 8);
		bits_add(out, count - SEQUENCES_3_BYTES, 16);
	}
}

static void write_tables(const struct zstd_sequence *sequences, uint32_t count,
			 struct fse_table *tables, struct bit_writer *out)
{
	unsigned forms = 0;

	for (unsigned field = 0; field < FIELD_COUNT; field++) {
		uint32_t counts[FSE_SYMBOLS] = { 0 };

		for (uint32_t i = 0; i < count; i++)
			counts[code_of(&sequences[i], field)]++;
		fse_fit(&tables[field], counts,
			field == FIELD_OFFSET ? OFFSET_LOG_MAX : FSE_LOG_MAX);
		forms |= (tables[field].log ? FORM_COMPRESSED : FORM_RLE)
			 << (6 - 2 * field);
	}
	bits_add(out, forms, 8);
	for (unsigned field = 0; field < FIELD_COUNT; field++)
		fse_describe(&tables[field], out);
}

static void write_stream(const struct zstd_sequence *sequences, uint32_t count,
			 const struct fse_table *tables, struct bit_writer *out)
{
	unsigned states[FIELD_COUNT] = { 0 };

	for (uint32_t i = count; i--;) {
		for (unsigned j = 0; j < FIELD_COUNT; j++) {
			enum zstd_field field = state_order[j];
			unsigned code = code_of(&sequences[i], field);

			states[field] =
				i + 1 == count
					? fse_begin(&tables[field], code)
					: fse_encode(&tables[field],
						     states[field], code, out);
		}
		for (unsigned j = 0; j < FIELD_COUNT; j++) {
			enum zstd_field field = extra_order[j];
			unsigned code = code_of(&sequences[i], field);

			bits_add(out, value_of(&sequences[i], field),
				 zstd_extra_bits(field, code));
		}
	}
	for (unsigned j = 0; j < FIELD_COUNT; j++)
		bits_add(out, states[final_order[j]],
			 tables[final_order[j]].log);
	bits_end_stream(out);
}

void zstd_write_sequences(const struct zstd_sequence *sequences, uint32_t count,
			  struct bit_writer *out)
{
	struct fse_table tables[FIELD_COUNT];

	write_count(count, out);
	if (!count)
		return;
	write_tables(sequences, count, tables, out);
	write_stream(sequences, count, tables, out);
}
