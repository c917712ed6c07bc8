#include "cpu_ref/zstd_format.h"

/*
 * Each length code covers 2^bits values, and the next code starts where it
 * ends. The first codes have no extra bits, the next few are listed here, and
 * each later one has a bit more than the one before.
 */
static const struct length_codes {
	unsigned exact, listed;
	uint8_t bits[12];
} lengths[FIELD_COUNT] = {
	[FIELD_LITERALS] = { 16, 10, { 1, 1, 1, 1, 2, 2, 3, 3, 4, 6 } },
	[FIELD_MATCH] = { 32, 12, { 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7 } },
};

unsigned zstd_extra_bits(enum zstd_field field, unsigned code)
{
	const struct length_codes *codes = &lengths[field];
	unsigned last_listed = codes->exact + codes->listed - 1;

	if (field == FIELD_OFFSET)
		return code;
	if (code < codes->exact)
		return 0;
	if (code <= last_listed)
		return codes->bits[code - codes->exact];
	return codes->bits[codes->listed - 1] + code - last_listed;
}

unsigned zstd_code_of(enum zstd_field field, uint32_t value)
{
	unsigned code = lengths[field].exact;

	if (field == FIELD_OFFSET)
		return 31 - __builtin_clz(value);
	if (value < code)
		return value;
	for (value -= code; value >> zstd_extra_bits(field, code); code++)
		value -= 1u << zstd_extra_bits(field, code);
	return code;
}
