/* Benchmarks from host memory to host memory. */
#include <errno.h>
#include <lz4.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "fs/bench/timing.h"
#include "fs/codec/tuning.h"

enum { LIBLZ4_BATCH_PAGES = 128 };

struct run {
	const struct bench_data *data;
	unsigned threads;
	size_t batch_pages;
	struct codec *codec;
};

static void encode_with_liblz4(void *context, size_t first, size_t count)
{
	struct run *run = context;
	char *out = (char *)run->data->encoded + first * PAGE_BYTES;

	for (size_t i = first; i < first + count; i++) {
		struct encode_page *page = &run->data->pages[i];
		int plain_bytes = page->info.plain_bytes;
		int size = LZ4_compress_default((const char *)page->plain, out,
						plain_bytes, plain_bytes - 1);

		if (!size)
			memcpy(out, page->plain, plain_bytes);
		page->info.encoded_bytes = size ?: plain_bytes;
		out += page->info.encoded_bytes;
	}
}

static void decode_with_liblz4(void *context, size_t first, size_t count)
{
	struct run *run = context;
	const char *in = (char *)run->data->encoded + first * PAGE_BYTES;

	for (size_t i = first; i < first + count; i++) {
		const struct page_info *info = &run->data->pages[i].info;
		char *plain = (char *)run->data->decoded + i * PAGE_BYTES;

		if (info->encoded_bytes == info->plain_bytes)
			memcpy(plain, in, info->plain_bytes);
		else
			LZ4_decompress_safe(in, plain, info->encoded_bytes,
					    PAGE_BYTES);
		in += info->encoded_bytes;
	}
}

static void encode_with_codec(void *context, size_t first, size_t count)
{
	struct run *run = context;

	codec_encode(run->codec, run->data->pages + first, count, CODEC_BULK,
		     run->data->encoded + first * PAGE_BYTES);
}

static void decode_with_codec(void *context, size_t first, size_t count)
{
	struct run *run = context;
	const uint8_t *in = run->data->encoded + first * PAGE_BYTES;
	struct decode_page pages[CODEC_BATCH_PAGES_MAX];

	for (size_t i = 0; i < count; i++) {
		pages[i] = (struct decode_page){
			.info = run->data->pages[first + i].info,
			.encoded = in,
			.plain = run->data->decoded + (first + i) * PAGE_BYTES,
		};
		in += pages[i].info.encoded_bytes;
	}
	codec_decode(run->codec, pages, count, CODEC_BULK);
	/* A page that was refused must not pass the round trip. */
	for (size_t i = 0; i < count; i++)
		if (pages[i].err)
			pages[i].plain[0] =
				~run->data->pages[first + i].plain[0];
}

struct pass {
	struct bench_split split;
	bench_step_fn *step;
	void *context;
	atomic_size_t next;
};

static void *work(void *arg)
{
	struct pass *pass = arg;
	size_t count = pass->split.count, batch = pass->split.batch, first;

	while ((first = atomic_fetch_add(&pass->next, batch)) < count)
		pass->step(pass->context, first, MIN(batch, count - first));
	return NULL;
}

/* One core is timed by its CPU time, which other programs disturb less. */
static int64_t clock_ns(unsigned threads)
{
	struct timespec used;

	if (threads > 1)
		return monotonic_ns();
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * SECOND_NS + used.tv_nsec;
}

struct bench_passes bench_time_threads(struct bench_split split,
				       bench_step_fn *step, void *context)
{
	struct pass pass = { .split = split, .step = step, .context = context };
	struct bench_passes passes = { 0 };
	int64_t start_ns;

	do {
		pass.next = 0;
		start_ns = clock_ns(split.threads);
		thread_run_many(split.threads, work, &pass);
	} while (bench_again(&passes, clock_ns(split.threads) - start_ns));
	return passes;
}

static int measure(struct run *run, bench_step_fn *encode_step,
		   bench_step_fn *decode_step, struct bench_result *out,
		   struct why *why)
{
	const struct bench_data *data = run->data;
	struct bench_split split = { run->threads, data->count,
				     run->batch_pages };
	uint64_t encoded_bytes = 0;

	memset(data->decoded, 0xa5, data->count * PAGE_BYTES);
	struct bench_passes encode =
		bench_time_threads(split, encode_step, run);
	struct bench_passes decode =
		bench_time_threads(split, decode_step, run);
	for (size_t i = 0; i < data->count; i++)
		encoded_bytes += data->pages[i].info.encoded_bytes;
	return bench_conclude(data, encoded_bytes, &encode, &decode, out, why);
}

int bench_liblz4(const struct bench_data *data, unsigned threads,
		 struct bench_result *out, struct why *why)
{
	struct run run = { .data = data,
			   .threads = threads,
			   .batch_pages = LIBLZ4_BATCH_PAGES };

	return measure(&run, encode_with_liblz4, decode_with_liblz4, out, why);
}

int bench_host(const struct bench_data *data,
	       const struct codec_options *options, uint32_t codecs,
	       unsigned threads, struct bench_result *out, struct why *why)
{
	struct codec_tuning tuning = codec_default_tuning(options);
	struct run run = { .data = data, .threads = threads };
	struct codec_counts counts;

	tuning.codecs = codecs;
	int err = codec_open_tuned(options, &tuning, &run.codec, why);
	if (err)
		return err;
	codec_allow_features(run.codec, encoding_features());
	run.batch_pages = codec_batch_pages(run.codec);
	err = measure(&run, encode_with_codec, decode_with_codec, out, why);
	codec_get_counts(run.codec, &counts);
	codec_close(run.codec);
	if (!err && options->accel != ACCEL_CPU &&
	    counts.encoded[ACCEL_CPU] + counts.decoded[ACCEL_CPU])
		return why_set(why, -EIO, "the CPU had to redo some batches");
	return err;
}
