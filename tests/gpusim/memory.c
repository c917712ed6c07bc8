/*
 * Loads, stores and atomics, each checked for bounds, alignment, races and
 * uninitialised data. Lanes run in lock step here, which hides every race from
 * the results, so races are found from the stamps that accesses leave.
 */
#include <inttypes.h>
#include <string.h>

#include "tests/gpusim/machine.h"

enum { BANK_ROW_BYTES = 128 };

/* One instruction's access. Its lanes all address the same region. */
struct access {
	struct region *region;
	uint32_t size;
	uint32_t lanes;
	size_t offsets[LANES];
};

/* The part of a region that this warp may touch. */
struct window {
	uint64_t address; /* of the region's first byte */
	size_t start, end;
	uint32_t align;
};

static struct region *find_variable(struct run *run, const struct insn *insn,
				    uint64_t address, struct window *window)
{
	const struct function *function = run->launch->function;
	uint64_t half = 1U << (VARIABLE_SHIFT - 1);
	uint64_t index = ((address + half) >> VARIABLE_SHIFT) - 1;

	if (index >= MAX_VARIABLES || !function->uses[index])
		return NULL;
	const struct variable *variable = &function->module->variables[index];
	if (variable->space != insn->space ||
	    (variable->data && insn->op != OP_LD))
		return NULL;

	*window = (struct window){ variable_address(index), 0, variable->size,
				   variable->align };
	/* Warps that never meet cannot share, so each has an equal slice. */
	if (insn->space == SPACE_SHARED && !function->has_block_barrier) {
		size_t slice = variable->size / run->warp_count;

		window->start = slice * run->warp->index;
		window->end = window->start + slice;
	}
	return &run->variables[index];
}

static struct region *find_region(struct run *run, const struct insn *insn,
				  uint64_t address, struct window *window)
{
	uint64_t half = 1ULL << (ALLOCATION_SHIFT - 1);
	uint64_t index = ((address + half) >> ALLOCATION_SHIFT) - 1;

	if (insn->space != SPACE_GLOBAL || address < half)
		return find_variable(run, insn, address, window);
	if (index >= MAX_ALLOCATIONS || !run->allocations[index].data)
		return NULL;

	struct region *region = &run->allocations[index];
	*window = (struct window){ (index + 1) << ALLOCATION_SHIFT, 0,
				   region->size, 256 };
	if (!region->writes)
		stamps_create(region);
	return region;
}

static bool fail_placement(struct run *run, const struct access *access,
			   const struct window *window, unsigned lane)
{
	size_t offset = access->offsets[lane];

	if (offset % access->size || window->align < access->size)
		return run_fail(run, ERROR_MISALIGNED_ADDRESS,
				"misaligned: lane %u accesses %u bytes at "
				"%s%+zd, which starts %u-byte aligned",
				lane, access->size, access->region->name,
				(ssize_t)offset, window->align);
	return run_fail(run, ERROR_ILLEGAL_ADDRESS,
			"out of bounds: lane %u accesses %u bytes at %s%+zd, "
			"outside %zu..%zu",
			lane, access->size, access->region->name,
			(ssize_t)offset, window->start, window->end);
}

/* Resolves those of `lanes` that address the same region as the first. */
ALWAYS_INLINE bool locate(struct run *run, const struct insn *insn,
			  uint32_t lanes, struct access *access)
{
	const struct reg *base = &run->warp->regs[insn->base];
	uint64_t wrap = low_bits(insn->space == SPACE_GLOBAL ? 64 : 32);
	unsigned first = first_lane(lanes);
	uint64_t address = (reg_value(base, first) + insn->offset) & wrap;
	struct window window;
	uint32_t bad = 0;

	access->region = find_region(run, insn, address, &window);
	if (!access->region) {
		run_fail(run, ERROR_ILLEGAL_ADDRESS,
			 "out of bounds: lane %u accesses %#" PRIx64
			 ", where there is no such memory",
			 first, address);
		return false;
	}
	for (unsigned lane = 0; lane < LANES; lane++) {
		size_t offset =
			((reg_value(base, lane) + insn->offset) & wrap) -
			window.address;
		bool wrong = (offset & (access->size - 1)) |
			     (offset < window.start) | (offset >= window.end) |
			     (offset + access->size > window.end);

		access->offsets[lane] = offset;
		bad |= lane_bit[lane] & -(uint32_t)wrong;
	}
	access->lanes = lanes & ~bad;
	if (has_lane(bad, first) || window.align < access->size)
		return fail_placement(run, access, &window, first);
	return true;
}

