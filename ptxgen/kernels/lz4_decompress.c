/*
 * The decoder of LZ4, raw and zero pages. It is safe on any input, and accepts
 * the streams that lz4_ref_decode() accepts.
 *
 * Each round finds the next 32 tokens, parses and checks a sequence on each
 * lane, and then makes their output 32 bytes at a time, a byte on each lane.
 *
 * Input and output share one region, so that nearly twice as many warps fit:
 * the output grows from its start, and the input ends at INPUT_END. What is
 * left of a valid stream is at most 18 bytes longer than the output it has yet
 * to give, so the output stays more than a row behind the input. A stream that
 * would close that gap is bound to be invalid, and is rejected at once.
 */
#include "cpu_ref/lz4_ref.h"
#include "ptxgen/kernels/lz4.h"
#include "ptxgen/kernels/page.h"
#include "ptxgen/kernels/warp.h"

enum {
	/*
	 * The gap allows for those 18 bytes, a row of 32, and up to 15 bytes
	 * that aligning the input loses. The sum is rounded up.
	 */
	INPUT_END = PAGE_BYTES + 80,
	/* A lane may take a token and its lengths from past the input. */
	PADDING_BYTES = 2 * IR_LANES,
	/* A round's last window may find 11 tokens more than it needs. */
	TOKENS_BYTES = 4 * (IR_LANES + 12),
	/*
	 * The bitmap of starts has a bit for each output byte, and one more for
	 * an empty last sequence.
	 */
	STARTS_BYTES = PAGE_BYTES / 8 + VECTOR_BYTES,
};

struct decoder {
	struct ir *k;
	ir_val lane, lanes_below;
	ir_val work, tokens, starts; /* shared memory */
	ir_val plain_bytes;
	ir_val in, end; /* the input that is left, as places in `work` */
	ir_val made;	/* bytes of output */
	ir_val valid;
};

/* A sequence for each lane. Its places are in `work`. */
struct sequence {
	ir_val literals_at, literals;
	ir_val offset_at, match_code;
	ir_val next; /* at or past `end` if no token follows */
};

/* Adds the bytes at `at` that follow a full nibble, and moves past them. */
static ir_val read_length(const struct decoder *d, ir_val nibble, ir_val at)
{
	struct ir *k = d->k;
	ir_val length = ir_var(k, "length", nibble);

	IR_IF (k, ir_eq(length, LZ4_NIBBLE_MAX)) {
		ir_val byte = ir_var(k, "byte", 0);

		IR_DO_WHILE (k, ir_both(ir_eq(byte, LZ4_BYTE_MAX),
					ir_le(length, PAGE_BYTES))) {
			ir_set(k, byte, ir_byte_at(d->work, at));
			ir_add_to(k, length, byte);
			ir_add_to(k, at, 1);
		}
	}
	return length;
}

/*
 * Parses without checking. Whatever bytes are at `token_at`, it reads no
 * further than the padding.
 */
static struct sequence parse_sequence(const struct decoder *d, ir_val token_at)
{
	struct ir *k = d->k;
	ir_val token = ir_let(k, "token", ir_byte_at(d->work, token_at));
	struct sequence s;

	s.literals_at = ir_var(k, "literals_at", ir_add(token_at, 1));
	s.literals = read_length(d, ir_shr(token, 4), s.literals_at);
	s.offset_at = ir_let(k, "offset_at",
			     ir_min(ir_add(s.literals_at, s.literals), d->end));
	s.next = ir_var(k, "next", ir_add(s.offset_at, LZ4_OFFSET_BYTES));
	s.match_code = read_length(d, ir_and(token, LZ4_NIBBLE_MAX), s.next);
	return s;
}

/*
 * Lists the tokens among the 32 bytes at `window`, the first of which is one,
 * and moves to the token after them. Each lane supposes that its byte is a
 * token, so following the real chain costs one shuffle a link.
 */
static void scan_window(const struct decoder *d, ir_val window, ir_val found)
{
	struct ir *k = d->k;
	ir_val mine = ir_let(k, "mine", ir_add(window, d->lane));
	ir_val hop =
		ir_let(k, "hop", ir_sub(parse_sequence(d, mine).next, window));
	ir_val limit =
		ir_let(k, "limit", ir_min(ir_sub(d->end, window), IR_LANES));
	ir_val pick = ir_var(k, "pick", 0);
	ir_val is_token = ir_var(k, "is_token", ir_truth(k, false));

	IR_DO_WHILE (k, ir_lt(pick, limit)) {
		ir_set(k, is_token, ir_either(is_token, ir_eq(pick, d->lane)));
		ir_set(k, pick, ir_shuffle(k, hop, pick));
	}

	ir_val tokens = ir_ballot(k, is_token);

	IR_IF (k, is_token) {
		ir_val rank = ir_popcount(ir_and(tokens, d->lanes_below));

		ir_set(k, ir_at(d->tokens, ir_add(found, rank)), mine);
	}
	ir_add_to(k, found, ir_popcount(tokens));
	ir_add_to(k, window, pick);
}

