/* What every row of the table of encodings must have, and what it then gets. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"
#include "cpu_ref/words.h"
#include "fs/codec/codec.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap */
extern const struct encoding __real_encodings[];
/* The copy that the rest of the program sees, and that a test may change. */
struct encoding __wrap_encodings[UINT8_MAX];

static const struct encoding *const real = __real_encodings;
static struct encoding *const copy = __wrap_encodings;
/* NOLINTEND(bugprone-reserved-identifier) */

static void every_row_is_whole(void **state)
{
	(void)state;
	for (size_t i = 0; i < encoding_count; i++) {
		const struct encoding *row = &real[i];
		bool is_in_format_1 = i <= CODEC_ZSTD;

		assert_non_null(row->name);
		assert_ptr_equal(encoding_find(row->kind, row->codec), row);
		assert_int_equal(row->codec, i < CODEC_COUNT ? i : CODEC_ZSTD);
		assert_int_equal(row->feature == 0, is_in_format_1);
		if (row->kind == RUN_PAGED)
			assert_true(row->decode_page &&
				    (row->encode_page || !row->tried_on));
		else
			assert_true(row->encode_solid && row->decode_solid);
	}
}

static enum codec_id codec_for_a_ramp(struct codec *codec)
{
	static uint8_t plain[PAGE_BYTES], out[2 * PAGE_BYTES];
	struct encode_page pages[2];

	for (size_t at = 0; at < PAGE_BYTES; at += 4)
		word_store(plain + at, 4, false, 0x11223344 + 3 * at);
	for (size_t i = 0; i < ARRAY_COUNT(pages); i++)
		pages[i] =
			(struct encode_page){ .plain = plain,
					      .file = i,
					      .info.plain_bytes = PAGE_BYTES };
	codec_encode(codec, pages, ARRAY_COUNT(pages), CODEC_BULK, out);
	assert_int_equal(pages[0].info.codec, pages[1].info.codec);
	return pages[0].info.codec;
}

static void a_page_codec_is_used_only_with_its_feature(void **state)
{
	const uint64_t feature = 1ULL << 40;
	struct codec *codec;

	(void)state;
	memcpy(copy, real, encoding_count * sizeof(*copy));
	copy[CODEC_NUMERIC].feature = feature;
	assert_int_equal(
		codec_open(&(struct codec_options){ .accel = ACCEL_CPU },
			   &codec, NULL),
		0);
	assert_int_not_equal(codec_for_a_ramp(codec), CODEC_NUMERIC);
	codec_allow_features(codec, ~feature);
	assert_int_not_equal(codec_for_a_ramp(codec), CODEC_NUMERIC);
	codec_allow_features(codec, feature);
	assert_int_equal(codec_for_a_ramp(codec), CODEC_NUMERIC);
	codec_close(codec);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_row_is_whole),
		cmocka_unit_test(a_page_codec_is_used_only_with_its_feature),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
