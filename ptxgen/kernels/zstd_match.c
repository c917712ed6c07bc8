/*
 * Parses one segment on each warp, as cpu_ref/zstd_parse.c does.
 *
 * The warp moves through the segment in tiles of one position for each lane.
 * All lanes find their best candidate at once. The warp then hops from match to
 * match across the tile, and records those that it lands on. At the end it
 * turns the records into sequences, 32 at a time.
 *
 * Positions here are indices of bytes in the whole scratch buffer.
 */
#include "ptxgen/kernels/segment.h"
#include "ptxgen/kernels/warp.h"

enum {
	PROBE_WORDS_MAX = ZSTD_DEEP_PROBE_BYTES / 4,
	/* Added to a lane's number in place of a hop: its match fills the
	   probe. */
	UNMEASURED = 1 << 16,
	REPEATS = 3,
};

_Static_assert((int)ZSTD_TILE == IR_LANES, "a position for each lane");
_Static_assert(ZSTD_DEPTH_MIN == 2, "two links are tried outside the loop");
_Static_assert(ZSTD_HASHED_BYTES == 4 && ZSTD_GROWTH_BYTES == 4,
	       "each is one word");

struct matcher {
	struct ir *k;
	ir_val scratch, lane, lanes_below;
	ir_val unmeasured; /* the lane's number + UNMEASURED */
	ir_val text;	   /* the position of the run's first byte */
	ir_val start, end; /* of the segment */
	ir_val to_links;   /* added to a position, the index of its link */
	bool is_deep;
	unsigned probe_bytes;
	ir_val depth; /* only if it is deep */
	ir_val last_offset;
	/*
	 * Indices of words. A record is a position, and length << 17 | offset.
	 */
	ir_val first_record, next_record;
};

/* A match for each lane. */
struct match {
	ir_val at, offset, length;
};

/* What a lane compares its candidates with. */
struct probe {
	ir_val at, link;
	ir_val words[PROBE_WORDS_MAX];
};

/*
 * All lanes try the same offset, so each compares one byte of this tile and one
 * of the next, and finds its length in the two ballots.
 */
static ir_val repeat_key(const struct matcher *m, const struct probe *p)
{
	struct ir *k = m->k;
	ir_val source = ir_sub(p->at, m->last_offset);
	ir_val near = ir_ballot(k, ir_ne(ir_and(p->words[0], 0xff),
					 ir_byte_at(m->scratch, source)));
	ir_val far = ir_ballot(
		k, ir_ne(ir_byte_at(m->scratch, ir_add(p->at, IR_LANES)),
			 ir_byte_at(m->scratch, ir_add(source, IR_LANES))));
	ir_val length =
		ir_min(ir_ctz(ir_funnel(near, far, m->lane)), m->probe_bytes);
	ir_val rest =
		ir_sub(ZSTD_REPEAT_SCORE * ZSTD_KEY_POINT + ZSTD_KEY_OFFSET,
		       m->last_offset);

	return ir_select(ir_ge(length, ZSTD_MATCH_MIN),
			 ir_mad(length, ZSTD_KEY_BYTE, rest), 0);
}

/*
 * Compares the probe's later words. `second` is the second aligned word there.
 */
static ir_val measure(const struct matcher *m, const struct probe *p,
		      ir_val offset, ir_val second)
{
	ir_val source = ir_sub(p->at, offset);
	unsigned count = m->probe_bytes / 4;
	ir_val aligned[PROBE_WORDS_MAX + 1] = { [1] = second };
	ir_val differs = IR_V(0), key = IR_V(0);

	for (unsigned i = 2; i <= count; i++)
		aligned[i] =
			ir_let(m->k, "aligned",
			       ir_at(m->scratch, ir_add(ir_shr(source, 2), i)));
	/*
	 * Going backwards leaves the first word that differs, and the key up to
	 * it.
	 */
	for (unsigned i = count - 1; i > 0; i--) {
		ir_val here = ir_xor(p->words[i],
				     ir_funnel(aligned[i], aligned[i + 1],
					       ir_shl(source, 3)));
		ir_val before = IR_V(4 * i * ZSTD_KEY_BYTE + ZSTD_KEY_OFFSET);
		bool is_last = i == count - 1;

		differs = is_last ? here
				  : ir_select(ir_ne(here, 0), here, differs);
		key = is_last ? before : ir_select(ir_ne(here, 0), before, key);
	}
	key = ir_mad(ir_shr(ir_ctz(differs), 3), ZSTD_KEY_BYTE, key);
	return ir_sub(ir_mad(ir_clz(offset), ZSTD_KEY_POINT, key), offset);
}

