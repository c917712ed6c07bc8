/*
 * The LZ4 encoder. It gives the same bytes as the serial lz4_ref_encode().
 *
 * The warp moves through the page in tiles of 32 positions, one for each lane.
 * All lanes find and measure a candidate at once. The warp then hops from match
 * to match across the tile, and queues those that it lands on. A full queue is
 * written out with one sequence for each lane.
 */
#include "cpu_ref/lz4_ref.h"
#include "ptxgen/kernels/lz4.h"
#include "ptxgen/kernels/page.h"
#include "ptxgen/kernels/warp.h"

enum {
	PADDING_BYTES = 2 * IR_LANES, /* lanes compare past the page's end */
	TABLE_BYTES = 2 << LZ4_REF_HASH_BITS,
	/* There is a mask of lanes for each value of either half of a hash. */
	LOW_BITS = 5,
	LOW_MASKS = 1 << LOW_BITS,
	MASK_BYTES = 4 * (LOW_MASKS + (1 << (LZ4_REF_HASH_BITS - LOW_BITS))),
	QUEUE_BYTES = 2 * 4 * IR_LANES,
	PROBE_WORDS = LZ4_REF_PROBE / 4,
	/* A lane copies literals a word at a time. */
	PIECE_SHIFT = 2,
	PIECE_BYTES = 1 << PIECE_SHIFT,
	/*
	 * A hop with this flag says that the match fills the probe, so the
	 * whole warp must find its real end.
	 */
	UNMEASURED = 1 << 16,
};

_Static_assert((int)LZ4_REF_TILE == IR_LANES, "a position for each lane");
_Static_assert(LZ4_REF_BACK == 4, "one word is compared backwards");

struct encoder {
	struct ir *k;
	const struct page_job *job;
	ir_val lane, lane_bit, lanes_below;
	ir_val page, table, masks, queue; /* shared memory */
	ir_val plain_bytes;
	ir_val match_limit; /* matches end at or before this */
	ir_val start_limit; /* and start before this */
	ir_val probe_limit; /* tiles from here on may probe past those limits */
	ir_val queued;
	ir_val anchor; /* the end of the last sequence that was written */
	ir_val size;   /* bytes past plain_bytes are counted, not written */
};

/* A match for each lane. Length 0 stands for the page's last sequence. */
struct match {
	ir_val at, source, length;
};

/*
 * Returns the mask of the lanes that have the same hash as this one, which are
 * those that agree on both its halves. Two atomics cost less than a ballot for
 * each bit, and WGSL has them too.
 */
static ir_val lanes_with_hash(const struct encoder *e, ir_val hash)
{
	struct ir *k = e->k;
	ir_val low = ir_and(hash, LOW_MASKS - 1);
	ir_val high = ir_add(ir_shr(hash, LOW_BITS), LOW_MASKS);

	ir_barrier(k); /* the last tile's clearing and insertions are done */
	ir_atomic_or(k, e->masks, low, e->lane_bit);
	ir_atomic_or(k, e->masks, high, e->lane_bit);
	ir_barrier(k);
	return ir_let(k, "same",
		      ir_and(ir_at(e->masks, low), ir_at(e->masks, high)));
}

/*
 * Returns the latest earlier position with the hash of `word`, and inserts the
 * tile. Every entry of the table starts as position 0.
 */
static ir_val find_candidate(const struct encoder *e, ir_val tile, ir_val word)
{
	struct ir *k = e->k;
	ir_val hash = ir_shr(ir_mul(word, LZ4_REF_HASH_FACTOR),
			     32 - LZ4_REF_HASH_BITS);
	ir_val same = lanes_with_hash(e, hash);
	ir_val earlier = ir_and(same, e->lanes_below);
	ir_val nearest = ir_sub(ir_add(tile, IR_LANES - 1), ir_clz(earlier));
	ir_val source = ir_let(k, "source",
			       ir_select(ir_ne(earlier, 0), nearest,
					 ir_half_at(e->table, hash)));

	ir_barrier(k);
	IR_IF (k, ir_eq(ir_shr(same, e->lane), 1)) {
		ir_set(k, ir_half_at(e->table, hash), ir_add(tile, e->lane));
	}
	warp_fill(k, e->masks, MASK_BYTES, 0);
	return source;
}

