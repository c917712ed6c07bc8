#include "fs/codec/selftest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/crc.h"
#include "cpu_ref/filtered.h"
#include "cpu_ref/lz4_ref.h"
#include "cpu_ref/zstd_frame.h"
#include "fs/codec/batch.h"

enum shape { WORDS, ZEROS, NOISE, RUNS, SPARSE, RAMP_2, RAMP_4, RAMP_8 };

/*
 * Their number is no multiple of KERNEL_BLOCK_WARPS, so that the last block of
 * threads is only partly filled.
 */
static const struct {
	enum shape shape;
	uint16_t bytes;
	enum codec_id codec; /* for the device to decode */
} cases[] = {
	{ WORDS, PAGE_BYTES, CODEC_LZ4 },
	{ ZEROS, PAGE_BYTES, CODEC_LZ4 },
	{ NOISE, 1001, CODEC_LZ4 },
	{ RUNS, 3333, CODEC_LZ4 },
	{ SPARSE, PAGE_BYTES, CODEC_RZE },
	{ RAMP_2, PAGE_BYTES, CODEC_NUMERIC },
	{ RAMP_4, PAGE_BYTES, CODEC_NUMERIC },
	{ RAMP_8, 4000, CODEC_NUMERIC },
	{ WORDS, 203, CODEC_LZ4 },
};

enum {
	COUNT = ARRAY_COUNT(cases),
	TEXT_CASE = 0,
	NUMBERS_CASE = 5,
	DAMAGED = COUNT - 1
};

struct selftest {
	struct gpu_link *link;
	int64_t deadline_ns;
	struct why *why;
	struct encode_page pages[COUNT];
	uint8_t plain[COUNT][PAGE_BYTES];
	uint8_t encoded[COUNT * PAGE_BYTES];
	uint8_t decoded[COUNT][PAGE_BYTES];
	/* For the reference encoder of solid runs. */
	struct zstd_parse parse;
	uint8_t frame[ZSTD_FRAME_BYTES_MAX];
};

static uint32_t scramble(uint32_t number)
{
	number *= 2654435761u;
	return (number ^ number >> 15) * 2246822519u >> 8;
}

static uint8_t byte_of_ramp(uint32_t at, uint32_t word_bytes)
{
	uint32_t index = at / word_bytes;
	uint64_t word = 0x0123456789ab0000 + index * 24 + scramble(index) % 16;

	return word >> at % word_bytes * 8;
}

static uint8_t byte_of(enum shape shape, uint32_t at)
{
	switch (shape) {
	case WORDS:
		return 'a' + scramble(scramble(at / 7) % 11 * 8 + at % 7) % 26;
	case NOISE:
		return scramble(at);
	case RUNS:
		return at / 700 + at % (1 + at / 700);
	case SPARSE:
		return scramble(at / 4) % 8 ? 0 : scramble(at);
	case RAMP_2:
		return byte_of_ramp(at, 2);
	case RAMP_4:
		return byte_of_ramp(at, 4);
	case RAMP_8:
		return byte_of_ramp(at, 8);
	default:
		return 0;
	}
}

static void make_pages(struct selftest *test)
{
	for (size_t i = 0; i < COUNT; i++) {
		for (uint32_t at = 0; at < cases[i].bytes; at++)
			test->plain[i][at] = byte_of(cases[i].shape, at);
		test->pages[i] = (struct encode_page){
			.plain = test->plain[i],
			.file = i,
			.info.crc = crc32c(0, test->plain[i], PAGE_BYTES),
			.info.plain_bytes = cases[i].bytes,
		};
	}
}

static int run(struct selftest *test, struct batch *batch)
{
	struct gpu_slot *slot = gpu_link_slot(test->link, 0);
	struct gpu_job job = batch_stage(batch, slot);
	int err = gpu_link_submit(test->link, 0, &job, test->why);

	err = err
		      ?: gpu_link_await(test->link, 0, test->deadline_ns,
					test->why);
	return err ?: batch_collect(batch, slot, test->why);
}

static bool matches_reference(const struct encode_page *page,
			      const uint8_t *encoded)
{
	uint8_t known[PAGE_BYTES];

	if (page_is_zero(page->plain))
		return page->info.codec == CODEC_ZERO;
	size_t size =
		lz4_ref_encode(page->plain, page->info.plain_bytes, known);
	if (!size)
		return page->info.codec == CODEC_RAW;
	return page->info.encoded_bytes == size &&
	       !memcmp(encoded, known, size);
}

