/* The rze and numeric kernels, both ways, against cpu_ref's references. */
#include <stdio.h>
#include <string.h>

#include "base/crc.h"
#include "base/util.h"
#include "cpu_ref/lz4_ref.h"
#include "cpu_ref/numeric.h"
#include "cpu_ref/rze.h"
#include "tests/kernels/batch.h"
#include "tests/kernels/check.h"
#include "tests/unit/sample_pages.h"

struct encoded {
	struct page_info info;
	uint8_t bytes[PAGE_BYTES];
};

/* Replaces `best` if the reference does better with this codec and param. */
static bool improve(struct encoded *best, const uint8_t *plain,
		    enum codec_id codec, uint8_t param)
{
	uint8_t out[PAGE_BYTES];
	size_t limit = best->info.encoded_bytes;
	size_t size = (codec == CODEC_RZE
			       ? rze_ref_encode
			       : numeric_ref_encode)(plain, param, out, limit);

	if (size >= limit)
		return false;
	memcpy(best->bytes, out, size);
	best->info.encoded_bytes = (uint16_t)size;
	best->info.codec = codec;
	best->info.param = param;
	return true;
}

static struct encoded as_raw(const uint8_t *plain, uint16_t size)
{
	struct encoded raw = { .info = { crc32c(0, plain, PAGE_BYTES), size,
					 size, CODEC_RAW, 0 } };

	memcpy(raw.bytes, plain, size);
	return raw;
}

/* What the three encoders must leave between them. */
static struct encoded predict(const uint8_t *plain, uint16_t size, uint8_t hint)
{
	struct encoded best = as_raw(plain, size);
	struct numeric_guess guess = numeric_guess(plain, size);
	uint8_t out[PAGE_BYTES];
	size_t lz4_size = lz4_ref_encode(plain, size, out);

	if (page_is_zero(plain)) {
		best.info.codec = CODEC_ZERO;
		best.info.encoded_bytes = 0;
	} else if (lz4_size) {
		best.info.codec = CODEC_LZ4;
		best.info.encoded_bytes = (uint16_t)lz4_size;
		memcpy(best.bytes, out, lz4_size);
	}
	if (hint || numeric_could_beat(guess, best.info.encoded_bytes))
		improve(&best, plain, CODEC_NUMERIC, hint ? hint : guess.param);
	for (unsigned param = 0; param < RZE_PARAMS; param++)
		improve(&best, plain, CODEC_RZE, param);
	return best;
}

static void check_encoders(struct batch *batch)
{
	batch_encode(batch, CODECS_AUTO);
	for (size_t i = 0; i < batch->count; i++) {
		struct page_info info = batch_info(batch, i);
		struct encoded expected =
			predict(batch_plain(batch, i), info.plain_bytes,
				batch->pages[i].hint);

		assert_int_equal(info.codec, expected.info.codec);
		assert_int_equal(info.param, expected.info.param);
		assert_int_equal(info.encoded_bytes,
				 expected.info.encoded_bytes);
		assert_memory_equal(batch_encoded(batch, i), expected.bytes,
				    info.encoded_bytes);
	}
}

static enum kernel_status reference_decode(const struct page_info *info,
					   const uint8_t *stream, uint8_t *page)
{
	size_t size = info->plain_bytes;
	bool good = size >= 1 && size <= PAGE_BYTES &&
		    info->encoded_bytes <= size &&
		    (info->codec == CODEC_RZE
			     ? rze_ref_decode
			     : numeric_ref_decode)(stream, info->encoded_bytes,
						   info->param, page) == 0;

	size = good ? size : 0;
	memset(page + size, 0, PAGE_BYTES - size);
	if (!good)
		return KERNEL_PAGE_MALFORMED;
	return crc32c(0, page, PAGE_BYTES) == info->crc ? KERNEL_PAGE_OK
							: KERNEL_PAGE_BAD_CRC;
}

/* Returns how many pages got the status `counted`. */
static size_t check_decoders(struct batch *batch, enum kernel_status counted)
{
	uint8_t expected[PAGE_BYTES];
	size_t count = 0;

	batch_decode(batch);
	for (size_t i = 0; i < batch->count; i++) {
		struct page_info info = batch_info(batch, i);

		assert_int_equal(batch->pages[i].status,
				 reference_decode(&info,
						  batch_encoded(batch, i),
						  expected));
		assert_memory_equal(batch_plain(batch, i), expected,
				    PAGE_BYTES);
		count += batch->pages[i].status == counted;
	}
	return count;
}

