#include "fs/codec/batch.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/crc.h"
#include "fs/codec/batch_runs.h"

/*
 * The device checks its encoder with its own decoder, which would miss a fault
 * that the two share. So the CPU also decodes one page in this many.
 */
enum { SPOT_CHECK_PAGES = 64 };

unsigned batch_class(const struct batch *batch)
{
	return batch->direction == GPU_ENCODE_RUNS
		       ? batch_class_of_level(batch->level)
		       : batch->direction;
}

size_t batch_size_in_pages(const struct batch *batch)
{
	size_t bytes = 0;

	if (batch->direction != GPU_ENCODE_RUNS)
		return batch->count;
	for (size_t i = 0; i < batch->count; i++)
		bytes += batch->runs[i].plain_bytes;
	return howmany(bytes, PAGE_BYTES);
}

static void encode_on_cpu(struct batch *batch)
{
	const struct page_history fresh = { .features = batch->features };
	struct page_history history = fresh;

	batch->out_bytes = 0;
	for (size_t i = 0; i < batch->count; i++) {
		struct encode_page *page = &batch->encode[i];
		uint8_t *out = batch->out + batch->out_bytes;

		if (i && page->file != page[-1].file)
			history = fresh;
		if (batch->codecs == GPU_CODECS_ALL)
			page_encode(page->plain, CODECS_AUTO, &history,
				    &page->info, out);
		else
			page_encode_as(page->plain,
				       __builtin_ctz(batch->codecs), &history,
				       &page->info, out);
		batch->out_bytes += page->info.encoded_bytes;
	}
}

static void decode_on_cpu(struct decode_page *page)
{
	page->err = page_decode(&page->info, page->encoded, page->plain);
}

void batch_run_on_cpu(struct batch *batch)
{
	if (batch->direction == GPU_ENCODE)
		encode_on_cpu(batch);
	else if (batch->direction == GPU_ENCODE_RUNS)
		batch_runs_on_cpu(batch);
	else
		for (size_t i = 0; i < batch->count; i++)
			decode_on_cpu(&batch->decode[i]);
}

struct kernel_page batch_describe(const struct encode_page *page,
				  uint32_t codecs)
{
	struct kernel_page entry = { .plain_bytes = page->info.plain_bytes };

	/*
	 * The LZ4 kernel runs first and sets each page's checksum and a first
	 * encoding, which the other kernels try to beat. Without it, that is
	 * done here.
	 */
	if (!(codecs & GPU_CODEC_BIT(CODEC_LZ4))) {
		entry.crc = page->info.crc;
		if (!page_is_zero(page->plain)) {
			entry.codec = CODEC_RAW;
			entry.encoded_bytes = entry.plain_bytes;
		}
	}
	return entry;
}

static uint32_t allowed_codecs(const struct batch *batch)
{
	uint32_t codecs = batch->codecs;

	for (int codec = 0; codec < CODEC_COUNT; codec++)
		if (!encoding_is_allowed(&encodings[codec], batch->features))
			codecs &= ~GPU_CODEC_BIT(codec);
	return codecs;
}

static void stage_encode(const struct batch *batch, struct gpu_slot *slot,
			 struct gpu_job *job)
{
	job->codecs = allowed_codecs(batch);
	for (size_t i = 0; i < batch->count; i++) {
		slot->pages[i] =
			batch_describe(&batch->encode[i], batch->codecs);
		memcpy(slot->bytes + i * PAGE_BYTES, batch->encode[i].plain,
		       PAGE_BYTES);
	}
}

static bool has_page_kernels(unsigned codec, unsigned wanted)
{
	const struct encoding *encoding = encoding_find(RUN_PAGED, codec);

	return encoding && encoding->kernels & wanted;
}

/* A page that they cannot decode is sent as a hole, and left to the CPU. */
static bool kernels_can_decode(const struct page_info *info)
{
	return has_page_kernels(info->codec, KERNELS_DECODE) &&
	       info->plain_bytes && info->plain_bytes <= PAGE_BYTES &&
	       info->encoded_bytes <= info->plain_bytes;
}

static void stage_decode(const struct batch *batch, struct gpu_slot *slot,
			 struct gpu_job *job)
{
	static const struct page_info placeholder = { .plain_bytes =
							      PAGE_BYTES };

	for (size_t i = 0; i < batch->count; i++) {
		const struct decode_page *page = &batch->decode[i];
		const struct page_info *info = kernels_can_decode(&page->info)
						       ? &page->info
						       : &placeholder;
		uint32_t size = info->encoded_bytes;
		uint8_t *packed = slot->bytes + job->packed_bytes;

		slot->pages[i] = (struct kernel_page){
			.plain_bytes = info->plain_bytes,
			.encoded_bytes = size,
			.codec = info->codec,
			.param = info->param,
			.crc = info->crc,
			.offset = job->packed_bytes,
		};
		if (size)
			memcpy(packed, page->encoded, size);
		memset(packed + size, 0, kernel_packed_bytes(size) - size);
		job->packed_bytes += kernel_packed_bytes(size);
		job->codecs |= GPU_CODEC_BIT(info->codec);
	}
}