static int check_encoders(struct selftest *test, uint32_t codecs)
{
	struct batch batch = { .direction = GPU_ENCODE,
			       .count = COUNT,
			       .encode = test->pages,
			       .codecs = codecs,
			       .features = encoding_features(),
			       .out = test->encoded };
	const uint8_t *encoded = test->encoded;
	int err = run(test, &batch);

	for (size_t i = 0; i < COUNT && !err; i++) {
		const struct encode_page *page = &test->pages[i];

		if (page_decode(&page->info, encoded, test->decoded[i]) ||
		    (codecs != GPU_CODECS_ALL &&
		     !matches_reference(page, encoded)))
			err = why_set(test->why, -EBADMSG,
				      "wrong result: page %zu differs from "
				      "the CPU's",
				      i);
		encoded += page->info.encoded_bytes;
	}
	return err;
}

/*
 * batch_collect() does the checking. It compares each page's CRC, and decodes
 * on the CPU any page that the device refuses.
 */
static int check_decoders(struct selftest *test)
{
	struct decode_page pages[COUNT];
	struct batch batch = { .direction = GPU_DECODE,
			       .count = COUNT,
			       .decode = pages };

	for (size_t i = 0; i < COUNT; i++) {
		uint8_t *encoded = test->encoded + i * PAGE_BYTES;
		struct page_history history = { .features =
							encoding_features() };

		pages[i] = (struct decode_page){ .info = test->pages[i].info,
						 .encoded = encoded,
						 .plain = test->decoded[i] };
		page_encode_as(test->plain[i], cases[i].codec, &history,
			       &pages[i].info, encoded);
	}
	pages[DAMAGED].info.encoded_bytes--;
	return run(test, &batch);
}

static int compare_run(struct selftest *test, struct batch *batch, size_t index)
{
	const struct encode_run *run = &batch->runs[index];
	struct kernel_run entry = batch_describe_run(batch, index);
	size_t header_bytes = entry.filter ? FILTERED_HEADER_BYTES : 0;
	uint8_t *text = test->decoded[0];

	filter_ref_apply(run->plain, run->plain_bytes, entry.filter, text);
	if (run->err == -ENOMEM ||
	    zstd_ref_parse(text, &entry.plan, &test->parse))
		return why_set(test->why, -ENOMEM, "out of memory");

	size_t size =
		zstd_ref_frame(text, &entry.plan, &test->parse, test->frame);
	if (!run->err && run->result.size == header_bytes + size &&
	    !memcmp(run->out + header_bytes, test->frame, size))
		return 0;
	return why_set(test->why, -EBADMSG,
		       "wrong result: solid run %zu differs from the CPU's",
		       index);
}

/* One run is text, and the other is numbers, which get a filter. */
static int check_runs(struct selftest *test, int level, int64_t *page_ns_out)
{
	struct encode_run runs[] = {
		{ .plain = test->plain[TEXT_CASE],
		  .plain_bytes = PAGE_BYTES - 1,
		  .out = test->encoded },
		{ .plain = test->plain[NUMBERS_CASE],
		  .plain_bytes = PAGE_BYTES,
		  .out = test->encoded + PAGE_BYTES },
	};
	struct batch batch = { .direction = GPU_ENCODE_RUNS,
			       .count = ARRAY_COUNT(runs),
			       .runs = runs,
			       .level = level,
			       .features = FEATURE_FILTER };
	int64_t start_ns = monotonic_ns();
	int err = run(test, &batch);

	*page_ns_out = (monotonic_ns() - start_ns) / (int64_t)batch.count;
	for (size_t i = 0; i < batch.count && !err; i++)
		err = compare_run(test, &batch, i);
	return err;
}

int selftest_run(struct gpu_link *link, int64_t deadline_ns,
		 struct selftest_rates *rates_out, struct why *why)
{
	struct selftest *test = calloc(1, sizeof(*test));
	struct why cause;

	if (!test)
		return why_set(why, -ENOMEM, "out of memory");
	test->link = link;
	test->deadline_ns = deadline_ns;
	test->why = &cause;
	make_pages(test);

	int err = check_encoders(test, GPU_CODEC_BIT(CODEC_LZ4));
	err = err ?: check_decoders(test);
	int64_t start_ns = monotonic_ns();
	err = err ?: check_encoders(test, GPU_CODECS_ALL);
	rates_out->page_ns = (monotonic_ns() - start_ns) / COUNT;
	err = err
		      ?: check_runs(test, ZSTD_KERNEL_LEVEL_MAX,
				    &rates_out->run_page_ns);
	err = err
		      ?: check_runs(test, ZSTD_KERNEL_LEVEL_MIN,
				    &rates_out->run_page_ns);
	free(test);
	return err ? why_set(why, err, "the self-test failed: %s", cause.text)
		   : 0;
}