/* In data that compresses badly, often no lane gets past the first word. */
static void try_link(const struct matcher *m, const struct probe *p,
		     ir_val offset, ir_val best)
{
	struct ir *k = m->k;
	ir_val source = ir_sub(p->at, offset);
	ir_val first = ir_let(k, "first", ir_at(m->scratch, ir_shr(source, 2)));
	ir_val second = ir_let(k, "second",
			       ir_at(m->scratch, ir_add(ir_shr(source, 2), 1)));
	ir_val matches =
		ir_let(k, "matches",
		       ir_eq(p->words[0],
			     ir_funnel(first, second, ir_shl(source, 3))));

	IR_IF (k, ir_any(k, matches)) {
		ir_val key = measure(m, p, offset, second);

		ir_set(k, best, ir_max(best, ir_select(matches, key, 0)));
	}
}

static ir_val next_offset(const struct matcher *m, const struct probe *p,
			  ir_val offset)
{
	return ir_add(offset, ir_half_at(m->scratch, ir_sub(p->link, offset)));
}

/* Each link is loaded a step ahead, so that its wait overlaps a comparison. */
static ir_val best_key(const struct matcher *m, ir_val at)
{
	struct ir *k = m->k;
	struct probe p = { .at = at,
			   .link = ir_let(k, "link", ir_add(at, m->to_links)) };
	ir_val first =
		ir_let(k, "first", ir_max(ir_half_at(m->scratch, p.link), 1));
	ir_val next = ir_var(k, "next", next_offset(m, &p, first));

	warp_load_unaligned(k, p.words, m->probe_bytes / 4, m->scratch, at);

	ir_val best = ir_var(k, "best", repeat_key(m, &p));

	try_link(m, &p, first, best);
	if (m->is_deep) {
		IR_FOR (k, i, ZSTD_DEPTH_MIN, m->depth, 1) {
			ir_val offset = ir_let(k, "offset", next);

			ir_set(k, next, next_offset(m, &p, offset));
			try_link(m, &p, offset, best);
		}
	}
	try_link(m, &p, next, best);
	return best;
}

/* The mask of the lanes whose match may be taken. */
static ir_val eligible_lanes(struct ir *k, ir_val key)
{
	ir_val next = ir_shuffle_down(k, key, 1);
	ir_val second = ir_shuffle_down(k, key, 2);
	ir_val rival =
		ir_max(ir_add(next, (ZSTD_SECOND_MARGIN - ZSTD_NEXT_MARGIN) *
					    ZSTD_KEY_POINT),
		       second);

	return ir_ballot(
		k, ir_ge(ir_add(key, ZSTD_SECOND_MARGIN * ZSTD_KEY_POINT),
			 ir_max(rival, (ZSTD_SCORE_MIN + ZSTD_SECOND_MARGIN) *
					       ZSTD_KEY_POINT)));
}

/* Where a match that fills the probe ends. The whole warp compares. */
static ir_val find_end(const struct matcher *m, ir_val at, ir_val offset)
{
	struct ir *k = m->k;
	ir_val end = ir_var(k, "end", ir_add(at, m->probe_bytes));
	ir_val equal = ir_var(k, "equal", 0);

	IR_DO_WHILE (k, ir_eq(equal, IR_LANES)) {
		ir_val mine = ir_add(end, m->lane);
		ir_val differs =
			ir_ne(ir_byte_at(m->scratch, mine),
			      ir_byte_at(m->scratch, ir_sub(mine, offset)));

		ir_set(k, equal,
		       ir_ctz(ir_ballot(
			       k, ir_either(differs, ir_ge(mine, m->end)))));
		ir_add_to(k, end, equal);
	}
	return end;
}

