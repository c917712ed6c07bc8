/*
 * Every position is linked to the last one with the same hash. Each segment is
 * then parsed on its own, a tile at a time: all positions of the tile find
 * their best candidate, and a greedy walk takes those that no later one
 * overrules.
 */
#include "cpu_ref/zstd_parse.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "cpu_ref/words.h"
#include "cpu_ref/zstd_search.h"

enum { REPEATS = 3 };

struct finder {
	/* The run, followed by zeros for the probes that pass its end. */
	uint8_t text[ZSTD_RUN_BYTES_MAX + ZSTD_DEEP_PROBE_BYTES];
	/* How far back the same hash was last seen, modulo 65,536. */
	uint16_t links[ZSTD_RUN_BYTES_MAX];
	uint32_t depth, probe_bytes;
	struct zstd_parse *parse;
	struct zstd_block *block;
	uint32_t anchor; /* the first byte that is not yet in the parse */
};

struct segment {
	uint32_t cursor, end;
	uint32_t last_offset;
	/*
	 * The decoder's recent offsets, or 0 for one from before the segment.
	 */
	uint32_t history[REPEATS];
};

static void link_positions(struct finder *f, uint32_t bytes)
{
	uint16_t table[ZSTD_HASH_SLOTS] = { 0 };

	for (uint32_t at = 0; at < bytes; at++) {
		uint32_t word = (uint32_t)word_load(f->text + at,
						    ZSTD_HASHED_BYTES, false);
		uint32_t hash = word * ZSTD_HASH_FACTOR >> 16;
		uint16_t *slot = &table[hash * ZSTD_HASH_SLOTS >> 16];

		f->links[at] = (uint16_t)(at - *slot);
		*slot = (uint16_t)at;
	}
}

static uint32_t match_length(const struct finder *f, uint32_t at,
			     uint32_t offset, uint32_t most)
{
	const uint8_t *here = f->text + at, *there = here - offset;
	uint32_t length = 0;

	while (length < most && here[length] == there[length])
		length++;
	return length;
}

static uint32_t probe(const struct finder *f, uint32_t at, uint32_t offset,
		      uint32_t least, uint32_t offset_score)
{
	uint32_t length = match_length(f, at, offset, f->probe_bytes);

	if (length < least)
		return 0;
	return length * ZSTD_KEY_BYTE + offset_score * ZSTD_KEY_POINT +
	       ZSTD_KEY_OFFSET - offset;
}

static uint32_t best_key(const struct finder *f, uint32_t at,
			 uint32_t last_offset)
{
	uint32_t best =
		probe(f, at, last_offset, ZSTD_MATCH_MIN, ZSTD_REPEAT_SCORE);
	/* A distance of 65,536 is stored as 0, which is not an offset. */
	uint32_t offset = MAX(f->links[at], 1);

	for (uint32_t i = 0; i < f->depth; i++) {
		uint32_t key = probe(f, at, offset, ZSTD_HASHED_BYTES,
				     (uint32_t)__builtin_clz(offset));

		best = MAX(best, key);
		offset += f->links[at - offset];
	}
	return best;
}

/* `keys` has a position's key, and those of the next two. */
static bool is_eligible(const uint32_t *keys)
{
	return keys[0] >= ZSTD_SCORE_MIN * ZSTD_KEY_POINT &&
	       keys[1] <= keys[0] + ZSTD_NEXT_MARGIN * ZSTD_KEY_POINT &&
	       keys[2] <= keys[0] + ZSTD_SECOND_MARGIN * ZSTD_KEY_POINT;
}

/*
 * Returns the offset as the format codes it, and updates the history as a
 * decoder will. After no literals, the repeat codes start at the second entry.
 */
static uint32_t code_offset(uint32_t *history, uint32_t offset,
			    bool has_literals)
{
	uint32_t first = !has_literals, i = first;

	while (i < REPEATS && history[i] != offset)
		i++;
	memmove(history + 1, history, MIN(i, REPEATS - 1) * sizeof(*history));
	history[0] = offset;
	return i < REPEATS ? i + 1 - first : offset + REPEATS;
}

static void take_literals(struct finder *f, uint32_t end)
{
	struct zstd_block *block = f->block;

	memcpy(f->parse->literals + block->first_literal + block->literal_count,
	       f->text + f->anchor, end - f->anchor);
	block->literal_count += end - f->anchor;
}

static void take_match(struct finder *f, struct segment *s, uint32_t at,
		       uint32_t offset)
{
	uint32_t end = at + match_length(f, at, offset, s->end - at);
	uint32_t most = MIN(at - MAX(s->cursor, offset), ZSTD_GROWTH_BYTES);

	for (; most && match_length(f, at - 1, offset, 1); most--)
		at--;

	uint32_t literals = at - f->anchor;
	uint32_t place = f->block->first_sequence + f->block->sequence_count++;

	f->parse->sequences[place] = (struct zstd_sequence){
		.lengths = literals << ZSTD_MATCH_BITS | (end - at),
		.offset_value = code_offset(s->history, offset, literals),
	};
	take_literals(f, at);
	f->anchor = s->cursor = end;
	s->last_offset = offset;
}

static void parse_tile(struct finder *f, struct segment *s, uint32_t tile)
{
	uint32_t keys[ZSTD_TILE + 2] = { 0 };

	for (uint32_t i = 0;
	     i < ZSTD_TILE && tile + i + ZSTD_MATCH_MIN <= s->end; i++)
		keys[i] = best_key(f, tile + i, s->last_offset);
	for (uint32_t i = 0; i < ZSTD_TILE; i++)
		if (tile + i >= s->cursor && is_eligible(keys + i))
			take_match(f, s, tile + i, ~keys[i] & ZSTD_KEY_OFFSET);
}

static void parse_segment(struct finder *f, uint32_t start, uint32_t end)
{
	struct segment s = { .cursor = start, .end = end, .last_offset = 1 };

	/* Nothing lies before position 0 for it to match. */
	for (uint32_t tile = MAX(start, 1); tile < end;
	     tile = MAX(tile + ZSTD_TILE, s.cursor))
		parse_tile(f, &s, tile);
}

static void parse_block(struct finder *f, uint32_t index, uint32_t start,
			uint32_t end)
{
	struct zstd_block *block = f->block = &f->parse->blocks[index];

	*block = (struct zstd_block){
		.first_literal = zstd_first_literal(index, start),
		.first_sequence = zstd_first_sequence(start),
	};
	f->anchor = start;
	for (uint32_t at = start; at < end; at += ZSTD_SEGMENT_BYTES)
		parse_segment(f, at, MIN(at + ZSTD_SEGMENT_BYTES, end));
	take_literals(f, end);
	memset(f->parse->literals + block->first_literal + block->literal_count,
	       0, -block->literal_count % ZSTD_LITERALS_ALIGN);
}

int zstd_ref_parse(const uint8_t *text, const struct zstd_plan *plan,
		   struct zstd_parse *parse)
{
	struct finder *f = calloc(1, sizeof(*f));

	if (!f)
		return -ENOMEM;
	memcpy(f->text, text, zstd_plan_bytes(plan));
	f->depth = plan->depth;
	f->probe_bytes = plan->depth > ZSTD_DEPTH_MIN ? ZSTD_DEEP_PROBE_BYTES
						      : ZSTD_PROBE_BYTES;
	f->parse = parse;
	link_positions(f, zstd_plan_bytes(plan));
	for (uint32_t i = 0; i < plan->block_count; i++)
		parse_block(f, i, i ? plan->block_ends[i - 1] : 0,
			    plan->block_ends[i]);
	free(f);
	return 0;
}