/* Lists at least 32 tokens, or all that are left, and returns how many. */
static ir_val find_tokens(const struct decoder *d)
{
	struct ir *k = d->k;
	ir_val window = ir_var(k, "window", d->in);
	ir_val found = ir_var(k, "found", 0);

	IR_DO_WHILE (k,
		     ir_both(ir_lt(found, IR_LANES), ir_lt(window, d->end))) {
		scan_window(d, window, found);
	}
	return found;
}

/* Where each lane's sequence goes in the output, and what it copies. */
struct plan {
	ir_val start, match_start, end;
	/* Adding one of these to an output byte's place gives its source. */
	ir_val to_literal, to_match;
};

/*
 * Each `source` counts from the start of the row of 32 bytes that is being
 * made. A source inside that row has not been written yet, so the lane takes
 * that byte's own source instead. Each step halves the longest such chain.
 */
static void resolve_sources(struct ir *k, ir_val source)
{
	ir_val inside = ir_lt(source, IR_LANES);

	IR_WHILE (k, ir_any(k, inside)) {
		ir_val further = ir_shuffle(k, source, source);

		ir_set(k, source, ir_select(inside, further, source));
	}
}

/*
 * Writes the round's output. The last row may run past it into the gap before
 * the input, and the next round overwrites those bytes.
 */
static void make_output(const struct decoder *d, const struct plan *p,
			ir_val bytes)
{
	struct ir *k = d->k;
	ir_val lanes_to_here =
		ir_let(k, "to_here", ir_mad(d->lanes_below, 2, 1));
	ir_val last_owner = ir_var(k, "last_owner", -1);

	IR_FOR (k, row, 0, bytes, IR_LANES) {
		ir_val starts =
			ir_let(k, "starts", ir_at(d->starts, ir_shr(row, 5)));
		ir_val owner = ir_add(
			last_owner, ir_popcount(ir_and(starts, lanes_to_here)));
		ir_val match_start = ir_shuffle(k, p->match_start, owner);
		ir_val to_literal = ir_shuffle(k, p->to_literal, owner);
		ir_val to_match = ir_shuffle(k, p->to_match, owner);
		ir_val base = ir_let(k, "base", ir_add(d->made, row));
		ir_val place = ir_add(base, d->lane);
		ir_val source = ir_var(
			k, "source",
			ir_add(d->lane, ir_select(ir_lt(place, match_start),
						  to_literal, to_match)));

		resolve_sources(k, source);
		ir_set(k, ir_byte_at(d->work, place),
		       ir_byte_at(d->work, ir_add(base, source)));
		ir_add_to(k, last_owner, ir_popcount(starts));
		ir_barrier(k);
	}
}

/* Marks where each sequence starts, counting from the round's first byte. */
static void mark_starts(const struct decoder *d, ir_val active, ir_val start)
{
	struct ir *k = d->k;

	IR_IF (k, active) {
		ir_val bit = ir_sub(start, d->made);

		ir_atomic_or(k, d->starts, ir_shr(bit, 5),
			     ir_shl(1, ir_and(bit, 31)));
	}
	ir_barrier(k);
}

/* Lays out each active lane's sequence, and sets `valid` if all are sound. */
static struct plan plan_sequences(const struct decoder *d,
				  const struct sequence *s, ir_val active)
{
	struct ir *k = d->k;
	ir_val is_last = ir_eq(ir_add(s->literals_at, s->literals), d->end);
	ir_val offset =
		ir_let(k, "offset",
		       ir_mad(ir_byte_at(d->work, ir_add(s->offset_at, 1)), 256,
			      ir_byte_at(d->work, s->offset_at)));
	ir_val match =
		ir_select(is_last, 0, ir_add(s->match_code, LZ4_REF_MIN_MATCH));
	ir_val bytes = ir_select(active, ir_add(s->literals, match), 0);
	struct plan p;

	p.end = ir_let(k, "end", ir_add(d->made, warp_prefix_sum(k, bytes)));
	p.start = ir_let(k, "start", ir_sub(p.end, bytes));
	p.match_start = ir_let(k, "match_start",
			       ir_select(is_last, ~0u, ir_sub(p.end, match)));
	p.to_literal = ir_let(k, "to_literal", ir_sub(s->literals_at, p.start));
	p.to_match = ir_let(k, "to_match", ir_sub(0, offset));

	ir_val has_source = ir_lt(ir_sub(offset, 1), p.match_start);
	ir_val has_room = ir_both(ir_le(p.end, d->plain_bytes),
				  ir_le(ir_add(p.end, IR_LANES), s->next));
	ir_val goes_on =
		ir_both(ir_both(has_source, has_room), ir_lt(s->next, d->end));
	ir_val finishes = ir_both(is_last, ir_eq(p.end, d->plain_bytes));
	ir_val faulty = ir_both(active, ir_not(ir_either(goes_on, finishes)));

	ir_set(k, d->valid, ir_not(ir_any(k, faulty)));
	return p;
}

