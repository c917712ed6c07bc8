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

#include "fs/bench/bench.h"
#include "gpu/cuda_api.h"
#include "gpu/helper.h"
#include "gpu/protocol.h"

enum { CHUNK_ALIGN = 256 };

#define CHECK(call) check((int)(call), #call)

/* Chunks at a fixed stride, with the two arrays that describe them. */
struct chunks {
	void *bytes;
	void **starts;
	size_t *sizes;
};

/* Every pointer but `data` and `scratch` is to device memory. */
struct rival {
	struct cuda_api cuda;
	cuda_queue queue;
	cuda_event started, stopped;
	const struct bench_data *data;
	uint64_t *scratch; /* a word for each page */
	struct chunks plain, encoded, decoded;
	size_t *decoded_sizes;
	nvcompStatus_t *statuses;
	void *temp;
	size_t temp_bytes;
};

static void check(int status, const char *call)
{
	if (status)
		errx(1, "%s gave %d", call, status);
}

static void *allocate(struct rival *rival, size_t size)
{
	cuda_address address;

	CHECK(rival->cuda.allocate(&address, MAX(size, 1)));
	return (void *)address;
}

static void upload(struct rival *rival, void *to, const void *from, size_t size)
{
	CHECK(rival->cuda.upload((cuda_address)to, from, size, rival->queue));
	CHECK(rival->cuda.queue_wait(rival->queue));
}

static void download(struct rival *rival, void *to, const void *from,
		     size_t size)
{
	CHECK(rival->cuda.download(to, (cuda_address)from, size, rival->queue));
	CHECK(rival->cuda.queue_wait(rival->queue));
}

static struct chunks make_chunks(struct rival *rival, size_t stride)
{
	size_t count = rival->data->count,
	       array_bytes = count * sizeof(uint64_t);
	struct chunks chunks = { allocate(rival, count * stride),
				 allocate(rival, array_bytes),
				 allocate(rival, array_bytes) };

	for (size_t i = 0; i < count; i++)
		rival->scratch[i] = (uintptr_t)chunks.bytes + i * stride;
	upload(rival, chunks.starts, rival->scratch, array_bytes);
	for (size_t i = 0; i < count; i++)
		rival->scratch[i] = rival->data->pages[i].info.plain_bytes;
	upload(rival, chunks.sizes, rival->scratch, array_bytes);
	return chunks;
}

static void open_gpu(struct rival *rival)
{
	struct cuda_api *cuda = &rival->cuda;
	cuda_context context;
	struct why why;
	int handle;

	if (cuda_api_load(cuda, &why))
		errx(1, "%s", why.text);
	CHECK(cuda->device_get(&handle, 0));
	CHECK(cuda->context_retain(&context, handle));
	CHECK(cuda->context_use(context));
	CHECK(cuda->queue_create(&rival->queue, CUDA_NON_BLOCKING));
	CHECK(cuda->event_create(&rival->started, 0));
	CHECK(cuda->event_create(&rival->stopped, 0));
}

static void prepare(struct rival *rival)
{
	const struct bench_data *data = rival->data;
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
	rival->temp = allocate(rival, rival->temp_bytes);
	rival->plain = make_chunks(rival, PAGE_BYTES);
	rival->encoded = make_chunks(rival, roundup(encoded_max, CHUNK_ALIGN));
	rival->decoded = make_chunks(rival, PAGE_BYTES);
	rival->decoded_sizes = allocate(rival, data->count * sizeof(size_t));
	rival->statuses = allocate(rival, data->count * sizeof(nvcompStatus_t));

	memset(data->decoded, 0xa5, bytes);
	upload(rival, rival->plain.bytes, data->plain, bytes);
	upload(rival, rival->decoded.bytes, data->decoded, bytes);
}

static void encode(struct rival *rival)
{
	CHECK(nvcompBatchedLZ4CompressAsync(
		(const void *const *)rival->plain.starts, rival->plain.sizes,
		PAGE_BYTES, rival->data->count, rival->temp, rival->temp_bytes,
		rival->encoded.starts, rival->encoded.sizes,
		nvcompBatchedLZ4CompressDefaultOpts, rival->statuses,
		rival->queue));
}

static void decode(struct rival *rival)
{
	CHECK(nvcompBatchedLZ4DecompressAsync(
		(const void *const *)rival->encoded.starts,
		rival->encoded.sizes, rival->decoded.sizes,
		rival->decoded_sizes, rival->data->count, rival->temp,
		rival->temp_bytes, rival->decoded.starts,
		nvcompBatchedLZ4DecompressDefaultOpts, rival->statuses,
		rival->queue));
}

static struct bench_passes time_passes(struct rival *rival,
				       void (*step)(struct rival *))
{
	struct bench_passes passes = { 0 };
	float ms;

	/* The first call loads nvCOMP's kernels. */
	step(rival);
	do {
		CHECK(rival->cuda.event_record(rival->started, rival->queue));
		step(rival);
		CHECK(rival->cuda.event_record(rival->stopped, rival->queue));
		CHECK(rival->cuda.queue_wait(rival->queue));
		CHECK(rival->cuda.event_elapsed(&ms, rival->started,
						rival->stopped));
	} while (bench_again(&passes, (int64_t)((double)ms * MS_NS)));
	return passes;
}

static struct bench_result time_nvcomp(const struct bench_data *data)
{
	struct rival rival = { .data = data,
			       .scratch =
				       calloc(data->count, sizeof(uint64_t)) };
	struct bench_result result;
	uint64_t encoded_bytes = 0;
	struct why why;

	if (!rival.scratch)
		errx(1, "out of memory");
	open_gpu(&rival);
	prepare(&rival);
	struct bench_passes encoding = time_passes(&rival, encode);
	struct bench_passes decoding = time_passes(&rival, decode);
	download(&rival, data->decoded, rival.decoded.bytes,
		 data->count * PAGE_BYTES);
	download(&rival, rival.scratch, rival.encoded.sizes,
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
	const struct survey_entry *gpu = survey.entries;
	struct bench_data data;
	struct why why;

	gpu_helper_enter(argc, argv);
	if (argc != 2)
		errx(2, "usage: nvcomp_lz4 PATH");
	survey_run(&(struct codec_options){ .accel = ACCEL_CUDA },
		   SURVEY_THOROUGH, &survey);
	if (gpu->err)
		errx(1, "%s", gpu->why.text);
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