/* The first lane of `lanes` at or after `from`, or else `from` + 32. */
static ir_val first_from(ir_val lanes, ir_val from)
{
	return ir_add(from, ir_ctz(ir_shr(lanes, from)));
}

/* The greedy parse of one tile, as a walk from lane to lane. */
struct walk {
	ir_val eligible;
	ir_val hop; /* where the walk goes after this lane's match */
	/* The walk is at a lane, at UNMEASURED + a lane, or at 32 + its end. */
	ir_val pick;
	ir_val taken; /* it has been to this lane */
};

static void follow_hops(const struct matcher *m, const struct walk *w)
{
	struct ir *k = m->k;

	IR_WHILE (k, ir_lt(w->pick, IR_LANES)) {
		ir_set(k, w->taken,
		       ir_either(w->taken, ir_eq(w->pick, m->lane)));
		ir_set(k, w->pick, ir_shuffle(k, w->hop, w->pick));
	}
}

static struct walk choose_matches(const struct matcher *m, ir_val tile,
				  ir_val key, struct match match)
{
	struct ir *k = m->k;
	struct walk w = { .eligible = eligible_lanes(k, key) };
	ir_val after = first_from(w.eligible, ir_add(m->lane, match.length));

	w.hop = ir_let(k, "hop",
		       ir_select(ir_eq(match.length, m->probe_bytes),
				 m->unmeasured, after));
	w.pick = ir_var(k, "pick", ir_ctz(w.eligible));
	w.taken = ir_var(k, "taken", ir_truth(k, false));
	follow_hops(m, &w);
	IR_WHILE (k, ir_ge(w.pick, UNMEASURED)) {
		ir_val at = ir_shuffle(k, match.at, w.pick);
		ir_val end =
			find_end(m, at, ir_shuffle(k, match.offset, w.pick));

		ir_set(k, match.length,
		       ir_select(ir_eq(match.at, at), ir_sub(end, at),
				 match.length));
		ir_set(k, w.pick, first_from(w.eligible, ir_sub(end, tile)));
		follow_hops(m, &w);
	}
	return w;
}

static void record_matches(const struct matcher *m, struct match match,
			   ir_val taken)
{
	struct ir *k = m->k;
	ir_val takers = ir_ballot(k, taken);
	ir_val place = ir_mad(ir_popcount(ir_and(takers, m->lanes_below)), 2,
			      m->next_record);
	ir_val words[2] = { match.at,
			    ir_mad(match.length, 1 << ZSTD_KEY_LENGTH_SHIFT,
				   match.offset) };
	ir_val last = ir_shuffle(k, match.offset, ir_invert(ir_clz(takers)));

	/* An IF around a single store needs no branch. */
	for (int i = 0; i < 2; i++) {
		IR_IF (k, taken) {
			ir_set(k, ir_at(m->scratch, ir_add(place, i)),
			       words[i]);
		}
	}
	ir_set(k, m->next_record,
	       ir_mad(ir_popcount(takers), 2, m->next_record));
	ir_set(k, m->last_offset,
	       ir_select(ir_ne(takers, 0), last, m->last_offset));
}

static void search_tiles(const struct matcher *m)
{
	struct ir *k = m->k;
	ir_val tile = ir_var(k, "tile", ir_max(m->start, ir_add(m->text, 1)));
	/* From here on, a tile's probes may pass the segment's end. */
	ir_val near_end =
		ir_let(k, "near_end",
		       ir_sub(ir_max(m->end, IR_LANES + m->probe_bytes),
			      IR_LANES + m->probe_bytes));

	IR_WHILE (k, ir_lt(tile, m->end)) {
		struct match match = { .at = ir_let(k, "at",
						    ir_add(tile, m->lane)) };
		ir_val key = best_key(m, match.at);
		ir_val length =
			ir_and(ir_shr(key, ZSTD_KEY_LENGTH_SHIFT),
			       (ZSTD_KEY_POINT >> ZSTD_KEY_LENGTH_SHIFT) - 1);

		match.offset = ir_let(k, "offset",
				      ir_and(ir_invert(key), ZSTD_KEY_OFFSET));
		match.length = ir_var(k, "length", length);
		IR_IF (k, ir_ge(tile, near_end)) {
			ir_val room = ir_sub(m->end, ir_min(match.at, m->end));

			ir_set(k, match.length, ir_min(match.length, room));
			ir_set(k, key,
			       ir_select(ir_ge(room, ZSTD_MATCH_MIN), key, 0));
		}

		struct walk w = choose_matches(m, tile, key, match);

		record_matches(m, match, w.taken);
		ir_add_to(k, tile, ir_max(ir_sub(w.pick, IR_LANES), IR_LANES));
	}
}