static size_t count_pages(const struct batch *batch, enum codec_id codec)
{
	size_t count = 0;

	for (size_t i = 0; i < batch->count; i++)
		count += batch->pages[i].codec == codec;
	return count;
}

static void add_encoded(struct batch *batch, const struct sample *sample,
			enum codec_id codec, uint8_t param)
{
	struct encoded e = as_raw(sample->bytes, (uint16_t)sample->size);

	if (improve(&e, sample->bytes, codec, param))
		batch_add_encoded(batch, &e.info, e.bytes);
}

static void real_pages(void **state)
{
	struct samples samples = { 0 };
	struct batch plain = { 0 }, encoded = { 0 };
	size_t plain_bytes = 0, device_bytes = 0, cpu_bytes = 0;

	(void)state;
	samples_add_real(&samples, 121);
	for (size_t i = 0; i < samples.count; i++) {
		const struct sample *s = &samples.pages[i];

		batch_add_plain(&plain, s, 0);
		add_encoded(&encoded, s, CODEC_RZE, i % RZE_PARAMS);
		add_encoded(&encoded, s, CODEC_NUMERIC,
			    numeric_guess(s->bytes, s->size).param);
	}
	check_encoders(&plain);
	if (encoded.count)
		assert_int_equal(check_decoders(&encoded, KERNEL_PAGE_OK),
				 encoded.count);

	for (size_t i = 0; i < plain.count; i++) {
		struct page_info info = batch_info(&plain, i);
		uint8_t out[PAGE_BYTES];

		plain_bytes += info.plain_bytes;
		device_bytes += info.encoded_bytes;
		page_encode(batch_plain(&plain, i), CODECS_AUTO,
			    &(struct page_history){ 0 }, &info, out);
		cpu_bytes += info.encoded_bytes;
	}
	printf("%zu bytes: %zu from the kernels, %zu from the CPU\n",
	       plain_bytes, device_bytes, cpu_bytes);
	assert_true(device_bytes <= cpu_bytes + cpu_bytes / 50);
	batch_free(&plain);
	batch_free(&encoded);
	samples_free(&samples);
}

static void every_numeric_param(void **state)
{
	struct sample sample = { .size = PAGE_BYTES };
	struct batch plain = { 0 }, encoded = { 0 };
	uint64_t seed = 1;

	(void)state;
	for (unsigned param = 0; param < 256; param++) {
		if (!numeric_param_is_valid(param))
			continue;
		if (param & NUMERIC_FROM_PEAK)
			sample_weights(&seed, param, sample.bytes);
		else
			sample_walk(&seed, param, 5 * numeric_width(param),
				    sample.bytes);
		batch_add_plain(&plain, &sample, param);
		batch_add_plain(&plain, &sample, 0);
		add_encoded(&encoded, &sample, CODEC_NUMERIC, param);

		sample_page(&seed, SAMPLE_CARRIES, sample.bytes);
		add_encoded(&encoded, &sample, CODEC_NUMERIC, param);
	}
	check_encoders(&plain);
	for (size_t i = 0; i < plain.count; i += 2)
		assert_int_equal(plain.pages[i].param, plain.pages[i].hint);
	assert_int_equal(check_decoders(&encoded, KERNEL_PAGE_OK),
			 encoded.count);
	batch_free(&plain);
	batch_free(&encoded);
}

static void add_both_ways(struct batch *plain, struct batch *encoded,
			  const struct sample *sample, uint64_t *seed)
{
	batch_add_plain(plain, sample, 0);
	add_encoded(encoded, sample, CODEC_RZE, sample_below(seed, RZE_PARAMS));
	add_encoded(encoded, sample, CODEC_NUMERIC, sample_numeric_param(seed));
}

