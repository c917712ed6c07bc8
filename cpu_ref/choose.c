/*
 * Which codec a page gets. A hints at a few bytes says which codecs could win,
 * and those hold a contest. When rze or numeric wins clearly it takes the next
 * few pages unopposed, since LZ4 is the slowest to ask.
 * docs/codecs.md, "The choice", has the rules.
 */
#include <string.h>

#include "base/util.h"
#include "cpu_ref/encodings.h"
#include "cpu_ref/heuristics.h"
#include "cpu_ref/numeric.h"
#include "cpu_ref/page.h"
#include "cpu_ref/rze.h"
#include "cpu_ref/vector.h"

enum { MAX_STREAK = 4 }; /* which earns 15 pages */

/* The best encoding so far. It starts as raw, with nothing in `out`. */
struct contest {
	const uint8_t *plain;
	size_t plain_bytes;
	uint8_t *out;
	size_t size;
	uint8_t codec, param;
};

/*
 * Makes this the best encoding if it is smaller. Returns its size, or at least
 * `limit`, at which the encoder may give up.
 */
static size_t enter_until(struct contest *c, uint8_t codec, uint8_t param,
			  size_t limit)
{
	uint8_t scratch[PAGE_BYTES];
	uint8_t *out = c->codec == CODEC_RAW ? c->out : scratch;
	size_t size;

	if (codec == CODEC_LZ4)
		size = lz4_encode(c->plain, c->plain_bytes, out, limit);
	else if (codec == CODEC_RZE)
		size = rze_encode(vector_best(), c->plain, param, out, limit);
	else
		size = numeric_encode(vector_best(), c->plain, param, out,
				      limit);
	if (size >= c->size)
		return size;

	if (out == scratch)
		memcpy(c->out, scratch, size);
	c->size = size;
	c->codec = codec;
	c->param = param;
	return size;
}

static void enter(struct contest *c, uint8_t codec, uint8_t param)
{
	if (codec != c->codec || param != c->param)
		enter_until(c, codec, param, c->size);
}

static void enter_rze(struct contest *c)
{
	enter(c, CODEC_RZE, rze_choose(vector_best(), c->plain, c->size));
}

static void enter_numeric(struct contest *c)
{
	struct numeric_guess guess = numeric_guess(c->plain, c->plain_bytes);

	if (numeric_could_beat(guess, c->size))
		enter(c, CODEC_NUMERIC, guess.param);
}

/* A rival of more than this size is clearly beaten. */
static size_t clear_margin(size_t size)
{
	return size + size / 16;
}

/*
 * Enters the last winner, and says whether that settles it. A size far from its
 * last one means other data, and so a contest.
 */
static bool enter_holder(struct contest *c, struct page_history *history)
{
	size_t usual = history->encoded_bytes;

	enter(c, history->codec, history->param);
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
		.codec = c->codec,
		.param = c->param,
		.encoded_bytes = (uint16_t)c->size,
		.streak = streak,
		.trusted_pages = (uint8_t)((1 << streak) - 1),
	};
}

static void choose_any(struct contest *c, struct page_history *history)
{
	struct hints hints = hints_of_page(c->plain, c->plain_bytes);
	bool holder_fits = (history->codec == CODEC_RZE && hints.sparse) ||
			   (history->codec == CODEC_NUMERIC &&
			    (hints.smooth || hints.sparse));

	if (holder_fits && enter_holder(c, history))
		return;
	if (history->codec == CODEC_RAW && hints.noisy &&
	    hints_find_no_repeats(c->plain))
		return;

	size_t lz4_size =
		enter_until(c, CODEC_LZ4, 0,
			    MIN(clear_margin(c->size) + 1, c->plain_bytes));
	if (hints.smooth)
		enter_numeric(c);
	if (hints.sparse)
		enter_rze(c);
	remember(history, c, lz4_size);
}

static void choose_param(struct contest *c, enum codec_id codec,
			 struct page_history *history)
{
	if (codec == CODEC_LZ4) {
		enter(c, CODEC_LZ4, 0);
		return;
	}
	if (history->codec == codec && enter_holder(c, history))
		return;
	if (codec == CODEC_RZE)
		enter_rze(c);
	else
		enter_numeric(c);
	remember(history, c, c->plain_bytes);
}

/* A page of zeros has won already. */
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

void page_encode_as(const uint8_t *plain, enum codec_id codec,
		    struct page_history *history, struct page_info *info,
		    uint8_t *out)
{
	struct contest c = open_contest(plain, info->plain_bytes, out);

	if (c.size)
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