/*
 * Counts the leading bytes, up to LZ4_REF_PROBE, in which `mine` and the page
 * at `source` agree.
 */
static ir_val common_prefix(const struct encoder *e, const ir_val *mine,
			    ir_val source)
{
	ir_val theirs[PROBE_WORDS];

	warp_load_unaligned(e->k, theirs, PROBE_WORDS, e->page, source);

	ir_val first = ir_xor(mine[PROBE_WORDS - 1], theirs[PROBE_WORDS - 1]);
	ir_val before = IR_V(LZ4_REF_PROBE - 4);

	for (int i = PROBE_WORDS - 2; i >= 0; i--) {
		ir_val differs = ir_xor(mine[i], theirs[i]);

		first = ir_select(ir_ne(differs, 0), differs, first);
		before = ir_select(ir_ne(differs, 0), 4 * i, before);
	}
	return ir_add(ir_shr(ir_ctz(first), 3), before);
}

static struct match probe_tile(const struct encoder *e, ir_val tile)
{
	struct ir *k = e->k;
	struct match m = { .at = ir_let(k, "at", ir_add(tile, e->lane)) };
	ir_val words[PROBE_WORDS];

	warp_load_unaligned(k, words, PROBE_WORDS, e->page, m.at);
	m.source = find_candidate(e, tile, words[0]);
	m.length = ir_var(k, "length", common_prefix(e, words, m.source));

	IR_IF (k, ir_ge(tile, e->probe_limit)) {
		ir_val fits = ir_min(m.length, ir_sub(e->match_limit, m.at));

		ir_set(k, m.length,
		       ir_select(ir_lt(m.at, e->start_limit), fits, 0));
	}
	return m;
}

/*
 * Returns the end of a match that fills the probe. Each lane compares one byte
 * at a time.
 */
static ir_val find_end(const struct encoder *e, ir_val at, ir_val source)
{
	struct ir *k = e->k;
	ir_val end = ir_var(k, "end", ir_add(at, LZ4_REF_PROBE));
	ir_val offset = ir_let(k, "offset", ir_sub(at, source));
	ir_val equal = ir_var(k, "equal", 0);

	IR_DO_WHILE (k, ir_eq(equal, IR_LANES)) {
		ir_val mine = ir_add(end, e->lane);
		ir_val differs =
			ir_ne(ir_byte_at(e->page, mine),
			      ir_byte_at(e->page, ir_sub(mine, offset)));
		ir_val stops = ir_either(differs, ir_ge(mine, e->match_limit));

		ir_set(k, equal, ir_ctz(ir_ballot(k, stops)));
		ir_add_to(k, end, equal);
	}
	return end;
}

/*
 * Returns the first lane in the mask at or after `from`, or `from` + 32 if
 * there is none.
 */
static ir_val first_from(ir_val lanes, ir_val from)
{
	return ir_add(from, ir_ctz(ir_shr(lanes, from)));
}

/* The greedy parse of one tile, as a walk from lane to lane. */
struct walk {
	ir_val eligible; /* the mask of lanes whose match may be taken */
	ir_val hop;	 /* where the walk goes after this lane's match */
	/*
	 * The lane that the walk has reached, with UNMEASURED added if its
	 * match needs measuring. When the walk has left the tile, this is 32
	 * more than the last match's end, counted from the tile's start.
	 */
	ir_val pick;
	/* Whether the walk has chosen this lane's match. */
	ir_val taken;
};

