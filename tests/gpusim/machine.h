/*
 * The state of one launch. Blocks run one after another, and the warps of a
 * block take turns from one block-wide barrier to the next.
 *
 * Functions that execute an instruction return false after run_fail().
 */
#ifndef TESTS_GPUSIM_MACHINE_H
#define TESTS_GPUSIM_MACHINE_H

#include "base/util.h"
#include "tests/gpusim/gpusim.h"
#include "tests/gpusim/program.h"
#include "tests/gpusim/result.h"

#define ALL_LANES UINT32_MAX
#define UNWRITTEN_BYTE 0xa5

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#ifdef __x86_64__
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

struct reg {
	uint32_t lo[LANES];
	uint32_t hi[LANES];	   /* zero in a narrower register */
	uint64_t undefined[LANES]; /* meaningful in `tainted` lanes */
};

struct reg_state {
	uint32_t written;
	uint32_t tainted; /* lanes with bits from unwritten shared memory */
};

/* Lanes that are at the same instruction. */
struct group {
	uint32_t pc;
	uint32_t lanes;
	bool waiting; /* for other lanes to arrive or exit */
};

struct warp {
	unsigned index;
	uint32_t launched;
	uint32_t live;
	struct group groups[LANES];
	unsigned group_count;
	uint64_t steps;
	struct reg *regs;
	struct reg_state *states;
};

/* Memory, and what is known about each byte of it. */
struct region {
	const char *name;
	size_t size;
	uint8_t *data;
	uint8_t *valid;	  /* a mask of the bits written; NULL: all are */
	uint32_t *writes; /* stamps; NULL until a launch touches the region */
	uint32_t *reads;
};

/*
 * An access is stamped with the time and the lane. Time passes at each barrier
 * and each change of warp, so it also tells which warp and block it was.
 */
enum {
	STAMP_SEVERAL = LANES, /* in place of a lane */
	STAMP_ATOMIC = 2 * LANES,
	TICK = 4 * LANES,
};

struct clock {
	uint32_t now;
	uint32_t turn_start; /* when this warp last started to run */
	uint32_t block_start;
	uint32_t block_barrier; /* when the block last passed one */
};

/* Allocation i has the address (i + 1) << ALLOCATION_SHIFT. */
enum { ALLOCATION_SHIFT = 36, MAX_ALLOCATIONS = 1024 };

struct launch {
	struct function *function;
	uint32_t blocks;
	uint32_t threads;
	uint64_t params[MAX_PARAMS];
	uint64_t step_budget; /* for each warp */
	bool highest_first;   /* which diverged lanes run first */
	bool corrupt;	      /* spoil every word written to global memory */
};

struct run {
	const struct launch *launch;
	struct region *allocations;
	struct region variables[MAX_VARIABLES];
	struct gpusim_counters *counters;
	struct clock clock;
	uint32_t block;
	unsigned warp_count;
	struct warp *warp;
	const struct insn *insn;
	enum result result;
	char *message;
};

/* Runs the whole grid over `allocations`, and adds to `counters`. */
enum result grid_run(const struct launch *launch, struct region *allocations,
		     struct gpusim_counters *counters,
		     char message[MESSAGE_SIZE]);

/* Runs run->warp until it ends or reaches a block-wide barrier. */
bool warp_run(struct run *run);

bool alu_execute(struct run *run, const struct insn *insn, uint32_t lanes);
uint32_t alu_combine(const struct insn *insn, uint32_t old, uint32_t operand);
bool memory_execute(struct run *run, const struct insn *insn, uint32_t lanes);

/* Sets `missing_out` to the lanes to wait for; executes if there are none. */
bool collective_execute(struct run *run, const struct insn *insn,
			uint32_t lanes, uint32_t *missing_out);

PRINTF_LIKE(3, 4)
bool run_fail(struct run *run, enum result result, const char *format, ...);
bool run_fail_unwritten(struct run *run, uint32_t reg, uint32_t lanes);
bool run_tick(struct run *run);

/* Zeros that cost nothing until touched, as most of a large buffer never is. */
void *must_map(size_t size);
void stamps_create(struct region *region);

ALWAYS_INLINE unsigned first_lane(uint32_t lanes)
{
	return __builtin_ctz(lanes);
}

ALWAYS_INLINE bool has_lane(uint32_t lanes, unsigned lane)
{
	return lanes >> lane & 1;
}

ALWAYS_INLINE bool require_written(struct run *run, uint32_t reg,
				   uint32_t lanes)
{
	uint32_t missing = lanes & ~run->warp->states[reg].written;

	return !missing || run_fail_unwritten(run, reg, missing);
}

/* For a value that decides something, and so may have no undefined bit. */
ALWAYS_INLINE bool require_defined(struct run *run, uint32_t reg,
				   uint32_t lanes, const char *use)
{
	uint32_t tainted = lanes & run->warp->states[reg].tainted;

	if (tainted)
		return run_fail(run, ERROR_LAUNCH_FAILED,
				"uninitialised shared memory reaches %s in "
				"lane %u",
				use, first_lane(tainted));
	return require_written(run, reg, lanes);
}

ALWAYS_INLINE uint64_t reg_value(const struct reg *reg, unsigned lane)
{
	return (uint64_t)reg->hi[lane] << 32 | reg->lo[lane];
}

ALWAYS_INLINE uint64_t reg_undefined(const struct warp *warp, uint32_t reg,
				     unsigned lane)
{
	return has_lane(warp->states[reg].tainted, lane)
		       ? warp->regs[reg].undefined[lane]
		       : 0;
}

ALWAYS_INLINE void reg_mark_defined(struct warp *warp, uint32_t reg,
				    uint32_t lanes)
{
	warp->states[reg].written |= lanes;
	warp->states[reg].tainted &= ~lanes;
}

ALWAYS_INLINE void reg_taint(struct warp *warp, uint32_t reg, unsigned lane,
			     uint64_t undefined)
{
	if (!undefined)
		return;
	warp->states[reg].tainted |= 1U << lane;
	warp->regs[reg].undefined[lane] = undefined;
}

/* A table, because a compiler vectorises this and not 1 << lane. */
#define FOUR_BITS(n) 1U << (n), 2U << (n), 4U << (n), 8U << (n)
static const uint32_t lane_bit[LANES] = {
	FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
	FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28),
};

ALWAYS_INLINE uint32_t lanes_equal_to(const uint32_t values[LANES],
				      uint32_t wanted)
{
	uint32_t lanes = 0;

	for (unsigned lane = 0; lane < LANES; lane++)
		lanes |= lane_bit[lane] & -(uint32_t)(values[lane] == wanted);
	return lanes;
}

ALWAYS_INLINE void lanes_copy(uint32_t *restrict to,
			      const uint32_t *restrict from, uint32_t lanes)
{
	for (unsigned lane = 0; lane < LANES; lane++) {
		uint32_t chosen = -(uint32_t)((lanes & lane_bit[lane]) != 0);

		to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
	}
}

#endif
