#include "tests/bench/zstd_trial.h"

#include <err.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "base/thread.h"
#include "cpu_ref/zstd_level.h"

enum { FRAME_ROOM = ZSTD_COMPRESSBOUND(RUN_BYTES), PROFILE_ROUNDS = 3 };

/* One pass of libzstd over all runs. Level 0 decodes. */
struct host_pass {
	struct trial *trial;
	int level;
	atomic_uint next;
};

struct launch {
	struct trial *trial;
	enum kernel_id first, last;
};

static uint32_t runs_wanted(void)
{
	const char *text = getenv("BENCH_RUNS");
	char *end = "";
	unsigned long count = text ? strtoul(text, &end, 10) : KERNEL_RUNS_MAX;

	if (*end || count < 1 || count > KERNEL_RUNS_MAX)
		errx(2, "BENCH_RUNS must be from 1 to %d", KERNEL_RUNS_MAX);
	return (uint32_t)count;
}

void trial_open(struct trial *trial, const struct survey_entry *gpu,
		const char *path)
{
	uint32_t count = runs_wanted();
	size_t pages = (size_t)count * RUN_PAGES;
	struct why why;

	*trial = (struct trial){
		.count = count,
		.frames = host_allocate((size_t)count * FRAME_ROOM),
		.offsets = host_allocate(count * sizeof(size_t)),
		.sizes = host_allocate(count * sizeof(size_t)),
	};
	if (bench_data_load(path, pages, pages, &trial->data, &why))
		errx(1, "%s", why.text);
	card_open(&trial->card);
	for (int b = 0; b < KERNEL_BUFFER_COUNT; b++)
		trial->buffers[b] = card_allocate(
			&trial->card, kernel_run_buffer_bytes(b, count));
	card_upload(&trial->card, trial->buffers[KERNEL_BUFFER_PLAIN],
		    trial->data.plain, pages * PAGE_BYTES);
	trial_load(trial, kernel_module_ptx);
	printf("%s%s, %u cores, %u runs of %s\n%-32s %7s %9s %9s\n",
	       gpu->info.name,
	       gpu->info.software ? " (software, not a GPU)" : "",
	       thread_cpu_count(), count, basename(path), "", "ratio",
	       "enc GB/s", "dec GB/s");
}

void trial_load(struct trial *trial, const char *ptx)
{
	const struct cuda_api *cuda = &trial->card.cuda;
	cuda_module module;

	CHECK(cuda->module_load(&module, ptx, 0, NULL, NULL));
	for (int id = KERNEL_zstd_filter; id < KERNEL_COUNT; id++)
		CHECK(cuda->module_function(&trial->kernels[id], module,
					    kernel_entries[id].name));
}

static void launch_kernels(void *arg)
{
	const struct launch *launch = arg;
	struct trial *trial = launch->trial;
	uint32_t flags = 0;
	void *arguments[] = { &trial->buffers[0], &trial->buffers[1],
			      &trial->buffers[2], &trial->buffers[3],
			      &trial->count,	  &flags };

	for (enum kernel_id id = launch->first; id <= launch->last; id++)
		CHECK(trial->card.cuda.launch(
			trial->kernels[id],
			kernel_blocks(&kernel_entries[id], trial->count), 1, 1,
			KERNEL_BLOCK_THREADS, 1, 1, 0, trial->card.queue,
			arguments, NULL));
}

static void fetch_frames(struct trial *trial, struct kernel_run *runs)
{
	size_t room =
		kernel_run_buffer_bytes(KERNEL_BUFFER_PACKED, trial->count);
	size_t end = 0;

	card_download(&trial->card, runs, trial->buffers[KERNEL_BUFFER_PAGES],
		      trial->count * sizeof(*runs));
	for (uint32_t i = 0; i < trial->count; i++) {
		trial->offsets[i] = runs[i].offset;
		trial->sizes[i] = runs[i].frame_bytes;
		end = MAX(end, trial->offsets[i] + trial->sizes[i]);
	}
	if (!end || end > room)
		errx(1, "the kernels gave frames of an impossible size");
	card_download(&trial->card, trial->frames,
		      trial->buffers[KERNEL_BUFFER_PACKED], end);
}

struct bench_result trial_kernels(struct trial *trial, int level)
{
	struct kernel_run *runs = host_allocate(trial->count * sizeof(*runs));
	struct launch all = { trial, KERNEL_zstd_filter, KERNEL_COUNT - 1 };