static void follow_hops(const struct encoder *e, const struct walk *w)
{
	struct ir *k = e->k;

	IR_WHILE (k, ir_lt(w->pick, IR_LANES)) {
		ir_set(k, w->taken,
		       ir_either(w->taken, ir_eq(w->pick, e->lane)));
		ir_set(k, w->pick, ir_shuffle(k, w->hop, w->pick));
	}
}

static void hop_over_long_match(const struct encoder *e, const struct walk *w,
				ir_val tile, struct match m)
{
	struct ir *k = e->k;
	ir_val at = ir_shuffle(k, m.at, w->pick);
	ir_val end = find_end(e, at, ir_shuffle(k, m.source, w->pick));

	ir_set(k, m.length,
	       ir_select(ir_eq(m.at, at), ir_sub(end, at), m.length));
	ir_set(k, w->pick, first_from(w->eligible, ir_sub(end, tile)));
}

static struct walk choose_matches(const struct encoder *e, ir_val tile,
				  struct match m)
{
	struct ir *k = e->k;
	ir_val to_beat =
		ir_max(ir_shuffle_down(k, m.length, 1), LZ4_REF_MIN_MATCH);
	struct walk w = { .eligible = ir_ballot(k, ir_ge(m.length, to_beat)) };
	ir_val after = first_from(w.eligible, ir_add(e->lane, m.length));

	w.hop = ir_let(k, "hop",
		       ir_select(ir_eq(m.length, LZ4_REF_PROBE),
				 ir_add(e->lane, UNMEASURED), after));
	w.pick = ir_var(k, "pick", ir_ctz(w.eligible));
	w.taken = ir_var(k, "taken", ir_truth(k, false));
	follow_hops(e, &w);
	IR_WHILE (k, ir_ge(w.pick, UNMEASURED)) {
		hop_over_long_match(e, &w, tile, m);
		follow_hops(e, &w);
	}
	return w;
}

static void queue_put(const struct encoder *e, ir_val place, struct match m)
{
	ir_set(e->k, ir_at(e->queue, place), ir_mad(m.source, 1 << 16, m.at));
	ir_set(e->k, ir_at(e->queue, ir_add(place, IR_LANES)), m.length);
}

/* Lanes past the queue's end get a copy of its last entry. */
static struct match queue_take(const struct encoder *e)
{
	struct ir *k = e->k;
	ir_val place = ir_min(e->lane, ir_sub(e->queued, 1));
	struct match m;

	ir_barrier(k);

	ir_val both = ir_let(k, "both", ir_at(e->queue, place));

	m.at = ir_and(both, 0xffff);
	m.source = ir_shr(both, 16);
	m.length =
		ir_let(k, "length", ir_at(e->queue, ir_add(place, IR_LANES)));
	ir_barrier(k);
	return m;
}

/*
 * Returns by how many bytes a match can grow backwards, into the `spare`
 * literals before it.
 */
static ir_val reach_back(const struct encoder *e, struct match m, ir_val spare)
{
	struct ir *k = e->k;
	ir_val most = ir_let(k, "most",
			     ir_min(ir_min(spare, m.source), LZ4_REF_BACK));
	ir_val mine, theirs;

	warp_load_unaligned(k, &mine, 1, e->page, ir_sub(m.at, most));
	warp_load_unaligned(k, &theirs, 1, e->page, ir_sub(m.source, most));

	ir_val differs = ir_shl(ir_xor(mine, theirs), ir_mad(most, -8, 32));

	return ir_let(k, "back", ir_min(most, ir_shr(ir_clz(differs), 3)));
}

/* A sequence for each lane. Idle lanes have no literals and no bytes. */
struct sequence {
	ir_val active, has_match;
	ir_val first_literal, literals;
	ir_val offset, match_code;
	ir_val bytes;
};

