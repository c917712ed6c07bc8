#include "tests/kernels/batch.h"

#include <string.h>

#include "base/crc.h"
#include "base/util.h"
#include "tests/kernels/check.h"
#include "tests/kernels/device.h"

enum { FILLER = 0xa5 };

char *emit_module(const struct ir *k, void (*write_header)(FILE *out),
		  int (*write_kernel)(FILE *out, const struct ir *k))
{
	char *text;
	size_t size;
	FILE *out = allocated(open_memstream(&text, &size));

	write_header(out);
	assert_int_equal(write_kernel(out, k), 0);
	assert_int_equal(fclose(out), 0);
	return text;
}

static void add_page(struct batch *batch, struct kernel_page page)
{
	batch->count++;
	batch->pages = allocated(realloc(batch->pages, table_bytes(batch)));
	batch->plain = allocated(realloc(batch->plain, plain_bytes(batch)));
	batch->packed = allocated(realloc(batch->packed, plain_bytes(batch)));
	batch->pages[batch->count - 1] = page;
}

void batch_add_plain(struct batch *batch, const struct sample *sample,
		     uint32_t hint)
{
	add_page(batch, (struct kernel_page){ .plain_bytes = sample->size,
					      .hint = hint });
	memcpy(batch_plain(batch, batch->count - 1), sample->bytes, PAGE_BYTES);
}

void measure_packed(struct batch *batch)
{
	batch->packed_bytes = 0;
	for (size_t i = 0; i < batch->count; i++) {
		const struct kernel_page *page = &batch->pages[i];

		assert_int_equal(page->offset, batch->packed_bytes);
		assert_in_range(page->encoded_bytes, 0, page->plain_bytes);
		batch->packed_bytes += kernel_packed_bytes(page->encoded_bytes);
	}
}

static void assert_page_is_good(const struct batch *batch, size_t i)
{
	const struct kernel_page *page = &batch->pages[i];
	uint32_t crc = crc32c(0, batch_plain(batch, i), PAGE_BYTES);

	if (page->status != KERNEL_PAGE_OK)
		FAIL("page %zu (%s, %u bytes) has status %u", i,
		     codec_name(page->codec), page->plain_bytes, page->status);
	assert_int_equal(page->crc, crc);
	assert_int_equal(page->decoded_crc, crc);
	assert_int_equal(page->encoded_crc,
			 kernel_encoded_crc(page, batch_encoded(batch, i)));
}

void batch_encode(struct batch *batch, enum codec_set codecs)
{
	device_encode(batch, codecs);
	for (size_t i = 0; i < batch->count; i++)
		assert_page_is_good(batch, i);
}

void batch_add_encoded(struct batch *batch, const struct page_info *info,
		       const uint8_t *encoded)
{
	uint32_t size = MIN(info->encoded_bytes, PAGE_BYTES);

	add_page(batch, (struct kernel_page){
				.plain_bytes = info->plain_bytes,
				.encoded_bytes = info->encoded_bytes,
				.codec = info->codec,
				.param = info->param,
				.crc = info->crc,
				.offset = (uint32_t)batch->packed_bytes,
			});

	/* The worst padding for a decoder that follows length bytes. */
	uint8_t *to = batch->packed + batch->packed_bytes;

	memset(to, 0xff, kernel_packed_bytes(size));
	memcpy(to, encoded, size);
	batch->packed_bytes += kernel_packed_bytes(size);
}

void batch_decode(struct batch *batch)
{
	memset(batch->plain, FILLER, plain_bytes(batch));
	device_decode(batch);
}

struct page_info batch_info(const struct batch *batch, size_t i)
{
	const struct kernel_page *page = &batch->pages[i];

	return (struct page_info){
		.crc = page->crc,
		.plain_bytes = (uint16_t)page->plain_bytes,
		.encoded_bytes = (uint16_t)page->encoded_bytes,
		.codec = (uint8_t)page->codec,
		.param = (uint8_t)page->param,
	};
}

void batch_free(struct batch *batch)
{
	free(batch->pages);
	free(batch->plain);
	free(batch->packed);
	*batch = (struct batch){ 0 };
}