	for (uint32_t i = 0; i < trial->count; i++)
		runs[i].plan = (struct zstd_plan){ zstd_depth_for_level(level),
						   1,
						   { RUN_BYTES } };
	card_upload(&trial->card, trial->buffers[KERNEL_BUFFER_PAGES], runs,
		    trial->count * sizeof(*runs));

	struct bench_passes passes =
		card_time(&trial->card, launch_kernels, &all);

	fetch_frames(trial, runs);
	free(runs);
	return trial_conclude(trial, &passes);
}

/* Some kernels overwrite their input, so each round runs them all in order. */
void trial_profile(struct trial *trial)
{
	int64_t fastest_ns[KERNEL_COUNT];

	for (int round = 0; round < PROFILE_ROUNDS; round++) {
		for (int id = KERNEL_zstd_filter; id < KERNEL_COUNT; id++) {
			struct launch one = { trial, id, id };
			int64_t ns = card_time_once(&trial->card,
						    launch_kernels, &one);

			fastest_ns[id] = round ? MIN(fastest_ns[id], ns) : ns;
		}
	}
	for (int id = KERNEL_zstd_filter; id < KERNEL_COUNT; id++)
		printf("  %-30s %9.3f ms\n", kernel_entries[id].name,
		       (double)fastest_ns[id] / MS_NS);
}

static void *run_libzstd(void *arg)
{
	struct host_pass *pass = arg;
	struct trial *trial = pass->trial;
	ZSTD_CCtx *encoder = ZSTD_createCCtx();
	ZSTD_DCtx *decoder = ZSTD_createDCtx();

	if (!encoder || !decoder)
		errx(1, "out of memory");
	for (size_t i; (i = pass->next++) < trial->count;) {
		uint8_t *frame = trial->frames + trial->offsets[i];
		size_t at = i * RUN_BYTES, size;

		if (pass->level)
			size = trial->sizes[i] = ZSTD_compressCCtx(
				encoder, frame, FRAME_ROOM,
				trial->data.plain + at, RUN_BYTES, pass->level);
		else
			size = ZSTD_decompressDCtx(
				decoder, trial->data.decoded + at, RUN_BYTES,
				frame, trial->sizes[i]);
		if (ZSTD_isError(size))
			errx(1, "run %zu: %s", i, ZSTD_getErrorName(size));
	}
	ZSTD_freeCCtx(encoder);
	ZSTD_freeDCtx(decoder);
	return NULL;
}

static struct bench_passes time_libzstd(struct trial *trial, int level)
{
	struct bench_passes passes = { 0 };
	int64_t started_ns;

	do {
		struct host_pass pass = { .trial = trial, .level = level };

		started_ns = monotonic_ns();
		thread_run_many(thread_cpu_count(), run_libzstd, &pass);
	} while (bench_again(&passes, monotonic_ns() - started_ns));
	return passes;
}

struct bench_result trial_libzstd(struct trial *trial, int level)
{
	for (size_t i = 0; i < trial->count; i++)
		trial->offsets[i] = i * FRAME_ROOM;

	struct bench_passes passes = time_libzstd(trial, level);

	return trial_conclude(trial, &passes);
}

struct bench_result trial_conclude(struct trial *trial,
				   struct bench_passes *encoding)
{
	struct bench_data data = trial->data;
	struct bench_result result;
	uint64_t encoded_bytes = 0;
	struct why why;

	data.count = (size_t)trial->count * RUN_PAGES;
	memset(data.decoded, 0xa5, data.count * PAGE_BYTES);

	struct bench_passes decoding = time_libzstd(trial, 0);

	for (size_t i = 0; i < trial->count; i++)
		encoded_bytes += trial->sizes[i];
	if (bench_conclude(&data, encoded_bytes, encoding, &decoding, &result,
			   &why))
		errx(1, "%s", why.text);
	return result;
}

void trial_print(const char *name, struct bench_result result)
{
	printf("%-32s %7.3f %9.3g %9.3g\n", name, result.ratio,
	       result.encode_gb_per_s, result.decode_gb_per_s);
	fflush(stdout);
}

void trial_compare(const char *name, struct bench_result ours,
		   struct bench_result theirs)
{
	trial_print(name, (struct bench_result){
				  .ratio = ours.ratio / theirs.ratio,
				  .encode_gb_per_s = ours.encode_gb_per_s /
						     theirs.encode_gb_per_s,
				  .decode_gb_per_s = ours.decode_gb_per_s /
						     theirs.decode_gb_per_s });
}