struct gpu_job batch_stage(struct batch *batch, struct gpu_slot *slot)
{
	struct gpu_job job = { .direction = batch->direction,
			       .count = batch->count };

	if (batch->direction == GPU_ENCODE)
		stage_encode(batch, slot, &job);
	else if (batch->direction == GPU_ENCODE_RUNS)
		batch_runs_stage(batch, slot);
	else
		stage_decode(batch, slot, &job);
	return job;
}

/*
 * The helper can change the shared entry at any moment (L3). The fence stops
 * the compiler from reading it again after the copy has been checked.
 */
static struct kernel_page copy_entry(const struct gpu_slot *slot, size_t index)
{
	struct kernel_page entry = slot->pages[index];

	atomic_signal_fence(memory_order_seq_cst);
	return entry;
}

static bool suits_page(const struct kernel_page *entry,
		       const struct encode_page *page, uint32_t codecs)
{
	switch (entry->codec) {
	case CODEC_ZERO:
		return !entry->encoded_bytes && !entry->param &&
		       page_is_zero(page->plain);
	case CODEC_RAW:
		return entry->encoded_bytes == page->info.plain_bytes &&
		       !entry->param;
	default:
		return has_page_kernels(entry->codec, KERNELS_ENCODE) &&
		       codecs & GPU_CODEC_BIT(entry->codec) &&
		       entry->param <= UINT8_MAX && entry->encoded_bytes &&
		       entry->encoded_bytes < page->info.plain_bytes;
	}
}

static bool decodes_on_cpu(const struct encode_page *page,
			   const uint8_t *encoded)
{
	uint8_t plain[PAGE_BYTES];

	return page_decode(&page->info, encoded, plain) == 0;
}

/* Each of these two returns what is wrong with the page, or NULL. */
static const char *collect_encoded(struct batch *batch,
				   const struct gpu_slot *slot, size_t index)
{
	struct kernel_page entry = copy_entry(slot, index);
	struct encode_page *page = &batch->encode[index];
	uint8_t *out = batch->out + batch->out_bytes;

	if (entry.status != KERNEL_PAGE_OK ||
	    entry.decoded_crc != page->info.crc ||
	    entry.plain_bytes != page->info.plain_bytes)
		return "failed the device's own check";
	if (!suits_page(&entry, page, allowed_codecs(batch)) ||
	    entry.offset > sizeof(slot->bytes) - entry.encoded_bytes)
		return "has an impossible description";
	memcpy(out, slot->bytes + entry.offset, entry.encoded_bytes);
	if (kernel_encoded_crc(&entry, out) != entry.encoded_crc)
		return "changed on its way back";

	page->info.codec = entry.codec;
	page->info.param = entry.param;
	page->info.encoded_bytes = entry.encoded_bytes;
	batch->out_bytes += entry.encoded_bytes;
	if (index % SPOT_CHECK_PAGES == 0 && !decodes_on_cpu(page, out))
		return "does not decode on the CPU";
	return NULL;
}

static const char *collect_decoded(struct batch *batch,
				   const struct gpu_slot *slot, size_t index)
{
	struct decode_page *page = &batch->decode[index];
	bool was_sent = kernels_can_decode(&page->info);

	if (!was_sent || copy_entry(slot, index).status != KERNEL_PAGE_OK) {
		batch->damaged++;
		decode_on_cpu(page);
		return was_sent && !page->err
			       ? "was called damaged, and is sound"
			       : NULL;
	}
	memcpy(page->plain, slot->bytes + index * PAGE_BYTES, PAGE_BYTES);
	page->err = 0;
	return crc32c(0, page->plain, PAGE_BYTES) == page->info.crc
		       ? NULL
		       : "was decoded to other bytes";
}

int batch_collect(struct batch *batch, const struct gpu_slot *slot,
		  struct why *why)
{
	if (batch->direction == GPU_ENCODE_RUNS)
		return batch_runs_collect(batch, slot, why);
	batch->out_bytes = batch->damaged = 0;
	for (size_t i = 0; i < batch->count; i++) {
		const char *flaw = batch->direction == GPU_ENCODE
					   ? collect_encoded(batch, slot, i)
					   : collect_decoded(batch, slot, i);

		if (flaw)
			return why_set(why, -EBADMSG, "wrong result: a page %s",
				       flaw);
	}
	return 0;
}