/* Whether a barrier, or program order, puts `earlier` before this access. */
ALWAYS_INLINE bool ordered(const struct clock *clock, uint32_t earlier,
			   unsigned lane)
{
	if (earlier >= clock->now)
		return lane < LANES && earlier % STAMP_ATOMIC == lane;
	return !earlier || earlier >= clock->turn_start ||
	       (earlier >= clock->block_start &&
		earlier < clock->block_barrier);
}

/* One stamp that conflicts with whatever either access would. */
ALWAYS_INLINE uint32_t merge(const struct clock *clock, uint32_t earlier,
			     unsigned lane)
{
	if (ordered(clock, earlier, lane))
		return clock->now | lane;
	return earlier >= clock->now ? clock->now | STAMP_SEVERAL : earlier;
}

static bool fail_race(struct run *run, const struct region *region,
		      size_t offset, unsigned lane, uint32_t earlier,
		      const char *how)
{
	const struct clock *clock = &run->clock;
	const char *who = earlier >= clock->now		  ? "lane"
			  : earlier >= clock->block_start ? "warp"
							  : "block";

	return run_fail(run, ERROR_LAUNCH_FAILED,
			"race: lane %u %s %s+%zu, which another %s %s with no "
			"barrier between",
			lane % LANES,
			run->insn->op == OP_LD ? "reads" : "writes",
			region->name, offset, who, how);
}

/* Checks and stamps `count` bytes that all have the same history. */
ALWAYS_INLINE bool stamp_alike(struct run *run, enum op op,
			       struct region *region, size_t offset,
			       unsigned count, unsigned lane)
{
	const struct clock *clock = &run->clock;
	uint32_t written = region->writes[offset], read = region->reads[offset];
	uint32_t *stamps = op == OP_LD ? region->reads : region->writes;
	uint32_t stamp = clock->now | lane;

	if (!ordered(clock, written, lane) &&
	    !(op == OP_ATOM && (written & STAMP_ATOMIC)))
		return fail_race(run, region, offset, lane, written, "wrote");
	if (op == OP_LD)
		stamp = merge(clock, read, lane);
	else if (!ordered(clock, read, lane))
		return fail_race(run, region, offset, lane, read, "read");
	if (op == OP_ATOM) {
		/* This lane's plain store still conflicts with atomics. */
		bool plain = written >= clock->now && !(written & STAMP_ATOMIC);

		stamp = merge(clock, written, lane) |
			(plain ? 0 : STAMP_ATOMIC);
	}
	for (unsigned i = 0; i < count; i++)
		stamps[offset + i] = stamp;
	return true;
}

ALWAYS_INLINE bool four_alike(const uint32_t *stamps)
{
	uint64_t pairs[2];

	memcpy(pairs, stamps, sizeof(pairs));
	return pairs[0] == pairs[1] && stamps[0] == stamps[1];
}

ALWAYS_INLINE bool stamp(struct run *run, enum op op, struct region *region,
			 size_t offset, unsigned size, unsigned lane)
{
	if (!region->writes) /* a constant table */
		return true;
	for (size_t at = offset, end = offset + size; at < end;) {
		if (end - at >= 4 && four_alike(region->writes + at) &&
		    four_alike(region->reads + at)) {
			if (!stamp_alike(run, op, region, at, 4, lane))
				return false;
			at += 4;
		} else if (!stamp_alike(run, op, region, at++, 1, lane)) {
			return false;
		}
	}
	return true;
}