/* How many of the `spare` literals before a match could join it. */
static ir_val reach_back(const struct matcher *m, struct match match,
			 ir_val spare)
{
	struct ir *k = m->k;
	ir_val source = ir_sub(match.at, match.offset);
	ir_val most = ir_let(k, "most",
			     ir_min(ir_min(spare, ir_sub(source, m->text)),
				    ZSTD_GROWTH_BYTES));
	ir_val mine, theirs;

	warp_load_unaligned(k, &mine, 1, m->scratch, ir_sub(match.at, most));
	warp_load_unaligned(k, &theirs, 1, m->scratch, ir_sub(source, most));

	ir_val differs = ir_shl(ir_xor(mine, theirs), ir_mad(most, -8, 32));

	return ir_let(k, "back", ir_min(most, ir_shr(ir_clz(differs), 3)));
}

/*
 * Codes 32 offsets at once. The decoder's first recent offset is always that of
 * the sequence before. A sequence that does not repeat it pushes it down to
 * second place, and one that repeats neither pushes the second down to third.
 * So each entry comes from the nearest lower lane that pushed it down, or else
 * from `history`, which this brings up to date.
 */
static ir_val code_offsets(const struct matcher *m, const ir_val *history,
			   ir_val offset, ir_val has_literals)
{
	struct ir *k = m->k;
	ir_val value = ir_add(offset, REPEATS);
	ir_val pushed = offset, pushes = ir_truth(k, true);

	for (uint32_t i = 0; i < REPEATS; i++) {
		ir_val pushers = ir_and(ir_ballot(k, pushes), m->lanes_below);
		ir_val nearest =
			ir_shuffle(k, pushed, ir_invert(ir_clz(pushers)));
		ir_val entry = ir_let(
			k, "entry",
			ir_select(ir_ne(pushers, 0), nearest, history[i]));
		ir_val repeats = ir_both(i ? pushes : has_literals,
					 ir_eq(offset, entry));

		ir_set(k, history[i],
		       ir_shuffle(k, ir_select(pushes, pushed, entry),
				  IR_LANES - 1));
		/* After no literals, the codes start at the second entry. */
		value = ir_let(k, "value",
			       ir_select(repeats,
					 ir_select(has_literals, i + 1, i),
					 value));
		if (i + 1 < REPEATS)
			pushes = ir_let(k, "pushes",
					ir_both(pushes, ir_not(repeats)));
		pushed = entry;
	}
	return value;
}

/* What carries over from one row of 32 records to the next. */
struct progress {
	ir_val match_end;
	ir_val matched; /* the sum of this lane's lengths */
	ir_val history[REPEATS];
};

/*
 * Replaces records with sequences. Lanes past the last record take a copy of
 * it.
 */
static void finish_row(const struct matcher *m, const struct progress *p,
		       ir_val row)
{
	struct ir *k = m->k;
	ir_val mine = ir_mad(m->lane, 2, row);
	ir_val active = ir_lt(mine, m->next_record);
	ir_val place =
		ir_let(k, "place", ir_min(mine, ir_sub(m->next_record, 2)));
	ir_val both = ir_let(k, "both", ir_at(m->scratch, ir_add(place, 1)));
	struct match match = { .at = ir_let(k, "at", ir_at(m->scratch, place)),
			       .offset = ir_and(both, ZSTD_KEY_OFFSET),
			       .length = ir_shr(both, ZSTD_KEY_LENGTH_SHIFT) };
	ir_val end = ir_add(match.at, match.length);
	ir_val before = ir_shuffle_up(k, end, 1);
	ir_val spare =
		ir_let(k, "spare",
		       ir_sub(match.at, ir_select(ir_eq(m->lane, 0),
						  p->match_end, before)));
	ir_val back = reach_back(m, match, spare);
	ir_val literals = ir_sub(spare, back),
	       length = ir_add(match.length, back);
	ir_val value =
		code_offsets(m, p->history, match.offset,
			     ir_let(k, "has_literals", ir_ne(literals, 0)));

	ir_set(k, p->match_end, ir_shuffle(k, end, IR_LANES - 1));
	ir_barrier(k);
	IR_IF (k, active) {
		ir_set(k, ir_at(m->scratch, place),
		       ir_mad(literals, 1 << ZSTD_MATCH_BITS, length));
		ir_set(k, ir_at(m->scratch, ir_add(place, 1)), value);
		ir_add_to(k, p->matched, length);
	}
}