/* Returns how many bytes a length needs besides its nibble in the token. */
static ir_val length_bytes(ir_val length)
{
	ir_val rounded = ir_add(length, LZ4_BYTE_MAX - LZ4_NIBBLE_MAX);

	/*
	 * This divides by 255, and is exact below 2^16. It is written as a
	 * multiply because ptxas would emit a real division.
	 */
	return ir_shr(ir_mul(rounded, (1 << 23) / LZ4_BYTE_MAX + 1), 23);
}

static struct sequence take_sequences(const struct encoder *e)
{
	struct ir *k = e->k;
	struct match m = queue_take(e);
	ir_val end = ir_add(m.at, m.length);
	ir_val previous_end = ir_shuffle_up(k, end, 1);
	struct sequence s = { .has_match = ir_ne(m.length, 0),
			      .offset = ir_sub(m.at, m.source) };

	s.active = ir_let(k, "active", ir_lt(e->lane, e->queued));
	s.first_literal =
		ir_let(k, "first_literal",
		       ir_select(ir_eq(e->lane, 0), e->anchor, previous_end));
	ir_set(k, e->anchor, ir_shuffle(k, end, IR_LANES - 1));
	ir_set(k, e->queued, 0);

	ir_val spare = ir_select(s.active, ir_sub(m.at, s.first_literal), 0);
	ir_val back = reach_back(e, m, spare);

	s.literals = ir_sub(spare, back);
	s.match_code =
		ir_select(s.has_match,
			  ir_sub(ir_add(m.length, back), LZ4_REF_MIN_MATCH), 0);

	ir_val head = ir_add(ir_add(length_bytes(s.literals), s.literals), 1);
	ir_val tail = ir_add(length_bytes(s.match_code), LZ4_OFFSET_BYTES);

	s.bytes = ir_select(s.active,
			    ir_add(head, ir_select(s.has_match, tail, 0)), 0);
	return s;
}

static void write_length(const struct encoder *e, ir_val place, ir_val length)
{
	struct ir *k = e->k;

	IR_IF (k, ir_ge(length, LZ4_NIBBLE_MAX)) {
		ir_val rest = ir_var(k, "rest", ir_sub(length, LZ4_NIBBLE_MAX));
		ir_val to = ir_var(k, "to", place);

		IR_WHILE (k, ir_ge(rest, LZ4_BYTE_MAX)) {
			ir_set(k, ir_byte_at(e->job->slots, to), LZ4_BYTE_MAX);
			ir_add_to(k, to, 1);
			ir_set(k, rest, ir_sub(rest, LZ4_BYTE_MAX));
		}
		ir_set(k, ir_byte_at(e->job->slots, to), rest);
	}
}

/* Writes all of a lane's sequence but its literals. */
static void write_token_and_match(const struct encoder *e,
				  const struct sequence *s, ir_val token_at,
				  ir_val literals_at)
{
	struct ir *k = e->k;
	ir_val slots = e->job->slots;

	ir_set(k, ir_byte_at(slots, token_at),
	       ir_mad(ir_min(s->literals, LZ4_NIBBLE_MAX), 16,
		      ir_min(s->match_code, LZ4_NIBBLE_MAX)));
	write_length(e, ir_add(token_at, 1), s->literals);
	IR_IF (k, s->has_match) {
		ir_val at = ir_add(literals_at, s->literals);

		ir_set(k, ir_byte_at(slots, at), s->offset);
		ir_set(k, ir_byte_at(slots, ir_add(at, 1)),
		       ir_shr(s->offset, 8));
		write_length(e, ir_add(at, LZ4_OFFSET_BYTES), s->match_code);
	}
}

/*
 * Finds, by binary search, the first lane whose `ends` exceeds `value`. No
 * lane's `ends` is less than that of the lane before it.
 */
