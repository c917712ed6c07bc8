/* The LZ4 decoder: on what liblz4 writes, and on damage, against the CPU. */
#include <lz4.h>
#include <lz4hc.h>
#include <string.h>

#include "base/crc.h"
#include "base/util.h"
#include "cpu_ref/lz4_ref.h"
#include "tests/kernels/batch.h"
#include "tests/kernels/check.h"

struct stream {
	struct page_info info;
	uint8_t bytes[2 * PAGE_BYTES];
};

/* What the kernel must make of a page. `plain` starts zeroed. */
static enum kernel_status judge(struct page_info info, const uint8_t *encoded,
				uint8_t *plain)
{
	if (info.param || !info.plain_bytes || info.plain_bytes > PAGE_BYTES ||
	    info.encoded_bytes > info.plain_bytes ||
	    lz4_ref_decode(encoded, info.encoded_bytes, plain,
			   info.plain_bytes)) {
		memset(plain, 0, PAGE_BYTES);
		return KERNEL_PAGE_MALFORMED;
	}
	return crc32c(0, plain, PAGE_BYTES) == info.crc ? KERNEL_PAGE_OK
							: KERNEL_PAGE_BAD_CRC;
}

/* Decodes and frees the batch. Returns how many pages had status `counted`. */
static size_t assert_agrees_with_cpu(struct batch *batch,
				     enum kernel_status counted)
{
	size_t count = 0;

	batch_decode(batch);
	for (size_t i = 0; i < batch->count; i++) {
		uint8_t plain[PAGE_BYTES] = { 0 };
		enum kernel_status status = judge(
			batch_info(batch, i), batch_encoded(batch, i), plain);

		if (batch->pages[i].status != status)
			FAIL("page %zu has status %u, not %u", i,
			     batch->pages[i].status, status);
		assert_memory_equal(batch_plain(batch, i), plain, PAGE_BYTES);
		assert_int_equal(batch->pages[i].decoded_crc,
				 crc32c(0, plain, PAGE_BYTES));
		count += status == counted;
	}
	batch_free(batch);
	return count;
}

static void assert_all_are(struct batch *batch, enum kernel_status status)
{
	size_t count = batch->count;

	assert_true(count);
	assert_int_equal(assert_agrees_with_cpu(batch, status), count);
}

/* False if the page does not fit in its plain size. */
static bool compress(const struct sample *sample, bool harder, struct stream *s)
{
	const char *from = (const char *)sample->bytes;
	char *to = (char *)s->bytes;
	int size = (int)sample->size;

	s->info = (struct page_info){
		.crc = crc32c(0, sample->bytes, PAGE_BYTES),
		.plain_bytes = size,
		.encoded_bytes =
			harder ? LZ4_compress_HC(from, to, size, size, 9)
			       : LZ4_compress_default(from, to, size, size),
		.codec = CODEC_LZ4,
	};
	return s->info.encoded_bytes;
}

static void add(struct batch *batch, const struct stream *s)
{
	batch_add_encoded(batch, &s->info, s->bytes);
}

static void what_liblz4_writes(void **state)
{
	struct samples samples = { 0 };
	struct batch batch = { 0 };
	struct stream s;

	(void)state;
	samples_add_real(&samples, 401);
	for (size_t i = 0; i < samples.count; i++)
		if (compress(&samples.pages[i], i % 4 == 0, &s))
			add(&batch, &s);
	assert_all_are(&batch, KERNEL_PAGE_OK);
	samples_free(&samples);
}

static void damage(struct stream *s, unsigned *seed)
{
	uint32_t size = s->info.encoded_bytes, at = random_below(seed, size);
	uint32_t span = 1 + random_below(seed, MIN(size - at, 40));

	switch (random_below(seed, 8)) {
	case 0:
		s->info.encoded_bytes = at;
		break;
	case 1:
		random_fill(seed, s->bytes + size, span);
		s->info.encoded_bytes += span;
		break;
	case 2:
		s->info.plain_bytes += random_below(seed, 9) - 4;
		break;
	case 3:
		memset(s->bytes + at, random_below(seed, 2) * 0xff, span);
		break;
	case 4:
		random_fill(seed, s->bytes + at, span);
		break;
	default:
		s->bytes[at] ^= 1 << random_below(seed, 8);
	}
}

static void damaged_real_pages(void **state)
{
	struct samples samples = { 0 };
	struct batch batch = { 0 };
	unsigned seed = 1;
	struct stream s;

	(void)state;
	samples_add_real(&samples, 300);
	for (size_t i = 0; i < 4 * samples.count; i++) {
		if (compress(&samples.pages[i / 4], false, &s)) {
			damage(&s, &seed);
			add(&batch, &s);
		}
	}

	/* Both outcomes must be common, or the test shows little. */
	size_t count = batch.count;

	assert_in_range(assert_agrees_with_cpu(&batch, KERNEL_PAGE_MALFORMED),
			count / 8, count - count / 20);
	samples_free(&samples);
}

