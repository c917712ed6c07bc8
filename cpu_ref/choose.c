/*
 * Chooses the codec for a page. Hints from a few bytes say which codecs could
 * win, and a contest tries each of those. When rze or numeric wins clearly, it
 * takes the next few pages with no contest, since trying LZ4 costs the most
 * time. docs/codecs.md has the rules.
 */
#include <string.h>

#include "base/util.h"
#include "cpu_ref/heuristics.h"
#include "cpu_ref/page.h"

/* After n clear wins in a row, a codec takes 2^n - 1 pages with no contest. */
enum { MAX_STREAK = 4 };

/* The best encoding so far. It starts as raw, with nothing in `out`. */
struct contest {
	const uint8_t *plain;
	size_t plain_bytes;
	uint8_t *out;
	size_t size;
	uint8_t codec, param;
};

/*
 * Encodes the page one way, and keeps the result if it is the smallest so far.
 * Returns its size, or at least `limit` if the encoder gave up there.
 */
static size_t try_within(struct contest *c, uint8_t codec, uint8_t param,
			 size_t limit)
{
	uint8_t scratch[PAGE_BYTES];
	uint8_t *out = c->codec == CODEC_RAW ? c->out : scratch;
	size_t size = encodings[codec].encode_page(c->plain, c->plain_bytes,
						   param, out, limit);

	if (size >= c->size)
		return size;

	if (out == scratch)
		memcpy(c->out, scratch, size);
	c->size = size;
	c->codec = codec;
	c->param = param;
	return size;
}

static void try_param(struct contest *c, uint8_t codec, uint8_t param)
{
	if (codec != c->codec || param != c->param)
		try_within(c, codec, param, c->size);
}

static void try_codec(struct contest *c, enum codec_id codec)
{
	page_param_fn *choose = encodings[codec].choose_param;
	int param = choose ? choose(c->plain, c->plain_bytes, c->size) : 0;

	if (param >= 0)
		try_param(c, codec, (uint8_t)param);
}

/* A winner of `size` has clearly beaten any result that is larger than this. */
static size_t clear_margin(size_t size)
{
	return size + size / 16;
}

/*
 * Encodes with the last winner, and says whether no other codec need be tried.
 * A size far from the one it won with means that the data has changed.
 */
static bool last_winner_suffices(struct contest *c,
				 struct page_history *history)
{
	size_t usual = history->encoded_bytes;

	try_param(c, history->codec, history->param);
	if (history->trusted_pages == 0 || c->codec == CODEC_RAW ||
	    c->size > usual + usual / 2 || c->size < usual / 2)
		return false;
	history->trusted_pages--;
	return true;
}

static void remember(struct page_history *history, const struct contest *c,
		     size_t rival_size)
{
	bool clear = clear_margin(c->size) < rival_size;
	uint8_t streak = c->codec == history->codec ? history->streak : 0;

	streak = clear ? MIN(streak + 1, MAX_STREAK) : 0;
	*history = (struct page_history){
		.features = history->features,
		.codec = c->codec,
		.param = c->param,
		.encoded_bytes = (uint16_t)c->size,
		.streak = streak,
		.trusted_pages = (uint8_t)((1 << streak) - 1),
	};
}

static void choose_any(struct contest *c, struct page_history *history)
{
	unsigned hints = hints_of_page(c->plain, c->plain_bytes);
	unsigned winner_hint = encodings[history->codec].tried_on;

	/*
	 * Zeros may hide a page's other hints. Every codec that has a hint
	 * drops zeros, so the last winner suits a sparse page too.
	 */
	if (winner_hint && hints & (winner_hint | HINT_SPARSE) &&
	    last_winner_suffices(c, history))
		return;
	if (history->codec == CODEC_RAW && hints & HINT_NOISY &&
	    hints_find_no_repeats(c->plain))
		return;

	size_t lz4_size =
		try_within(c, CODEC_LZ4, 0,
			   MIN(clear_margin(c->size) + 1, c->plain_bytes));
	for (int codec = CODEC_COUNT - 1; codec > CODEC_LZ4; codec--)
		if (hints & encodings[codec].tried_on &&
		    encoding_is_allowed(&encodings[codec], history->features))
			try_codec(c, codec);
	remember(history, c, lz4_size);
}

static void choose_param(struct contest *c, enum codec_id codec,
			 struct page_history *history)
{
	if (!encodings[codec].choose_param) {
		try_param(c, codec, 0);
		return;
	}
	if (history->codec == codec && last_winner_suffices(c, history))
		return;
	try_codec(c, codec);
	remember(history, c, c->plain_bytes);
}

/* A page of zeros starts with size 0, which nothing can beat. */
static struct contest open_contest(const uint8_t *plain, size_t plain_bytes,
				   uint8_t *out)
{
	bool zero = page_is_zero(plain);

	return (struct contest){ .plain = plain,
				 .plain_bytes = plain_bytes,
				 .out = out,
				 .size = zero ? 0 : plain_bytes,
				 .codec = zero ? CODEC_ZERO : CODEC_RAW };
}

static void close_contest(const struct contest *c, struct page_info *info)
{
	if (c->codec == CODEC_RAW)
		memcpy(c->out, c->plain, c->size);
	info->codec = c->codec;
	info->param = c->param;
	info->encoded_bytes = (uint16_t)c->size;
}

bool page_may_be_numeric(const uint8_t *plain, size_t plain_bytes)
{
	return hints_of_page(plain, plain_bytes) & HINT_SMOOTH;
}

void page_encode_as(const uint8_t *plain, enum codec_id codec,
		    struct page_history *history, struct page_info *info,
		    uint8_t *out)
{
	struct contest c = open_contest(plain, info->plain_bytes, out);

	if (c.size && encoding_is_allowed(&encodings[codec], history->features))
		choose_param(&c, codec, history);
	close_contest(&c, info);
}

void page_encode(const uint8_t *plain, enum codec_set codecs,
		 struct page_history *history, struct page_info *info,
		 uint8_t *out)
{
	struct contest c = open_contest(plain, info->plain_bytes, out);

	if (c.size && codecs == CODECS_LZ4)
		choose_param(&c, CODEC_LZ4, history);
	else if (c.size)
		choose_any(&c, history);
	close_contest(&c, info);
}