static void finish_segment(const struct matcher *m, ir_val summary)
{
	struct ir *k = m->k;
	struct progress p = { .match_end = ir_var(k, "match_end", m->start) };

	p.matched = ir_var(k, "matched", 0);
	for (int i = 0; i < REPEATS; i++)
		p.history[i] = ir_var(k, "history", 0);
	ir_barrier(k);
	IR_FOR (k, row, m->first_record, m->next_record, 2 * IR_LANES) {
		finish_row(m, &p, row);
	}

	ir_val count = ir_shr(ir_sub(m->next_record, m->first_record), 1);
	ir_val literals = ir_sub(ir_sub(m->end, m->start),
				 warp_reduce(k, IR_OP_ADD, p.matched));
	ir_val match_end =
		ir_select(ir_ne(count, 0), ir_sub(p.match_end, m->text), 0);

	IR_IF (k, ir_lt(m->lane, 2)) {
		ir_set(k, ir_at(m->scratch, ir_add(summary, m->lane)),
		       ir_select(ir_eq(m->lane, 0),
				 ir_mad(count, 1 << 16, literals), match_end));
	}
}

static void parse_segment(const struct run_job *job, const struct segment *s,
			  bool is_deep)
{
	struct ir *k = job->k;
	struct matcher m = { .k = k,
			     .scratch = job->scratch,
			     .lane = job->lane };

	m.is_deep = is_deep;
	m.probe_bytes = is_deep ? ZSTD_DEEP_PROBE_BYTES : ZSTD_PROBE_BYTES;
	m.lanes_below = warp_lanes_below(k);
	m.unmeasured = ir_let(k, "unmeasured", ir_add(m.lane, UNMEASURED));
	m.text = ir_let(k, "text", RUN_SCRATCH(job, text, 1));
	m.start = ir_let(k, "start", ir_add(m.text, s->start));
	m.end = ir_let(k, "end", ir_add(m.text, s->end));
	m.to_links = ir_let(k, "to_links",
			    ir_sub(MATCH_WORK(job, links, 2), m.text));
	if (is_deep)
		m.depth = ir_let(k, "depth", RUN_FIELD(job, plan.depth));
	m.last_offset = ir_var(k, "last_offset", 1);
	m.first_record = segment_sequences(job, s);
	m.next_record = ir_var(k, "next_record", m.first_record);
	search_tiles(&m);
	finish_segment(&m, ir_mad(job->part, 2, MATCH_WORK(job, summaries, 4)));
}

/* Each run is parsed by one of the two kernels, and skipped by the other. */
static void build_matcher(struct ir *k, bool is_deep)
{
	struct run_job job = run_job_begin(k, KERNEL_RUN_SEGMENTS);
	ir_val depth = RUN_FIELD(&job, plan.depth);

	IR_IF (k, ir_lt(job.index, job.count)) {
		IR_IF (k, is_deep ? ir_gt(depth, ZSTD_DEPTH_MIN)
				  : ir_le(depth, ZSTD_DEPTH_MIN)) {
			struct segment s = segment_find(&job);

			IR_IF (k, s.exists) {
				parse_segment(&job, &s, is_deep);
			}
		}
	}
}

void kernel_zstd_match(struct ir *k)
{
	build_matcher(k, false);
}

void kernel_zstd_match_deep(struct ir *k)
{
	build_matcher(k, true);
}