static void put(struct stream *s, size_t byte)
{
	s->bytes[s->info.encoded_bytes++] = (uint8_t)byte;
}

static void put_length(struct stream *s, size_t length)
{
	for (size_t part = 15; length >= part; part = 255) {
		length -= part;
		put(s, MIN(length, 255));
	}
}

/* Appends a sequence, or with `length` 0 a last one, and counts its output. */
static void put_sequence(struct stream *s, size_t literals, size_t offset,
			 size_t length)
{
	size_t code = length ? length - LZ4_REF_MIN_MATCH : 0;
	unsigned seed = s->info.encoded_bytes;

	put(s, MIN(literals, 15) << 4 | MIN(code, 15));
	put_length(s, literals);
	random_fill(&seed, s->bytes + s->info.encoded_bytes, literals);
	s->info.encoded_bytes += literals;
	if (length) {
		put(s, offset);
		put(s, offset >> 8);
		put_length(s, code);
	}
	s->info.plain_bytes += literals + length;
	s->info.codec = CODEC_LZ4;
}

/* Ends the stream, and gives it the CRC of whatever it decodes to. */
static void add_ended(struct batch *batch, struct stream *s, size_t literals)
{
	uint8_t plain[PAGE_BYTES] = { 0 };

	put_sequence(s, literals, 0, 0);
	judge(s->info, s->bytes, plain);
	s->info.crc = crc32c(0, plain, PAGE_BYTES);
	add(batch, s);
}

static void matches_that_overlap_themselves(void **state)
{
	struct batch batch = { 0 };

	(void)state;
	for (size_t offset = 1; offset <= 66; offset++) {
		struct stream s = { 0 };

		put_sequence(&s, offset, offset, 200 + offset);
		put_sequence(&s, 0, offset + 1,
			     PAGE_BYTES - s.info.plain_bytes);
		add_ended(&batch, &s, 0);
	}
	assert_all_are(&batch, KERNEL_PAGE_OK);
}

/* Up to 1,023 sequences, and each count around the end of a round. */
static void shortest_sequences(void **state)
{
	struct batch batch = { 0 };
	unsigned seed = 2;

	(void)state;
	for (size_t count = 2; count <= 1023; count += count < 67 ? 1 : 239) {
		struct stream s = { 0 };

		put_sequence(&s, 4, 4, 4);
		for (size_t i = 1; i < count; i++)
			put_sequence(&s, 0, 1 + random_below(&seed, 8), 4);
		add_ended(&batch, &s, 0);
	}
	assert_all_are(&batch, KERNEL_PAGE_OK);
}

/* The decoder works in place: these bring its output closest to its input. */
static void streams_that_end_in_their_largest_part(void **state)
{
	struct batch batch = { 0 };

	(void)state;
	for (size_t length = 22; length < 22 + 2 * 16; length++) {
		struct stream s = { 0 }, t = { 0 };

		put_sequence(&s, 1, 1, length);
		add_ended(&batch, &s, PAGE_BYTES - s.info.plain_bytes);
		put_sequence(&t, 1, 1, length);
		while (t.info.plain_bytes + 274 < PAGE_BYTES)
			put_sequence(&t, 270, 1, 4);
		add_ended(&batch, &t, PAGE_BYTES - t.info.plain_bytes);
	}
	assert_all_are(&batch, KERNEL_PAGE_OK);
}

static void random_valid_streams(void **state)
{
	struct batch batch = { 0 };
	unsigned seed = 3;

	(void)state;
	for (uint32_t i = 0; i < 100; i++) {
		uint32_t most = 2 << i % 9, reach = 4 << i % 11;
		struct stream s = { 0 };

		put_sequence(&s, 1, 1, 40);
		while (s.info.plain_bytes + 3 * most + 4 < PAGE_BYTES) {
			uint32_t literals = random_below(&seed, most);
			uint32_t made = s.info.plain_bytes + literals;

			put_sequence(&s, literals,
				     1 + random_below(&seed, MIN(made, reach)),
				     4 + random_below(&seed, most));
		}
		add_ended(&batch, &s, random_below(&seed, most));
	}
	assert_all_are(&batch, KERNEL_PAGE_OK);
}

static void each_broken_rule(void **state)
{
	static const struct {
		size_t literals, offset, length, last_literals;
	} cases[] = {
		{ 8, 0, 100, 5 },     /* offset 0 */
		{ 8, 9, 100, 5 },     /* a source before the page */
		{ 0, 1, 100, 5 },     /* a match first */
		{ 8, 65535, 100, 5 }, /* the largest offset */
		{ 8, 8, 4089, 0 },    /* a match past the page */
		{ 8, 8, 4088, 1 },    /* literals past the page */
		{ 8, 8, 60000, 5 },   /* a length that goes on and on */

	};
	struct batch batch = { 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
		struct stream s = { 0 };

		put_sequence(&s, cases[i].literals, cases[i].offset,
			     cases[i].length);
		put_sequence(&s, cases[i].last_literals, 0, 0);
		s.info.plain_bytes = MIN(s.info.plain_bytes, PAGE_BYTES);
		add(&batch, &s);
	}
	assert_all_are(&batch, KERNEL_PAGE_MALFORMED);
}

