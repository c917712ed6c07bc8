#include "cpu_ref/lz4_ref.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

enum { NIBBLE_MAX = 15 };

struct encoder {
	const uint8_t *plain;
	size_t plain_bytes;
	uint8_t *out;
	size_t size;   /* may pass PAGE_BYTES; those bytes are only counted */
	size_t anchor; /* the first byte that no sequence covers yet */
	uint16_t table[1 << LZ4_REF_HASH_BITS];
};

struct match {
	size_t at, source, length;
};

static void put_byte(struct encoder *e, size_t byte)
{
	if (e->size < PAGE_BYTES)
		e->out[e->size] = (uint8_t)byte;
	e->size++;
}

static size_t nibble(size_t length)
{
	return length < NIBBLE_MAX ? length : NIBBLE_MAX;
}

static void put_length_bytes(struct encoder *e, size_t length)
{
	if (length < NIBBLE_MAX)
		return;
	for (length -= NIBBLE_MAX; length >= 255; length -= 255)
		put_byte(e, 255);
	put_byte(e, length);
}

static void put_literals(struct encoder *e, size_t end, size_t match_code)
{
	put_byte(e, nibble(end - e->anchor) << 4 | nibble(match_code));
	put_length_bytes(e, end - e->anchor);
	for (size_t i = e->anchor; i < end; i++)
		put_byte(e, e->plain[i]);
}

static void put_sequence(struct encoder *e, struct match match)
{
	size_t offset = match.at - match.source;

	put_literals(e, match.at, match.length - LZ4_REF_MIN_MATCH);
	put_byte(e, offset & 0xff);
	put_byte(e, offset >> 8);
	put_length_bytes(e, match.length - LZ4_REF_MIN_MATCH);
	e->anchor = match.at + match.length;
}

static size_t common_prefix(const struct encoder *e, struct match match,
			    size_t cap)
{
	size_t end = e->plain_bytes - LZ4_REF_LAST_LITERALS;
	size_t n = 0;

	while (n < cap && match.at + n < end &&
	       e->plain[match.at + n] == e->plain[match.source + n])
		n++;
	return n;
}

/* Looks `at` up, inserts it, and measures the candidate. Length 0 is a miss. */
static struct match probe(struct encoder *e, size_t at)
{
	const uint8_t *p = e->plain + at;
	uint32_t word = p[0] | p[1] << 8 | p[2] << 16 | (uint32_t)p[3] << 24;
	uint32_t hash = word * LZ4_REF_HASH_FACTOR >> (32 - LZ4_REF_HASH_BITS);
	struct match match = { .at = at, .source = e->table[hash] };

	e->table[hash] = (uint16_t)at;
	match.length = common_prefix(e, match, LZ4_REF_PROBE);
	if (match.length < LZ4_REF_MIN_MATCH)
		match.length = 0;
	return match;
}

static struct match extend(const struct encoder *e, struct match match)
{
	if (match.length == LZ4_REF_PROBE)
		match.length = common_prefix(e, match, PAGE_BYTES);

	for (int i = 0; i < LZ4_REF_BACK; i++) {
		if (match.at == e->anchor || match.source == 0 ||
		    e->plain[match.at - 1] != e->plain[match.source - 1])
			break;
		match.at--;
		match.source--;
		match.length++;
	}
	return match;
}

static void encode_tile(struct encoder *e, size_t base)
{
	/* The extra entry stays a miss: the last lane does not look ahead. */
	struct match found[LZ4_REF_TILE + 1] = { 0 };

	for (size_t i = 0; i < LZ4_REF_TILE; i++)
		if (base + i + LZ4_REF_LAST_MATCH <= e->plain_bytes)
			found[i] = probe(e, base + i);

	for (size_t i = 0; i < LZ4_REF_TILE; i++)
		if (base + i >= e->anchor && found[i].length &&
		    found[i + 1].length <= found[i].length)
			put_sequence(e, extend(e, found[i]));
}

size_t lz4_ref_encode(const uint8_t *plain, size_t plain_bytes, uint8_t *out)
{
	struct encoder e = { .plain = plain,
			     .plain_bytes = plain_bytes,
			     .out = out };

	/* Every entry of the table starts as position 0. */
	for (size_t base = 1; base + LZ4_REF_LAST_MATCH <= plain_bytes;
	     base = MAX(base + LZ4_REF_TILE, e.anchor))
		encode_tile(&e, base);
	put_literals(&e, plain_bytes, 0);
	return e.size < plain_bytes ? e.size : 0;
}

/* Adds the bytes that follow a full nibble. False if the input ends first. */
static bool take_length(const uint8_t **in, const uint8_t *end, size_t *length)
{
	bool more = *length == NIBBLE_MAX;

	while (more) {
		if (*in == end || *length > PAGE_BYTES)
			return false;
		more = **in == 255;
		*length += *(*in)++;
	}
	return true;
}

int lz4_ref_decode(const uint8_t *encoded, size_t encoded_bytes, uint8_t *plain,
		   size_t plain_bytes)
{
	const uint8_t *in = encoded, *end = encoded + encoded_bytes;
	size_t made = 0;

	while (in < end) {
		size_t literals = *in >> 4, length = *in & NIBBLE_MAX;

		in++;
		if (!take_length(&in, end, &literals) ||
		    literals > (size_t)(end - in) ||
		    literals > plain_bytes - made)
			return -EIO;
		memcpy(plain + made, in, literals);
		in += literals;
		made += literals;
		if (in == end)
			return made == plain_bytes ? 0 : -EIO;

		if (end - in < 2)
			return -EIO;
		size_t offset = in[0] | in[1] << 8;

		in += 2;
		if (offset == 0 || offset > made ||
		    !take_length(&in, end, &length) ||
		    length + LZ4_REF_MIN_MATCH > plain_bytes - made)
			return -EIO;
		for (length += LZ4_REF_MIN_MATCH; length; length--, made++)
			plain[made] = plain[made - offset];
	}
	return -EIO;
}
