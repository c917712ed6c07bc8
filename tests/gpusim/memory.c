/*
 * Loads, stores and atomics, each checked for bounds, alignment, races and
 * uninitialised data.
 */
#include <inttypes.h>
#include <string.h>

#include "tests/gpusim/access.h"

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

static bool note_undefined(struct run *run, const struct insn *insn,
			   const struct access *access, unsigned element)
{
	const struct region *region = access->region;
	unsigned size = insn->bits / 8;

	for (uint32_t left = access->lanes; left; left &= left - 1) {
		unsigned lane = first_lane(left);
		size_t at = access->offsets[lane] + (size_t)element * size;
		uint64_t undefined = read_bytes(region->valid + at, size) ^
				     low_bits(8 * size);

		if (undefined && insn->space == SPACE_GLOBAL)
			return fail_unwritten(run, region, at, lane);
		reg_taint(run->warp, insn->dst[element], lane,
			  widen(insn, undefined, size));
	}
	return true;
}

ALWAYS_INLINE bool load_element(struct run *run, const struct insn *insn,
				const struct access *access, unsigned element,
				unsigned size)
{
	const uint8_t *data = access->region->data;
	const uint8_t *valid = access->region->valid;
	struct reg *reg = &run->warp->regs[insn->dst[element]];
	uint64_t all_valid = low_bits(8 * size);

	for (uint32_t left = access->lanes; left; left &= left - 1) {
		unsigned lane = first_lane(left);
		size_t at = access->offsets[lane] + (size_t)element * size;
		uint64_t value = widen(insn, read_bytes(data + at, size), size);

		reg->lo[lane] = value;
		reg->hi[lane] = value >> 32;
		if (valid)
			all_valid &= read_bytes(valid + at, size);
	}
	reg_mark_defined(run->warp, insn->dst[element], access->lanes);
	return all_valid == low_bits(8 * size) ||
	       note_undefined(run, insn, access, element);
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

	if (!require_defined(run, insn->src[0], access->lanes, "an atomic"))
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

ALWAYS_INLINE bool is_broadcast(const struct access *access)
{
	size_t offset = access->offsets[first_lane(access->lanes)];
	uint32_t same = 0;

	for (unsigned lane = 0; lane < LANES; lane++)
		same |= lane_bit[lane] &
			-(uint32_t)(access->offsets[lane] == offset);
	return !(access->lanes & ~same) && access->lanes & (access->lanes - 1);
}

ALWAYS_INLINE bool perform(struct run *run, const struct insn *insn,
			   struct access *access)
{
	access->broadcast = insn->op == OP_LD && is_broadcast(access);
	if (insn->space == SPACE_SHARED && !access->broadcast)
		run->counters->bank_conflicts += bank_conflicts(access);
	if (!race_check(run, insn->op, access))
		return false;
	return insn->op == OP_ATOM ? update(run, insn, access)
				   : move(run, insn, access);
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