/* Each is too long, but a whole round of its sequences is sound by itself. */
static void output_that_catches_the_input(void **state)
{
	struct batch batch = { 0 };

	(void)state;
	for (size_t length = 2100; length < 2300; length += 8) {
		struct stream s = { 0 };

		put_sequence(&s, 1, 1, length);
		for (int i = 0; i < 40; i++)
			put_sequence(&s, 8, 1, 4);
		put_sequence(&s, 1600, 0, 0);
		s.info.plain_bytes = PAGE_BYTES;
		add(&batch, &s);
	}
	assert_all_are(&batch, KERNEL_PAGE_MALFORMED);
}

/* Also with the plain size that each prefix would have, ending in a match. */
static void every_truncation(void **state)
{
	struct batch batch = { 0 };
	struct stream s = { 0 };

	(void)state;
	put_sequence(&s, 20, 3, 300);
	add(&batch, &s);
	put_sequence(&s, 2, 100, 5);
	add(&batch, &s);
	put_sequence(&s, 16, 0, 0);
	while (s.info.encoded_bytes--)
		add(&batch, &s);
	assert_all_are(&batch, KERNEL_PAGE_MALFORMED);
}

static void streams_of_one_byte_value(void **state)
{
	struct batch batch = { 0 };

	(void)state;
	for (int byte = 0; byte < 256; byte++) {
		struct stream s = { .info = { .plain_bytes = PAGE_BYTES,
					      .encoded_bytes =
						      PAGE_BYTES - byte % 17,
					      .codec = CODEC_LZ4 } };

		memset(s.bytes, byte, PAGE_BYTES);
		add(&batch, &s);
	}
	assert_all_are(&batch, KERNEL_PAGE_MALFORMED);
}

/* Every mix of sound and unsound fields, on a stream that is valid as LZ4. */
static void descriptors_as_the_cpu_judges_them(void **state)
{
	static const uint16_t sizes[] = { 0, 11, 56, 4096, 4097, 65535 };
	const size_t n = ARRAY_COUNT(sizes);
	struct batch batch = { 0 };
	struct stream s = { 0 };
	uint8_t plain[PAGE_BYTES];
	size_t good = 0;

	(void)state;
	put_sequence(&s, 1, 1, 50);
	put_sequence(&s, 5, 0, 0);
	for (size_t i = 0; i < n * n * 3 * 2; i++) {
		s.info = (struct page_info){ .plain_bytes = sizes[i % n],
					     .encoded_bytes = sizes[i / n % n],
					     .codec = i / n / n % 3,
					     .param = i / n / n / 3 };
		memset(plain, 0, PAGE_BYTES);
		page_decode(&s.info, s.bytes, plain);
		s.info.crc = crc32c(0, plain, PAGE_BYTES);
		add(&batch, &s);
	}
	batch_decode(&batch);
	for (size_t i = 0; i < batch.count; i++) {
		struct page_info info = batch_info(&batch, i);
		int err = page_decode(&info, batch_encoded(&batch, i), plain);

		if (err)
			memset(plain, 0, PAGE_BYTES);
		assert_int_equal(batch.pages[i].status,
				 err ? KERNEL_PAGE_MALFORMED : KERNEL_PAGE_OK);
		assert_memory_equal(batch_plain(&batch, i), plain, PAGE_BYTES);
		good += !err;
	}
	assert_int_equal(good, 3 + 3 + 1); /* zero, raw and LZ4 */
	batch_free(&batch);
}

static void other_codecs_stay_pending(void **state)
{
	struct batch batch = { 0 };
	struct stream s = { 0 };

	(void)state;
	put_sequence(&s, 1, 1, 50);
	put_sequence(&s, 5, 0, 0);
	s.info.codec = CODEC_ZSTD;
	add(&batch, &s);
	s.info.codec = UINT8_MAX;
	add(&batch, &s);
	batch_decode(&batch);
	assert_int_equal(batch.pages[0].status, KERNEL_PAGE_PENDING);
	assert_int_equal(batch.pages[1].status, KERNEL_PAGE_PENDING);
	batch_free(&batch);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_liblz4_writes),
		cmocka_unit_test(damaged_real_pages),
		cmocka_unit_test(matches_that_overlap_themselves),
		cmocka_unit_test(shortest_sequences),
		cmocka_unit_test(streams_that_end_in_their_largest_part),
		cmocka_unit_test(random_valid_streams),
		cmocka_unit_test(each_broken_rule),
		cmocka_unit_test(output_that_catches_the_input),
		cmocka_unit_test(every_truncation),
		cmocka_unit_test(streams_of_one_byte_value),
		cmocka_unit_test(descriptors_as_the_cpu_judges_them),
		cmocka_unit_test(other_codecs_stay_pending),
	};

	device_open();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
