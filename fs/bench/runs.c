/* Benchmarks of solid runs, with every kind that a new store may have. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fs/bench/timing.h"
#include "fs/codec/batch.h"

enum {
	/* The high levels are too slow for the whole sample. */
	DISTINCT_RUNS_MAX = 16 * MIB / RUN_BYTES,
	RUNS_PER_THREAD = 4 * CODEC_BATCH_RUNS_MAX,
};

struct sample {
	size_t count, pages;
	struct encode_run *runs;
	uint8_t *plain; /* run i is at i * RUN_BYTES, as the kernels want it */
	const struct bench_data *data;
	struct solid_options options;
	struct codec *codec;
};

static void free_sample(struct sample *sample)
{
	free(sample->runs);
	free(sample->plain);
}

/* A run's frame and its decoded bytes have this place in the data's buffers. */
static size_t place_of(size_t index)
{
	return index * RUN_BYTES;
}

static void gather(struct sample *sample, size_t index, size_t first_page,
		   size_t pages)
{
	struct encode_run *run = &sample->runs[index];
	uint8_t *plain = sample->plain + place_of(index);

	*run = (struct encode_run){ .plain = plain,
				    .pages = pages,
				    .out = sample->data->encoded +
					   place_of(index) };
	for (size_t i = first_page; i < first_page + pages; i++) {
		const struct encode_page *page = &sample->data->pages[i];

		memcpy(plain + run->plain_bytes, page->plain,
		       page->info.plain_bytes);
		run->plain_bytes += page->info.plain_bytes;
	}
	sample->pages += pages;
}

/*
 * Takes evenly spaced runs, and repeats them. It is never more than the data.
 */
static int make_sample(const struct bench_data *data, int level, size_t most,
		       struct sample *out, struct why *why)
{
	size_t pages = MIN(data->distinct, RUN_PAGES);
	size_t available = data->distinct / pages;
	size_t distinct = MIN(available, DISTINCT_RUNS_MAX);

	*out = (struct sample){
		.count = MAX(MIN(data->count / RUN_PAGES, most), 1),
		.data = data,
		.options = { .level = level, .features = encoding_features() },
	};
	out->runs = calloc(out->count, sizeof(*out->runs));
	out->plain = calloc(out->count, RUN_BYTES);
	if (!out->runs || !out->plain)
		return why_set(why, -ENOMEM, "out of memory");
	for (size_t i = 0; i < out->count; i++)
		gather(out, i, i % distinct * available / distinct * pages,
		       pages);
	return 0;
}

static void encode(void *context, size_t first, size_t count)
{
	struct sample *sample = context;

	codec_encode_runs(sample->codec, &sample->options, sample->runs + first,
			  count);
}

/* A run that did not shrink counts as stored raw. */
static void decode(void *context, size_t first, size_t count)
{
	struct sample *sample = context;

	for (size_t i = first; i < first + count; i++) {
		struct encode_run *run = &sample->runs[i];
		uint8_t *plain = sample->data->decoded + place_of(i);

		if (run->err == -ENOSPC)
			memcpy(plain, run->plain, run->plain_bytes);
		else if (!run->err)
			run->err = encoding_find(run->result.kind, CODEC_ZSTD)
					   ->decode_solid(
						   run->out, run->result.size,
						   plain, run->plain_bytes);
	}
}

/* Times the decoding, checks the round trip, and works out the figures. */
static int conclude(struct sample *sample, unsigned threads,
		    struct bench_passes *encoding, struct bench_result *out,
		    struct why *why)
{
	struct bench_split split = { threads, sample->count, 1 };
	struct bench_passes decoding =
		bench_time_threads(split, decode, sample);
	double plain_bytes = 0, encoded_bytes = 0;

	for (size_t i = 0; i < sample->count; i++) {
		const struct encode_run *run = &sample->runs[i];

		if ((run->err && run->err != -ENOSPC) ||
		    memcmp(sample->data->decoded + place_of(i), run->plain,
			   run->plain_bytes) != 0)
			return why_set(why, -EBADMSG,
				       "run %zu did not survive the round trip",
				       i);
		plain_bytes += (double)run->plain_bytes;
		encoded_bytes += (double)(run->err ? run->plain_bytes
						   : run->result.size);
	}
	*out = (struct bench_result){
		.pages = sample->pages,
		.ratio = plain_bytes / encoded_bytes,
		.encode_gb_per_s = bench_rate(plain_bytes, encoding),
		.decode_gb_per_s = bench_rate(plain_bytes, &decoding),
	};
	return 0;
}