static void decode_round(const struct decoder *d)
{
	struct ir *k = d->k;
	ir_val found = find_tokens(d);

	warp_fill(k, d->starts, STARTS_BYTES, 0);
	ir_barrier(k);

	/* Idle lanes parse the last token again. */
	ir_val active = ir_let(k, "active", ir_lt(d->lane, found));
	ir_val token_at =
		ir_let(k, "token_at",
		       ir_at(d->tokens, ir_min(d->lane, ir_sub(found, 1))));
	struct sequence s = parse_sequence(d, token_at);
	struct plan p = plan_sequences(d, &s, active);

	IR_IF (k, d->valid) {
		ir_val end = ir_shuffle(k, p.end, IR_LANES - 1);

		mark_starts(d, active, p.start);
		make_output(d, &p, ir_let(k, "bytes", ir_sub(end, d->made)));
		ir_set(k, d->made, end);
		ir_set(k, d->in, ir_shuffle(k, s.next, IR_LANES - 1));
	}
}

/* `bytes` is 1 to plain_bytes. Returns whether the stream is valid. */
static ir_val decode_lz4(const struct page_job *job, ir_val work, ir_val bytes)
{
	struct ir *k = job->k;
	struct decoder d = { .k = k, .lane = job->lane, .work = work };

	d.tokens = ir_shared(k, "tokens", TOKENS_BYTES);
	d.starts = ir_shared(k, "starts", STARTS_BYTES);
	d.lanes_below = warp_lanes_below(k);
	d.plain_bytes = ir_let(k, "plain_bytes", PAGE_FIELD(job, plain_bytes));
	d.in = ir_var(k, "in", ir_and(ir_sub(INPUT_END, bytes), -VECTOR_BYTES));
	d.end = ir_let(k, "end", ir_add(d.in, bytes));
	d.made = ir_var(k, "made", 0);
	d.valid = ir_var(k, "valid", ir_truth(k, true));

	ir_set(k, ir_half_at(work, ir_add(d.lane, INPUT_END / 2)), 0);
	page_load_packed(job, work, ir_let(k, "first", ir_shr(d.in, 4)), bytes);
	IR_DO_WHILE (k, ir_both(d.valid, ir_lt(d.in, d.end))) {
		decode_round(&d);
	}
	return d.valid;
}

static void decompress_page(const struct page_job *job, ir_val codec)
{
	struct ir *k = job->k;
	ir_val work = ir_shared(k, "work", INPUT_END + PADDING_BYTES);
	ir_val plain_bytes =
		ir_let(k, "plain_bytes", PAGE_FIELD(job, plain_bytes));
	ir_val bytes = ir_let(k, "bytes", PAGE_FIELD(job, encoded_bytes));
	ir_val valid = ir_var(k, "valid", ir_truth(k, false));
	ir_val has_no_param = ir_eq(PAGE_FIELD(job, param), 0);

	IR_IF (k, ir_both(page_has_sane_sizes(job), has_no_param)) {
		ir_val is_empty = ir_eq(bytes, 0);
		ir_val is_whole = ir_eq(bytes, plain_bytes);

		IR_IF (k, ir_both(ir_eq(codec, CODEC_ZERO), is_empty)) {
			warp_fill(k, work, PAGE_BYTES, 0);
			ir_set(k, valid, ir_truth(k, true));
		}
		IR_IF (k, ir_both(ir_eq(codec, CODEC_RAW), is_whole)) {
			page_load_packed(job, work, IR_V(0), bytes);
			ir_set(k, valid, ir_truth(k, true));
		}
		IR_IF (k, ir_both(ir_eq(codec, CODEC_LZ4), ir_not(is_empty))) {
			ir_set(k, valid, decode_lz4(job, work, bytes));
		}
	}
	page_deliver(job, work, valid);
}

void kernel_lz4_decompress_warp(struct ir *k)
{
	struct page_job job = page_job_begin(k);

	IR_IF (k, ir_lt(job.index, job.count)) {
		ir_val codec = ir_let(k, "codec", PAGE_FIELD(&job, codec));

		IR_IF (k, ir_le(codec, CODEC_LZ4)) {
			decompress_page(&job, codec);
		}
	}
}