static ir_val find_owner(struct ir *k, ir_val ends, ir_val value)
{
	ir_val guess = ir_let(k, "guess", IR_LANES / 2 - 1);

	for (int step = IR_LANES / 2; step; step /= 2) {
		ir_val later = ir_le(ir_shuffle(k, ends, guess), value);
		ir_val move = ir_select(later, (step + 1) / 2, -(step / 2));

		guess = ir_let(k, "guess", ir_add(guess, move));
	}
	return guess;
}

static ir_val literal_pieces(const struct sequence *s)
{
	return ir_shr(ir_add(s->literals, PIECE_BYTES - 1), PIECE_SHIFT);
}

/*
 * Cuts the literals of all sequences into pieces and deals those out, so that
 * lanes stay busy whatever the lengths. `ends` is the prefix sum of the pieces.
 */
static void write_literals(const struct encoder *e, const struct sequence *s,
			   ir_val ends, ir_val literals_at)
{
	struct ir *k = e->k;
	ir_val total = ir_shuffle(k, ends, IR_LANES - 1);
	ir_val first = ir_let(k, "first", ir_sub(ends, literal_pieces(s)));

	IR_FOR (k, row, 0, total, IR_LANES) {
		ir_val piece = ir_add(row, e->lane);
		ir_val owner = find_owner(k, ends, piece);
		ir_val rank = ir_sub(piece, ir_shuffle(k, first, owner));
		ir_val all = ir_shuffle(k, s->literals, owner);
		ir_val done = ir_min(ir_shl(rank, PIECE_SHIFT), all);
		ir_val source = ir_let(
			k, "source",
			ir_add(ir_shuffle(k, s->first_literal, owner), done));
		ir_val target =
			ir_let(k, "target",
			       ir_add(ir_shuffle(k, literals_at, owner), done));
		ir_val word;

		warp_load_unaligned(k, &word, 1, e->page, source);
		for (unsigned i = 0; i < PIECE_BYTES; i++) {
			IR_IF (k, ir_gt(ir_sub(all, done), i)) {
				ir_set(k,
				       ir_byte_at(e->job->slots,
						  ir_add(target, i)),
				       ir_shr(word, 8 * i));
			}
		}
	}
}

static void flush_queue(const struct encoder *e)
{
	struct ir *k = e->k;
	struct sequence s = take_sequences(e);
	/*
	 * One prefix sum adds up both the pieces and the bytes, in the two
	 * halves of a word. Neither total reaches 2^16.
	 */
	ir_val sums = warp_prefix_sum(
		k, ir_mad(literal_pieces(&s), 1 << 16, s.bytes));
	ir_val end = ir_and(sums, 0xffff);
	ir_val token_at =
		ir_let(k, "token_at",
		       ir_add(ir_mad(e->job->index, PAGE_BYTES, e->size),
			      ir_sub(end, s.bytes)));

	ir_add_to(k, e->size, ir_shuffle(k, end, IR_LANES - 1));
	IR_IF (k, ir_lt(e->size, e->plain_bytes)) {
		ir_val literals_at = ir_let(
			k, "literals_at",
			ir_add(ir_add(token_at, 1), length_bytes(s.literals)));

		IR_IF (k, s.active) {
			write_token_and_match(e, &s, token_at, literals_at);
		}
		write_literals(e, &s, ir_let(k, "ends", ir_shr(sums, 16)),
			       literals_at);
	}
}

/*
 * Queues the chosen matches. It always leaves one place free for the page's
 * last sequence.
 */
static void queue_matches(const struct encoder *e, struct match m, ir_val taken)
{
	struct ir *k = e->k;
	ir_val takers = ir_ballot(k, taken);
	ir_val count = ir_popcount(takers);

	IR_IF (k, ir_ge(ir_add(e->queued, count), IR_LANES)) {
		flush_queue(e);
	}
	IR_IF (k, taken) {
		ir_val rank = ir_popcount(ir_and(takers, e->lanes_below));

		queue_put(e, ir_add(e->queued, rank), m);
	}
	ir_add_to(k, e->queued, count);
}