static int time_host(struct sample *sample, enum accel_kind accel,
		     unsigned threads, struct bench_result *out,
		     struct why *why)
{
	struct bench_split split = { threads, sample->count,
				     codec_batch_runs(sample->codec,
						      sample->options.level) };
	struct bench_passes passes = bench_time_threads(split, encode, sample);
	struct codec_counts counts;

	codec_get_counts(sample->codec, &counts);
	if (accel != ACCEL_CPU && counts.encoded[ACCEL_CPU])
		return why_set(why, -EIO, "the CPU had to redo some batches");
	return conclude(sample, threads, &passes, out, why);
}

int bench_runs_host(const struct bench_data *data,
		    const struct codec_options *options, int level,
		    unsigned threads, struct bench_result *out, struct why *why)
{
	struct sample sample;
	int err = make_sample(data, level, (size_t)threads * RUNS_PER_THREAD,
			      &sample, why);

	err = err ?: codec_open(options, &sample.codec, why);
	err = err ?: time_host(&sample, options->accel, threads, out, why);
	codec_close(sample.codec);
	free_sample(&sample);
	return err;
}

/* What the kernels are told and what they answer. */
struct exchange {
	struct kernel_run *asked, *answered;
	uint8_t *frames;
};

static void describe_runs(struct sample *sample, struct kernel_run *table)
{
	struct batch batch = { .level = sample->options.level,
			       .features = sample->options.features };

	for (size_t i = 0; i < sample->count; i++) {
		batch.runs = &sample->runs[i];
		table[i] = batch_describe_run(&batch, 0);
	}
}

static int time_kernels(const struct pipeline *pipeline, struct sample *sample,
			const struct exchange *exchange,
			struct bench_result *out, struct why *why)
{
	size_t count = sample->count;
	struct bench_launch launch = { KERNEL_STAGE_RUNS,
				       GPU_CODEC_BIT(CODEC_ZSTD), count,
				       exchange->asked,
				       count * sizeof(*exchange->asked) };
	struct bench_passes passes = { 0 };

	describe_runs(sample, exchange->asked);
	pipeline->backend->upload(pipeline->stream, KERNEL_BUFFER_PLAIN,
				  sample->plain, place_of(count));

	int err = bench_time_kernels(pipeline, launch, &passes, why);
	err = err
		      ?: pipeline_fetch_frames(pipeline, count,
					       exchange->answered,
					       exchange->frames, why);
	if (err)
		return err;
	for (size_t i = 0; i < count; i++)
		batch_take_frame(&sample->runs[i], exchange->asked[i].filter,
				 exchange->answered[i], exchange->frames,
				 count * KERNEL_FRAME_ROOM);
	return conclude(sample, 1, &passes, out, why);
}

int bench_runs_kernels(struct bench_device *bench,
		       const struct bench_data *data, int level,
		       struct bench_result *out, struct why *why)
{
	const struct backend *backend = bench->pipeline.backend;
	struct pipeline pipeline = { .backend = backend };
	struct sample sample;
	int err = make_sample(data, level, backend->stream_runs_max, &sample,
			      why);
	struct exchange exchange = {
		calloc(sample.count, sizeof(struct kernel_run)),
		calloc(sample.count, sizeof(struct kernel_run)),
		calloc(sample.count, KERNEL_FRAME_ROOM),
	};
	bool has_memory =
		exchange.asked && exchange.answered && exchange.frames;

	if (!err && has_memory) {
		err = backend->stream_open(bench->device,
					   backend_sizes_for_runs(sample.count),
					   &pipeline.stream, why);
		err = err
			      ?: time_kernels(&pipeline, &sample, &exchange,
					      out, why);
	} else {
		err = why_set(why, -ENOMEM, "out of memory");
	}
	if (pipeline.stream)
		backend->stream_close(pipeline.stream);
	free(exchange.asked);
	free(exchange.answered);
	free(exchange.frames);
	free_sample(&sample);
	return err;
}
