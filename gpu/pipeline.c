#include "gpu/pipeline.h"

#include <errno.h>

void pipeline_stage(const struct pipeline *pipeline, enum kernel_stage stage,
		    uint32_t codecs, uint32_t count, uint32_t flags)
{
	/*
	 * LZ4's entries also pack the output, and decode zero and raw pages. So
	 * only the encoding stage can leave them out.
	 */
	if (stage != KERNEL_STAGE_ENCODE)
		codecs |= GPU_CODEC_BIT(CODEC_LZ4);
	for (int id = 0; id < KERNEL_COUNT; id++)
		if (kernel_entries[id].stage == stage &&
		    codecs & GPU_CODEC_BIT(kernel_entries[id].codec))
			pipeline->backend->launch(pipeline->stream, id, count,
						  flags);
}

static int encode(const struct pipeline *pipeline, const struct gpu_job *job,
		  struct gpu_slot *slot, struct why *why)
{
	const struct backend *backend = pipeline->backend;
	struct backend_stream *stream = pipeline->stream;
	size_t table_bytes = job->count * sizeof(*slot->pages);
	size_t plain_bytes = (size_t)job->count * PAGE_BYTES;

	backend->upload(stream, KERNEL_BUFFER_PAGES, slot->pages, table_bytes);
	backend->upload(stream, KERNEL_BUFFER_PLAIN, slot->bytes, plain_bytes);
	pipeline_stage(pipeline, KERNEL_STAGE_ENCODE, job->codecs, job->count,
		       0);
	pipeline_stage(pipeline, KERNEL_STAGE_PACK, job->codecs, job->count, 0);
	pipeline_stage(pipeline, KERNEL_STAGE_DECODE, job->codecs, job->count,
		       KERNEL_CHECK_ONLY);
	backend->download(stream, slot->pages, KERNEL_BUFFER_PAGES,
			  table_bytes);
	int err = backend->wait(stream, why);
	if (err)
		return err;

	const struct kernel_page *last = &slot->pages[job->count - 1];
	size_t packed_bytes =
		(size_t)last->offset + kernel_packed_bytes(last->encoded_bytes);
	if (packed_bytes > plain_bytes || packed_bytes % KERNEL_PACKED_ALIGN)
		return why_set(why, -EBADMSG,
			       "wrong result: a batch has an impossible size");
	if (!packed_bytes)
		return 0;
	backend->download(stream, slot->bytes, KERNEL_BUFFER_PACKED,
			  packed_bytes);
	return backend->wait(stream, why);
}

static int decode(const struct pipeline *pipeline, const struct gpu_job *job,
		  struct gpu_slot *slot, struct why *why)
{
	const struct backend *backend = pipeline->backend;
	struct backend_stream *stream = pipeline->stream;
	size_t table_bytes = job->count * sizeof(*slot->pages);

	backend->upload(stream, KERNEL_BUFFER_PAGES, slot->pages, table_bytes);
	if (job->packed_bytes)
		backend->upload(stream, KERNEL_BUFFER_PACKED, slot->bytes,
				job->packed_bytes);
	pipeline_stage(pipeline, KERNEL_STAGE_DECODE, job->codecs, job->count,
		       0);
	backend->download(stream, slot->pages, KERNEL_BUFFER_PAGES,
			  table_bytes);
	backend->download(stream, slot->bytes, KERNEL_BUFFER_PLAIN,
			  (size_t)job->count * PAGE_BYTES);
	return backend->wait(stream, why);
}

void pipeline_launch_runs(const struct pipeline *pipeline, uint32_t count)
{
	pipeline_stage(pipeline, KERNEL_STAGE_RUNS, GPU_CODEC_BIT(CODEC_ZSTD),
		       count, 0);
}

int pipeline_fetch_frames(const struct pipeline *pipeline, uint32_t count,
			  struct kernel_run *runs, uint8_t *frames,
			  struct why *why)
{
	const struct backend *backend = pipeline->backend;

	backend->download(pipeline->stream, runs, KERNEL_BUFFER_PAGES,
			  count * sizeof(*runs));
	int err = backend->wait(pipeline->stream, why);
	if (err)
		return err;

	const struct kernel_run *last = &runs[count - 1];
	size_t size =
		(size_t)last->offset + kernel_packed_bytes(last->frame_bytes);
	if (!size || size > (size_t)count * KERNEL_FRAME_ROOM ||
	    size % KERNEL_PACKED_ALIGN)
		return why_set(why, -EBADMSG,
			       "wrong result: a batch has an impossible size");
	backend->download(pipeline->stream, frames, KERNEL_BUFFER_PACKED, size);
	return backend->wait(pipeline->stream, why);
}

static int encode_runs(const struct pipeline *pipeline,
		       const struct gpu_job *job, struct gpu_slot *slot,
		       struct why *why)
{
	const struct backend *backend = pipeline->backend;

	backend->upload(pipeline->stream, KERNEL_BUFFER_PAGES, slot->runs,
			job->count * sizeof(*slot->runs));
	backend->upload(pipeline->stream, KERNEL_BUFFER_PLAIN, slot->bytes,
			(size_t)job->count * RUN_BYTES);
	pipeline_launch_runs(pipeline, job->count);
	return pipeline_fetch_frames(pipeline, job->count, slot->runs,
				     slot->bytes, why);
}

int pipeline_run(const struct pipeline *pipeline, const struct gpu_job *job,
		 struct gpu_slot *slot, struct why *why)
{
	if (job->direction == GPU_ENCODE_RUNS)
		return encode_runs(pipeline, job, slot, why);
	return job->direction == GPU_ENCODE ? encode(pipeline, job, slot, why)
					    : decode(pipeline, job, slot, why);
}