static void encode_tiles(const struct encoder *e)
{
	struct ir *k = e->k;
	ir_val tile = ir_var(k, "tile", 1);

	IR_WHILE (k, ir_lt(tile, e->start_limit)) {
		struct match m = probe_tile(e, tile);
		struct walk w = choose_matches(e, tile, m);

		queue_matches(e, m, w.taken);
		/*
		 * Positions that a match covers beyond its tile are neither
		 * searched nor inserted.
		 */
		ir_add_to(k, tile, ir_max(ir_sub(w.pick, IR_LANES), IR_LANES));
	}
	IR_IF (k, ir_eq(e->lane, 0)) {
		queue_put(e, e->queued, (struct match){ .at = e->plain_bytes });
	}
	ir_add_to(k, e->queued, 1);
	flush_queue(e);
}

/* Returns `bytes` - `last`, or 0 if that would be negative. */
static ir_val subtract_to_zero(ir_val bytes, uint32_t last)
{
	return ir_sub(ir_max(bytes, last), last);
}

static struct encoder start_encoder(const struct page_job *job, ir_val page)
{
	struct ir *k = job->k;
	struct encoder e = {
		.k = k, .job = job, .lane = job->lane, .page = page
	};
	ir_val bytes = ir_let(k, "plain_bytes", PAGE_FIELD(job, plain_bytes));

	e.table = ir_shared(k, "table", TABLE_BYTES);
	e.masks = ir_shared(k, "masks", MASK_BYTES);
	e.queue = ir_shared(k, "queue", QUEUE_BYTES);
	warp_fill(k, e.table, TABLE_BYTES, 0);
	warp_fill(k, e.masks, MASK_BYTES, 0);
	warp_fill(k, e.queue, QUEUE_BYTES, 0);
	ir_set(k, ir_half_at(page, ir_add(e.lane, PAGE_BYTES / 2)), 0);
	ir_barrier(k);

	e.lanes_below = warp_lanes_below(k);
	e.lane_bit = ir_let(k, "lane_bit", ir_shl(1, e.lane));
	e.plain_bytes = bytes;
	e.match_limit = ir_let(k, "match_limit",
			       subtract_to_zero(bytes, LZ4_REF_LAST_LITERALS));
	e.start_limit = ir_let(k, "start_limit",
			       subtract_to_zero(bytes, LZ4_REF_LAST_MATCH - 1));
	e.probe_limit = ir_let(
		k, "probe_limit",
		subtract_to_zero(e.match_limit, IR_LANES + LZ4_REF_PROBE));
	e.queued = ir_var(k, "queued", 0);
	e.anchor = ir_var(k, "anchor", 0);
	e.size = ir_var(k, "size", 0);
	return e;
}

static void compress_page(const struct page_job *job)
{
	struct ir *k = job->k;
	ir_val page = ir_shared(k, "page", PAGE_BYTES + PADDING_BYTES);
	ir_val is_zero = page_load_plain(job, page);
	ir_val crc = warp_crc32c(k, IR_V(0), page, IR_V(0), IR_V(PAGE_WORDS));

	IR_IF (k, ir_eq(job->lane, 0)) {
		ir_set(k, PAGE_FIELD(job, crc), crc);
	}
	IR_IF (k, is_zero) {
		page_set_encoding(job, IR_V(CODEC_ZERO), IR_V(0), IR_V(0));
	}
	IR_ELSE (k) {
		struct encoder e = start_encoder(job, page);

		encode_tiles(&e);
		page_set_encoding(job,
				  ir_select(ir_lt(e.size, e.plain_bytes),
					    CODEC_LZ4, CODEC_RAW),
				  IR_V(0), ir_min(e.size, e.plain_bytes));
	}
}

void kernel_lz4_compress_warp(struct ir *k)
{
	struct page_job job = page_job_begin(k);

	IR_IF (k, ir_lt(job.index, job.count)) {
		compress_page(&job);
	}
}