ALWAYS_INLINE uint64_t read_bytes(const uint8_t *from, unsigned size)
{
	uint64_t value = 0;

	memcpy(&value, from, size);
	return value;
}

ALWAYS_INLINE uint64_t widen(const struct insn *insn, uint64_t value,
			     unsigned size)
{
	if (!insn->is_signed)
		return value;
	value = (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size);
	return value & low_bits(insn->dst_bits);
}

/* As compute-sanitizer's initcheck does, refuse it even if it goes unused. */
static bool fail_unwritten(struct run *run, const struct region *region,
			   size_t offset, unsigned lane)
{
	return run_fail(run, ERROR_LAUNCH_FAILED,
			"lane %u reads uninitialised memory at %s+%zu", lane,
			region->name, offset);
}

ALWAYS_INLINE bool load_element(struct run *run, const struct insn *insn,
				const struct access *access, unsigned element,
				unsigned size)
{
	const struct region *region = access->region;
	struct warp *warp = run->warp;
	uint32_t dst = insn->dst[element];
	struct reg *reg = &warp->regs[dst];

	reg_mark_defined(warp, dst, access->lanes);
	for (uint32_t left = access->lanes; left; left &= left - 1) {
		unsigned lane = first_lane(left);
		size_t at = access->offsets[lane] + (size_t)element * size;
		uint64_t value =
			widen(insn, read_bytes(region->data + at, size), size);

		reg->lo[lane] = value;
		reg->hi[lane] = value >> 32;
		if (!region->valid)
			continue;
		uint64_t undefined = read_bytes(region->valid + at, size) ^
				     low_bits(8 * size);
		if (undefined && insn->space == SPACE_GLOBAL)
			return fail_unwritten(run, region, at, lane);
		reg_taint(warp, dst, lane, widen(insn, undefined, size));
	}
	return true;
}

ALWAYS_INLINE bool store_element(struct run *run, const struct insn *insn,
				 const struct access *access, unsigned element,
				 unsigned size)
{
	struct region *region = access->region;
	const struct warp *warp = run->warp;
	uint32_t src = insn->src[element];

	if (!require_written(run, src, access->lanes))
		return false;
	for (uint32_t left = access->lanes; left; left &= left - 1) {
		unsigned lane = first_lane(left);
		size_t at = access->offsets[lane] + (size_t)element * size;
		uint64_t value = reg_value(&warp->regs[src], lane);
		uint64_t valid = ~reg_undefined(warp, src, lane);

		if (insn->space == SPACE_GLOBAL && ~valid & low_bits(8 * size))
			return require_defined(run, src, 1U << lane,
					       "global memory");
		memcpy(region->data + at, &value, size);
		if (region->valid)
			memcpy(region->valid + at, &valid, size);
	}
	return true;
}

ALWAYS_INLINE bool is_broadcast(const struct access *access)
{
	size_t offset = access->offsets[first_lane(access->lanes)];
	uint32_t same = 0;

	for (unsigned lane = 0; lane < LANES; lane++)
		same |= lane_bit[lane] &
			-(uint32_t)(access->offsets[lane] == offset);
	return !(access->lanes & ~same) && access->lanes & (access->lanes - 1);
}

ALWAYS_INLINE bool stamp_lanes(struct run *run, enum op op,
			       const struct access *access)
{
	for (uint32_t left = access->lanes; left; left &= left - 1) {
		unsigned lane = first_lane(left);

		if (!stamp(run, op, access->region, access->offsets[lane],
			   access->size, lane))
			return false;
	}
	return true;
}

ALWAYS_INLINE bool move_sized(struct run *run, const struct insn *insn,
			      const struct access *access, unsigned size)
{
	for (unsigned i = 0; i < insn->vector; i++)
		if (!(insn->op == OP_LD
			      ? load_element(run, insn, access, i, size)
			      : store_element(run, insn, access, i, size)))
			return false;
	return true;
}

