/*
 * Benchmarks of the kernels alone. They need far more device memory than a
 * helper has, and no mount runs them, so they use the backend directly.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fs/bench/timing.h"
#include "fs/codec/batch.h"
#include "gpu/choose.h"

static int open_stream(struct bench_device *bench,
		       const struct survey_entry *entry, struct why *why)
{
	const struct backend *backend = bench->pipeline.backend;
	struct gpu_list list = { 0 };
	uint32_t index;
	int err = backend->list(&list, why);

	err = err
		      ?: choose_open(backend, &list, (int)entry->info.index,
				     &index, &bench->device, why);
	return err
		       ?: backend->stream_open(bench->device,
					       backend_sizes_for_pages(
						       bench->capacity_pages),
					       &bench->pipeline.stream, why);
}

int bench_device_open(const struct survey_entry *entry, size_t pages,
		      struct bench_device **out, struct why *why)
{
	struct bench_device *bench = calloc(1, sizeof(*bench));

	if (!bench)
		return why_set(why, -ENOMEM, "out of memory");
	bench->pipeline.backend = backend_find(entry->api);
	bench->capacity_pages =
		MIN(pages, bench->pipeline.backend->stream_pages_max);
	bench->table = calloc(bench->capacity_pages, sizeof(*bench->table));

	int err = bench->table ? open_stream(bench, entry, why)
			       : why_set(why, -ENOMEM, "out of memory");
	if (err)
		bench_device_close(bench);
	else
		*out = bench;
	return err;
}

void bench_device_close(struct bench_device *bench)
{
	const struct backend *backend = bench->pipeline.backend;

	if (bench->pipeline.stream)
		backend->stream_close(bench->pipeline.stream);
	if (bench->device)
		backend->close(bench->device);
	free(bench->table);
	free(bench);
}

/* Each pass starts from the same table, since the kernels change it. */
int bench_time_kernels(const struct pipeline *pipeline,
		       struct bench_launch launch, struct bench_passes *passes,
		       struct why *why)
{
	const struct backend *backend = pipeline->backend;
	struct backend_stream *stream = pipeline->stream;
	int64_t ns;
	int err;

	do {
		backend->upload(stream, KERNEL_BUFFER_PAGES, launch.table,
				launch.table_bytes);
		err = backend->wait(stream, why);
		int64_t start_ns = monotonic_ns();
		if (backend->start_clock)
			backend->start_clock(stream);
		pipeline_stage(pipeline, launch.stage, launch.codecs,
			       launch.count, 0);
		ns = backend->stop_clock ? backend->stop_clock(stream) : 0;
		err = err ?: backend->wait(stream, why);
		ns = ns ?: monotonic_ns() - start_ns;
	} while (!err && bench_again(passes, ns));
	return err;
}

static int time_stage(struct bench_device *bench, enum kernel_stage stage,
		      uint32_t codecs, size_t count,
		      struct bench_passes *passes, struct why *why)
{
	struct bench_launch launch = { stage, codecs, count, bench->table,
				       count * sizeof(*bench->table) };

	return bench_time_kernels(&bench->pipeline, launch, passes, why);
}

/*
 * Prepares for decoding. It packs the encoded pages, and overwrites the plain
 * ones so that a decoder that did nothing would fail the comparison.
 */
static int prepare_decoding(struct bench_device *bench,
			    const struct bench_data *data, uint32_t codecs,
			    struct why *why)
{
	const struct backend *backend = bench->pipeline.backend;
	struct backend_stream *stream = bench->pipeline.stream;

	memset(data->decoded, 0xa5, data->count * PAGE_BYTES);
	pipeline_stage(&bench->pipeline, KERNEL_STAGE_PACK, codecs, data->count,
		       0);
	backend->download(stream, bench->table, KERNEL_BUFFER_PAGES,
			  data->count * sizeof(*bench->table));
	backend->upload(stream, KERNEL_BUFFER_PLAIN, data->decoded,
			data->count * PAGE_BYTES);
	return backend->wait(stream, why);
}

int bench_kernels(struct bench_device *bench, const struct bench_data *all,
		  uint32_t codecs, struct bench_result *out, struct why *why)
{
	const struct backend *backend = bench->pipeline.backend;
	struct backend_stream *stream = bench->pipeline.stream;
	struct bench_passes encode = { 0 }, decode = { 0 };
	struct bench_data data = *all;
	uint64_t encoded_bytes = 0;

	data.count = MIN(data.count, bench->capacity_pages);
	for (size_t i = 0; i < data.count; i++)
		bench->table[i] = batch_describe(&data.pages[i], codecs);
	backend->upload(stream, KERNEL_BUFFER_PLAIN, data.plain,
			data.count * PAGE_BYTES);

	int err = time_stage(bench, KERNEL_STAGE_ENCODE, codecs, data.count,
			     &encode, why);
	err = err ?: prepare_decoding(bench, &data, codecs, why);
	err = err
		      ?: time_stage(bench, KERNEL_STAGE_DECODE, codecs,
				    data.count, &decode, why);
	if (err)
		return err;

	backend->download(stream, data.decoded, KERNEL_BUFFER_PLAIN,
			  data.count * PAGE_BYTES);
	backend->download(stream, bench->table, KERNEL_BUFFER_PAGES,
			  data.count * sizeof(*bench->table));
	err = backend->wait(stream, why);
	for (size_t i = 0; i < data.count && !err; i++) {
		encoded_bytes += bench->table[i].encoded_bytes;
		/* The bytes alone could be those that an earlier pass left. */
		if (bench->table[i].status != KERNEL_PAGE_OK)
			err = why_set(why, -EBADMSG,
				      "page %zu did not survive the round trip",
				      i);
	}
	if (err)
		return err;
	return bench_conclude(&data, encoded_bytes, &encode, &decode, out, why);
}