static void edge_pages(void **state)
{
	static const size_t places[] = { 0, 7, 127, 128, 2048, 4088, 4095 };
	struct sample sample = { .size = PAGE_BYTES };
	struct batch plain = { 0 }, encoded = { 0 };
	uint64_t seed = 2;

	(void)state;
	add_both_ways(&plain, &encoded, &sample, &seed);
	for (size_t i = 0; i < 2 * ARRAY_COUNT(places); i++) {
		memset(sample.bytes, i % 2 ? 0xff : 0, PAGE_BYTES);
		add_both_ways(&plain, &encoded, &sample, &seed);
		sample.bytes[places[i / 2]] ^= 0xff;
		add_both_ways(&plain, &encoded, &sample, &seed);
	}

	/* Streams from just over a page to just under. */
	for (size_t zeros = 0; zeros < 24; zeros++) {
		sample_page(&seed, SAMPLE_NOISE, sample.bytes);
		for (size_t i = 0; i < PAGE_BYTES; i++)
			sample.bytes[i] = i < zeros ? 0 : sample.bytes[i] | 1;
		add_both_ways(&plain, &encoded, &sample, &seed);
	}
	for (sample.size = 1; sample.size < 24; sample.size++) {
		memset(sample.bytes, 0, PAGE_BYTES);
		sample.bytes[sample.size - 1] = 1;
		add_both_ways(&plain, &encoded, &sample, &seed);
	}
	check_encoders(&plain);
	assert_int_equal(check_decoders(&encoded, KERNEL_PAGE_OK),
			 encoded.count);
	batch_free(&plain);
	batch_free(&encoded);
}

static void random_pages(void **state)
{
	struct batch plain = { 0 }, encoded = { 0 };
	struct sample sample;
	uint64_t seed = 3;

	(void)state;
	for (int i = 0; i < 303; i++) {
		sample.size = (uint32_t)sample_any_page(&seed, sample.bytes);
		add_both_ways(&plain, &encoded, &sample, &seed);
	}
	check_encoders(&plain);
	assert_true(count_pages(&plain, CODEC_RZE) > 30);
	assert_true(count_pages(&plain, CODEC_NUMERIC) > 30);
	assert_int_equal(check_decoders(&encoded, KERNEL_PAGE_OK),
			 encoded.count);
	batch_free(&plain);
	batch_free(&encoded);
}

static void damaged_streams(void **state)
{
	struct batch batch = { 0 };
	uint8_t page[PAGE_BYTES];
	uint64_t seed = 4;

	(void)state;
	while (batch.count < 801) {
		size_t size = sample_any_page(&seed, page);
		struct encoded e = as_raw(page, (uint16_t)size);

		if (batch.count % 2
			    ? improve(&e, page, CODEC_RZE,
				      sample_below(&seed, RZE_PARAMS))
			    : improve(&e, page, CODEC_NUMERIC,
				      numeric_guess(page, size).param)) {
			sample_damage(&seed, &e.info, e.bytes);
			batch_add_encoded(&batch, &e.info, e.bytes);
		}
	}
	assert_in_range(check_decoders(&batch, KERNEL_PAGE_MALFORMED), 400,
			750);
	batch_free(&batch);
}

static void impossible_descriptions(void **state)
{
	static const uint16_t sizes[][2] = { { 0, 0 },
					     { 3, 4 },
					     { PAGE_BYTES + 1, 4 },
					     { PAGE_BYTES, PAGE_BYTES + 1 },
					     { UINT16_MAX, UINT16_MAX } };
	const uint8_t stream[PAGE_BYTES] = { 1 };
	struct batch batch = { 0 };

	(void)state;
	for (unsigned param = 0; param < 256; param++) {
		struct page_info info = { 0, 9, numeric_width(param),
					  CODEC_NUMERIC, param };

		batch_add_encoded(&batch, &info, stream);
	}
	for (size_t i = 0; i < 2 * ARRAY_COUNT(sizes); i++) {
		struct page_info info = { 0, sizes[i / 2][0], sizes[i / 2][1],
					  CODEC_RZE + i % 2, 2 };

		batch_add_encoded(&batch, &info, stream);
	}
	assert_int_equal(check_decoders(&batch, KERNEL_PAGE_MALFORMED),
			 batch.count - 40);
	batch_free(&batch);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(real_pages),
		cmocka_unit_test(every_numeric_param),
		cmocka_unit_test(edge_pages),
		cmocka_unit_test(random_pages),
		cmocka_unit_test(damaged_streams),
		cmocka_unit_test(impossible_descriptions),
	};

	device_open();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