/* A constant size turns each memcpy() into one move. */
ALWAYS_INLINE bool move(struct run *run, const struct insn *insn,
			const struct access *access)
{
	switch (insn->bits) {
	case 8:
		return move_sized(run, insn, access, 1);
	case 16:
		return move_sized(run, insn, access, 2);
	case 32:
		return move_sized(run, insn, access, 4);
	default:
		return move_sized(run, insn, access, 8);
	}
}

static bool update(struct run *run, const struct insn *insn,
		   const struct access *access)
{
	struct region *region = access->region;
	struct warp *warp = run->warp;

	if (!require_defined(run, insn->src[0], access->lanes, "an atomic") ||
	    !stamp_lanes(run, OP_ATOM, access))
		return false;
	for (uint32_t left = access->lanes; left; left &= left - 1) {
		unsigned lane = first_lane(left);
		size_t at = access->offsets[lane];
		uint32_t old = read_bytes(region->data + at, 4);
		uint32_t value = alu_combine(insn, old,
					     warp->regs[insn->src[0]].lo[lane]);

		if (region->valid &&
		    read_bytes(region->valid + at, 4) != UINT32_MAX)
			return fail_unwritten(run, region, at, lane);
		memcpy(region->data + at, &value, 4);
		if (insn->dst[0])
			warp->regs[insn->dst[0]].lo[lane] = old;
	}
	reg_mark_defined(warp, insn->dst[0], access->lanes);
	return true;
}

/* The passes beyond the first that `lanes` need: a bank serves one word. */
static unsigned extra_passes(const struct access *access, uint32_t lanes,
			     unsigned unit_shift)
{
	unsigned banks = BANK_ROW_BYTES >> unit_shift, most = 1;
	uint32_t units[LANES][LANES];
	uint8_t counts[LANES] = { 0 };

	for (; lanes; lanes &= lanes - 1) {
		uint32_t unit =
			access->offsets[first_lane(lanes)] >> unit_shift;
		unsigned bank = unit & (banks - 1), i = 0;

		while (i < counts[bank] && units[bank][i] != unit)
			i++;
		if (i == counts[bank]) {
			units[bank][counts[bank]++] = unit;
			most = MAX(most, counts[bank]);
		}
	}
	return most - 1;
}

/* Wide accesses are served half or a quarter of a warp at a time. */
static unsigned bank_conflicts(const struct access *access)
{
	unsigned unit_shift = __builtin_ctz(MAX(access->size, 4));
	unsigned together = BANK_ROW_BYTES >> unit_shift, total = 0;

	for (unsigned lane = 0; lane < LANES; lane += together)
		total += extra_passes(
			access, access->lanes & low_bits(together) << lane,
			unit_shift);
	return total;
}

ALWAYS_INLINE bool perform(struct run *run, const struct insn *insn,
			   const struct access *access)
{
	if (insn->op == OP_LD && is_broadcast(access))
		return stamp(run, OP_LD, access->region,
			     access->offsets[first_lane(access->lanes)],
			     access->size, STAMP_SEVERAL) &&
		       move(run, insn, access);
	if (insn->space == SPACE_SHARED)
		run->counters->bank_conflicts += bank_conflicts(access);
	if (insn->op == OP_ATOM)
		return update(run, insn, access);
	return (insn->op == OP_LD ? stamp_lanes(run, OP_LD, access)
				  : stamp_lanes(run, OP_ST, access)) &&
	       move(run, insn, access);
}

VECTORISED bool memory_execute(struct run *run, const struct insn *insn,
			       uint32_t lanes)
{
	struct access access;

	if (!require_defined(run, insn->base, lanes, "an address"))
		return false;
	run->counters->shared_accesses += insn->space == SPACE_SHARED;
	run->counters->global_accesses += insn->space == SPACE_GLOBAL;
	access.size = insn->bits / 8 * insn->vector;
	for (; lanes; lanes &= ~access.lanes)
		if (!locate(run, insn, lanes, &access) ||
		    !perform(run, insn, &access))
			return false;
	return true;
}
