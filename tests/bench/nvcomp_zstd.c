/*
 * Times nvCOMP's batched zstd encoder and our kernels at level 3 on the same
 * runs, on the first GPU, kernels alone.
 *
 * usage: [BENCH_RUNS=N] nvcomp_zstd FILE
 * Built only with -Dnvcomp=PREFIX, since nvCOMP is not free software.
 */
#if __has_include(<nvcomp/zstd.h>)

#include <err.h>
#include <nvcomp/zstd.h>
#include <stdlib.h>

#include "gpu/helper.h"
#include "tests/bench/zstd_trial.h"

enum { CHUNK_ALIGN = 256 };

/* Every pointer but `trial` is to device memory. */
struct rival {
	struct trial *trial;
	struct chunks plain, encoded;
	size_t stride; /* of `encoded` */
	nvcompStatus_t *statuses;
	void *temp;
	size_t temp_bytes;
};

static void prepare(struct rival *rival)
{
	struct card *card = &rival->trial->card;
	size_t count = rival->trial->count, encoded_max;

	CHECK(nvcompBatchedZstdCompressGetMaxOutputChunkSize(
		RUN_BYTES, nvcompBatchedZstdCompressDefaultOpts, &encoded_max));
	CHECK(nvcompBatchedZstdCompressGetTempSizeAsync(
		count, RUN_BYTES, nvcompBatchedZstdCompressDefaultOpts,
		&rival->temp_bytes, count * RUN_BYTES));
	rival->stride = roundup(encoded_max, CHUNK_ALIGN);
	rival->temp = card_allocate(card, rival->temp_bytes);
	rival->plain = card_make_chunks(card, count, RUN_BYTES, NULL);
	rival->encoded = card_make_chunks(card, count, rival->stride, NULL);
	rival->statuses = card_allocate(card, count * sizeof(nvcompStatus_t));
	card_upload(card, rival->plain.bytes, rival->trial->data.plain,
		    count * RUN_BYTES);
}

static void encode(void *arg)
{
	struct rival *rival = arg;

	CHECK(nvcompBatchedZstdCompressAsync(
		(const void *const *)rival->plain.starts, rival->plain.sizes,
		RUN_BYTES, rival->trial->count, rival->temp, rival->temp_bytes,
		rival->encoded.starts, rival->encoded.sizes,
		nvcompBatchedZstdCompressDefaultOpts, rival->statuses,
		rival->trial->card.queue));
}

static struct bench_result time_nvcomp(struct trial *trial)
{
	struct rival rival = { .trial = trial };

	prepare(&rival);

	struct bench_passes passes = card_time(&trial->card, encode, &rival);
	size_t bytes = trial->count * rival.stride;

	free(trial->frames);
	trial->frames = host_allocate(bytes);
	card_download(&trial->card, trial->frames, rival.encoded.bytes, bytes);
	card_download(&trial->card, trial->sizes, rival.encoded.sizes,
		      trial->count * sizeof(size_t));
	for (size_t i = 0; i < trial->count; i++) {
		trial->offsets[i] = i * rival.stride;
		if (trial->sizes[i] > rival.stride)
			errx(1, "nvCOMP gave a frame of an impossible size");
	}
	return trial_conclude(trial, &passes);
}

int main(int argc, char **argv)
{
	static struct trial trial;
	struct survey survey;

	gpu_helper_enter(argc, argv);
	if (argc != 2)
		errx(2, "usage: [BENCH_RUNS=N] nvcomp_zstd FILE");

	const struct survey_entry *gpu = card_find(&survey);

	if (gpu->info.software)
		errx(1, "nvCOMP needs a real GPU, not %s", gpu->info.name);
	trial_open(&trial, gpu, argv[1]);

	struct bench_result ours = trial_kernels(&trial, 3);

	trial_print("pleatfs", ours);

	struct bench_result theirs = time_nvcomp(&trial);

	trial_print("nvCOMP", theirs);
	trial_compare("pleatfs / nvCOMP", ours, theirs);
	return 0;
}

#endif
