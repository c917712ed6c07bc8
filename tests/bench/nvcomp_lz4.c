/*
 * Times nvCOMP's batched LZ4 and our LZ4 kernels on the same pages, on the
 * first GPU, kernels alone. Ours also compute each page's CRC32C.
 *
 * usage: nvcomp_lz4 PATH
 * Built only with -Dnvcomp=PREFIX, since nvCOMP is not free software.
 */
#if __has_include(<nvcomp/lz4.h>)

#include <err.h>
#include <nvcomp/lz4.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/helper.h"
#include "gpu/protocol.h"
#include "tests/bench/card.h"

enum { CHUNK_ALIGN = 256 };

/* Every pointer but `data` and `scratch` is to device memory. */
struct rival {
	struct card card;
	const struct bench_data *data;
	size_t *scratch; /* a size for each page */
	struct chunks plain, encoded, decoded;
	size_t *decoded_sizes;
	nvcompStatus_t *statuses;
	void *temp;
	size_t temp_bytes;
};

static void prepare(struct rival *rival)
{
	const struct bench_data *data = rival->data;
	struct card *card = &rival->card;
	size_t bytes = data->count * PAGE_BYTES;
	size_t encoded_max, encode_temp, decode_temp;

	CHECK(nvcompBatchedLZ4CompressGetMaxOutputChunkSize(
		PAGE_BYTES, nvcompBatchedLZ4CompressDefaultOpts, &encoded_max));
	CHECK(nvcompBatchedLZ4CompressGetTempSizeAsync(
		data->count, PAGE_BYTES, nvcompBatchedLZ4CompressDefaultOpts,
		&encode_temp, bytes));
	CHECK(nvcompBatchedLZ4DecompressGetTempSizeAsync(
		data->count, PAGE_BYTES, nvcompBatchedLZ4DecompressDefaultOpts,
		&decode_temp, bytes));
	rival->temp_bytes = MAX(encode_temp, decode_temp);
	rival->temp = card_allocate(card, rival->temp_bytes);
	for (size_t i = 0; i < data->count; i++)
		rival->scratch[i] = data->pages[i].info.plain_bytes;
	rival->plain =
		card_make_chunks(card, data->count, PAGE_BYTES, rival->scratch);
	rival->encoded = card_make_chunks(card, data->count,
					  roundup(encoded_max, CHUNK_ALIGN),
					  rival->scratch);
	rival->decoded =
		card_make_chunks(card, data->count, PAGE_BYTES, rival->scratch);
	rival->decoded_sizes =
		card_allocate(card, data->count * sizeof(size_t));
	rival->statuses =
		card_allocate(card, data->count * sizeof(nvcompStatus_t));

	memset(data->decoded, 0xa5, bytes);
	card_upload(card, rival->plain.bytes, data->plain, bytes);
	card_upload(card, rival->decoded.bytes, data->decoded, bytes);
}

static void encode(void *arg)
{
	struct rival *rival = arg;

	CHECK(nvcompBatchedLZ4CompressAsync(
		(const void *const *)rival->plain.starts, rival->plain.sizes,
		PAGE_BYTES, rival->data->count, rival->temp, rival->temp_bytes,
		rival->encoded.starts, rival->encoded.sizes,
		nvcompBatchedLZ4CompressDefaultOpts, rival->statuses,
		rival->card.queue));
}

static void decode(void *arg)
{
	struct rival *rival = arg;

	CHECK(nvcompBatchedLZ4DecompressAsync(
		(const void *const *)rival->encoded.starts,
		rival->encoded.sizes, rival->decoded.sizes,
		rival->decoded_sizes, rival->data->count, rival->temp,
		rival->temp_bytes, rival->decoded.starts,
		nvcompBatchedLZ4DecompressDefaultOpts, rival->statuses,
		rival->card.queue));
}

static struct bench_result time_nvcomp(const struct bench_data *data)
{
	struct rival rival = { .data = data,
			       .scratch = host_allocate(data->count *
							sizeof(size_t)) };
	struct bench_result result;
	uint64_t encoded_bytes = 0;
	struct why why;

	card_open(&rival.card);
	prepare(&rival);
	struct bench_passes encoding = card_time(&rival.card, encode, &rival);
	struct bench_passes decoding = card_time(&rival.card, decode, &rival);
	card_download(&rival.card, data->decoded, rival.decoded.bytes,
		      data->count * PAGE_BYTES);
	card_download(&rival.card, rival.scratch, rival.encoded.sizes,
		      data->count * sizeof(uint64_t));

	/* A page that grew would be stored raw, as ours are. */
	for (size_t i = 0; i < data->count; i++)
		encoded_bytes +=
			MIN(rival.scratch[i], data->pages[i].info.plain_bytes);
	free(rival.scratch);
	if (bench_conclude(data, encoded_bytes, &encoding, &decoding, &result,
			   &why))
		errx(1, "nvCOMP: %s", why.text);
	return result;
}

static struct bench_result time_ours(const struct survey_entry *gpu,
				     const struct bench_data *data)
{
	struct bench_device *device;
	struct bench_result result;
	struct why why;

	if (bench_device_open(gpu, data->count, &device, &why) ||
	    bench_kernels(device, data, GPU_CODEC_BIT(CODEC_LZ4), &result,
			  &why))
		errx(1, "%s", why.text);
	bench_device_close(device);
	return result;
}

static void print_result(const char *name, struct bench_result result)
{
	printf("%-16s %7.3f %9.3g %9.3g\n", name, result.ratio,
	       result.encode_gb_per_s, result.decode_gb_per_s);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	struct survey survey;
	struct bench_data data;
	struct why why;

	gpu_helper_enter(argc, argv);
	if (argc != 2)
		errx(2, "usage: nvcomp_lz4 PATH");

	const struct survey_entry *gpu = card_find(&survey);

	if (gpu->info.software)
		errx(1, "nvCOMP needs a real GPU, not %s", gpu->info.name);
	if (bench_data_load(argv[1], BENCH_SAMPLE_PAGES,
			    bench_pages_for(&gpu->info), &data, &why))
		errx(1, "%s", why.text);

	printf("%s, %zu pages\n%-16s %7s %9s %9s\n", gpu->info.name, data.count,
	       "kernel alone", "ratio", "enc GB/s", "dec GB/s");
	struct bench_result ours = time_ours(gpu, &data);
	print_result("pleatfs", ours);
	struct bench_result theirs = time_nvcomp(&data);
	print_result("nvCOMP", theirs);
	print_result("pleatfs / nvCOMP",
		     (struct bench_result){
			     data.count, ours.ratio / theirs.ratio,
			     ours.encode_gb_per_s / theirs.encode_gb_per_s,
			     ours.decode_gb_per_s / theirs.decode_gb_per_s });
	bench_data_free(&data);
	return 0;
}

#endif
