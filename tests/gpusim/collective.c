/* Shuffles, votes, match and the warp barrier: lanes that act together. */
#include "tests/gpusim/machine.h"

/* The lane that `lane` reads, or -1 if that is past the clamp. */
ALWAYS_INLINE int shuffle_source(enum op op, int lane, uint32_t b, uint32_t c)
{
	int distance = b & 31, segment = c >> 8 & 31;
	int limit = (lane & segment) | (c & 31 & ~segment);
	int source;

	if (op == OP_SHFL_UP)
		return lane - distance >= limit ? lane - distance : -1;
	if (op == OP_SHFL_DOWN)
		source = lane + distance;
	else if (op == OP_SHFL_BFLY)
		source = lane ^ distance;
	else
		source = (lane & segment) | (distance & ~segment);
	return source <= limit ? source : -1;
}

static void shuffle_taint(struct warp *warp, const struct insn *insn,
			  uint32_t lanes, const uint32_t sources[LANES])
{
	uint64_t undefined[LANES];

	for (unsigned lane = 0; lane < LANES; lane++)
		undefined[lane] =
			reg_undefined(warp, insn->src[0], sources[lane]);
	reg_mark_defined(warp, insn->dst[0], lanes);
	for (unsigned lane = 0; lane < LANES; lane++)
		if (has_lane(lanes, lane))
			reg_taint(warp, insn->dst[0], lane, undefined[lane]);
}

ALWAYS_INLINE bool shuffle(struct run *run, const struct insn *insn,
			   uint32_t lanes)
{
	struct warp *warp = run->warp;
	const uint32_t *b = warp->regs[insn->src[1]].lo;
	const uint32_t *c = warp->regs[insn->src[2]].lo;
	uint32_t sources[LANES], in_range[LANES], values[LANES], read = 0;

	if (!require_defined(run, insn->src[1], lanes, "a shuffle's lane") ||
	    !require_defined(run, insn->src[2], lanes, "a shuffle's clamp"))
		return false;
	for (int lane = 0; lane < LANES; lane++) {
		int source = shuffle_source(insn->op, lane, b[lane], c[lane]);

		in_range[lane] = source >= 0;
		sources[lane] = source >= 0 ? source : lane;
	}
	for (unsigned lane = 0; lane < LANES; lane++) {
		values[lane] = warp->regs[insn->src[0]].lo[sources[lane]];
		read |= (uint32_t)has_lane(lanes, lane) << sources[lane];
	}
	if (read & ~lanes)
		return run_fail(
			run, ERROR_ILLEGAL_INSTRUCTION,
			"bad mask: a shuffle reads lane %u, which takes "
			"no part in it",
			first_lane(read & ~lanes));
	if (!require_written(run, insn->src[0], read))
		return false;

	if (warp->states[insn->src[0]].tainted & read)
		shuffle_taint(warp, insn, lanes, sources);
	else
		reg_mark_defined(warp, insn->dst[0], lanes);
	lanes_copy(warp->regs[insn->dst[0]].lo, values, lanes);
	if (insn->dst[1]) {
		reg_mark_defined(warp, insn->dst[1], lanes);
		lanes_copy(warp->regs[insn->dst[1]].lo, in_range, lanes);
	}
	return true;
}

ALWAYS_INLINE bool vote(struct run *run, const struct insn *insn,
			uint32_t lanes)
{
	struct warp *warp = run->warp;
	uint32_t yes = lanes_equal_to(warp->regs[insn->src[0]].lo, 1) & lanes;
	uint32_t undefined = warp->states[insn->src[0]].tainted & lanes;
	uint32_t result = yes, values[LANES];

	if (!require_written(run, insn->src[0], lanes))
		return false;
	if (insn->op != OP_BALLOT) {
		result = (insn->op != OP_VOTE_ANY && yes == lanes) ||
			 (insn->op == OP_VOTE_ANY && yes) ||
			 (insn->op == OP_VOTE_UNI && !yes);
		undefined = undefined != 0;
	}
	for (unsigned lane = 0; lane < LANES; lane++)
		values[lane] = result;
	lanes_copy(warp->regs[insn->dst[0]].lo, values, lanes);
	reg_mark_defined(warp, insn->dst[0], lanes);
	for (; undefined && lanes; lanes &= lanes - 1)
		reg_taint(warp, insn->dst[0], first_lane(lanes), undefined);
	return true;
}

ALWAYS_INLINE bool match_any(struct run *run, const struct insn *insn,
			     uint32_t lanes)
{
	struct warp *warp = run->warp;
	const uint32_t *keys = warp->regs[insn->src[0]].lo;
	uint32_t values[LANES];

	if (!require_defined(run, insn->src[0], lanes, "a match"))
		return false;
	for (unsigned lane = 0; lane < LANES; lane++)
		values[lane] = lanes_equal_to(keys, keys[lane]) & lanes;
	lanes_copy(warp->regs[insn->dst[0]].lo, values, lanes);
	reg_mark_defined(warp, insn->dst[0], lanes);
	return true;
}

/* Only a barrier orders memory. Shuffles and votes do not. */
static bool barrier(struct run *run, uint32_t lanes)
{
	if (lanes != run->warp->live)
		return run_fail(run, ERROR_ILLEGAL_INSTRUCTION,
				"bad mask: a barrier for part of a warp (%#x) "
				"is not modelled",
				lanes);
	return run_tick(run);
}

ALWAYS_INLINE bool execute(struct run *run, const struct insn *insn,
			   uint32_t lanes)
{
	if (insn->op <= OP_SHFL_BFLY)
		return shuffle(run, insn, lanes);
	if (insn->op <= OP_VOTE_UNI)
		return vote(run, insn, lanes);
	if (insn->op == OP_MATCH_ANY)
		return match_any(run, insn, lanes);
	return barrier(run, lanes);
}

VECTORISED bool collective_execute(struct run *run, const struct insn *insn,
				   uint32_t lanes, uint32_t *missing_out)
{
	const uint32_t *masks = run->warp->regs[insn->base].lo;
	uint32_t teams[LANES];
	unsigned team_count = 0;

	*missing_out = 0;
	if (!require_defined(run, insn->base, lanes, "a member mask"))
		return false;
	for (uint32_t left = lanes; left;) {
		uint32_t mask = masks[first_lane(left)];
		uint32_t team = lanes_equal_to(masks, mask) & lanes;

		if (team & ~mask)
			return run_fail(run, ERROR_ILLEGAL_INSTRUCTION,
					"bad mask: %#x leaves out its own "
					"lane %u",
					mask, first_lane(team & ~mask));
		if (mask & lanes & ~team)
			return run_fail(run, ERROR_ILLEGAL_INSTRUCTION,
					"bad mask: %#x names lane %u, which "
					"has another",
					mask, first_lane(mask & lanes & ~team));
		*missing_out |= mask & run->warp->live & ~lanes;
		teams[team_count++] = team;
		left &= ~team;
	}
	for (unsigned i = 0; i < team_count && !*missing_out; i++)
		if (!execute(run, insn, teams[i]))
			return false;
	return true;
}
