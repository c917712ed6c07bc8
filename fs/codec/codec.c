#include "fs/codec/codec.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { CPU_BATCH_PAGES = 128 };

struct codec {
	struct codec_options options;
	_Atomic uint64_t encoded[ACCEL_COUNT], decoded[ACCEL_COUNT];
};

int codec_open(const struct codec_options *options, struct codec **out,
	       struct why *why)
{
	if (options->accel != ACCEL_CPU && options->accel != ACCEL_AUTO)
		return why_set(why, -ENODEV,
			       "this build has no %s host; use accel=cpu",
			       accel_name(options->accel));

	struct codec *codec = calloc(1, sizeof(*codec));
	if (!codec)
		return why_set(why, -ENOMEM, "out of memory");
	codec->options = *options;
	*out = codec;
	return 0;
}

void codec_close(struct codec *codec)
{
	free(codec);
}

size_t codec_batch_pages(struct codec *codec)
{
	(void)codec;
	return CPU_BATCH_PAGES;
}

size_t codec_encode(struct codec *codec, struct encode_page *pages,
		    size_t count, enum codec_urgency urgency, uint8_t *out)
{
	struct page_history history = { 0 };
	size_t size = 0;

	(void)urgency;
	for (size_t i = 0; i < count; i++) {
		if (i && pages[i].file != pages[i - 1].file)
			history = (struct page_history){ 0 };
		page_encode(pages[i].plain, codec->options.codecs, &history,
			    &pages[i].info, out + size);
		size += pages[i].info.encoded_bytes;
	}
	codec->encoded[ACCEL_CPU] += count;
	return size;
}

void codec_decode(struct codec *codec, struct decode_page *pages, size_t count,
		  enum codec_urgency urgency)
{
	(void)urgency;
	for (size_t i = 0; i < count; i++)
		pages[i].err = page_decode(&pages[i].info, pages[i].encoded,
					   pages[i].plain);
	codec->decoded[ACCEL_CPU] += count;
}

void codec_get_counts(struct codec *codec, struct codec_counts *out)
{
	for (int kind = 0; kind < ACCEL_COUNT; kind++) {
		out->encoded[kind] = codec->encoded[kind];
		out->decoded[kind] = codec->decoded[kind];
	}
}
