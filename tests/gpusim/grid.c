/* A launch from start to end: its blocks, their warps and shared memory. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/gpusim/machine.h"

bool run_fail(struct run *run, enum result result, const char *format, ...)
{
	va_list args;
	int used = snprintf(
		run->message, MESSAGE_SIZE,
		"%s, line %u, block %u, warp %u: ", run->launch->function->name,
		run->insn->line, run->block, run->warp->index);

	va_start(args, format);
	vsnprintf(run->message + used, MESSAGE_SIZE - used, format, args);
	va_end(args);
	run->result = result;
	return false;
}

bool run_fail_unwritten(struct run *run, uint32_t reg, uint32_t lanes)
{
	return run_fail(run, ERROR_LAUNCH_FAILED,
			"lane %u reads uninitialised register %s",
			first_lane(lanes),
			run->launch->function->regs[reg].name);
}

bool run_tick(struct run *run)
{
	run->clock.now += TICK;
	return run->clock.now ||
	       run_fail(run, ERROR_LAUNCH_TIMEOUT,
			"more barriers in one launch than can be told apart");
}

void *must_map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		abort();
	return memory;
}

void stamps_create(struct region *region)
{
	region->writes = must_map(2 * region->size * sizeof(uint32_t));
	region->reads = region->writes + region->size;
}

static void fill(struct reg *reg, uint64_t value)
{
	for (unsigned lane = 0; lane < LANES; lane++) {
		reg->lo[lane] = value;
		reg->hi[lane] = value >> 32;
	}
}

static void fill_lane_regs(struct warp *warp)
{
	for (unsigned lane = 0; lane < LANES; lane++) {
		uint32_t self = 1U << lane, below = self - 1;

		warp->regs[REG_TID].lo[lane] = warp->index * LANES + lane;
		warp->regs[REG_LANEID].lo[lane] = lane;
		warp->regs[REG_LANEMASK_EQ].lo[lane] = self;
		warp->regs[REG_LANEMASK_LT].lo[lane] = below;
		warp->regs[REG_LANEMASK_LE].lo[lane] = below | self;
		warp->regs[REG_LANEMASK_GT].lo[lane] = ~(below | self);
		warp->regs[REG_LANEMASK_GE].lo[lane] = ~below;
	}
}

static void warp_create(struct warp *warp, unsigned index,
			const struct launch *launch)
{
	const struct function *f = launch->function;

	warp->index = index;
	warp->launched = low_bits(MIN(launch->threads - index * LANES, LANES));
	warp->regs = must_alloc(f->reg_count, sizeof(*warp->regs));
	warp->states = must_alloc(f->reg_count, sizeof(*warp->states));
	for (size_t i = 0; i < f->reg_count; i++)
		if (f->regs[i].value)
			fill(&warp->regs[i], f->regs[i].value);
	for (size_t i = 0; i < f->param_count; i++)
		fill(&warp->regs[f->params[i]], launch->params[i]);
	fill(&warp->regs[REG_NTID], launch->threads);
	fill(&warp->regs[REG_NCTAID], launch->blocks);
	fill_lane_regs(warp);
}

static void warp_restart(struct warp *warp, const struct function *f,
			 uint32_t block)
{
	fill(&warp->regs[REG_CTAID], block);
	for (size_t i = 0; i < f->reg_count; i++)
		warp->states[i] = (struct reg_state){
			.written = f->regs[i].constant ? ALL_LANES : 0,
		};
	warp->live = warp->launched;
	warp->steps = 0;
	warp->groups[0] = (struct group){ .lanes = warp->launched };
	warp->group_count = 1;
}

static void variables_create(struct run *run)
{
	const struct function *f = run->launch->function;

	for (size_t i = 0; i < f->module->variable_count; i++) {
		const struct variable *variable = &f->module->variables[i];
		struct region *region = &run->variables[i];

		region->name = variable->name;
		region->size = variable->size;
		region->data = variable->data;
		if (!f->uses[i] || variable->space != SPACE_SHARED)
			continue;
		region->data = must_alloc(region->size, 1);
		region->valid = must_alloc(region->size, 1);
		stamps_create(region);
	}
}

static void variables_restart(struct run *run)
{
	size_t count = run->launch->function->module->variable_count;

	for (struct region *r = run->variables; r < run->variables + count;
	     r++) {
		if (!r->valid)
			continue;
		memset(r->data, UNWRITTEN_BYTE, r->size);
		memset(r->valid, 0, r->size);
		memset(r->writes, 0, r->size * sizeof(uint32_t));
		memset(r->reads, 0, r->size * sizeof(uint32_t));
	}
}

/* Runs each warp to the next block-wide barrier. False if none is left. */
static bool run_phase(struct run *run, struct warp *warps)
{
	bool live = false;

	run->clock.block_barrier = run->clock.now;
	for (unsigned i = 0; i < run->warp_count; i++) {
		run->warp = &warps[i];
		run->clock.turn_start = run->clock.now;
		if (!warp_run(run) || !run_tick(run))
			return false;
		live |= warps[i].live != 0;
	}
	return live;
}

static void run_block(struct run *run, struct warp *warps)
{
	variables_restart(run);
	for (unsigned i = 0; i < run->warp_count; i++)
		warp_restart(&warps[i], run->launch->function, run->block);
	run->clock.block_start = run->clock.now;
	while (run_phase(run, warps))
		;
	for (unsigned i = 0; i < run->warp_count; i++)
		run->counters->instructions += warps[i].steps;
	run->counters->warps += run->warp_count;
}

static void forget_stamps(struct region *region)
{
	if (region->writes)
		munmap(region->writes, 2 * region->size * sizeof(uint32_t));
	region->writes = region->reads = NULL;
}

static void corrupt_written(struct region *region)
{
	for (size_t at = 0; region->writes && at < region->size; at += 4)
		if (region->writes[at])
			region->data[at] ^= 1;
}

static void release(struct run *run, struct warp *warps)
{
	for (unsigned i = 0; i < run->warp_count; i++) {
		free(warps[i].regs);
		free(warps[i].states);
	}
	for (size_t i = 0; i < MAX_ALLOCATIONS; i++)
		forget_stamps(&run->allocations[i]);
	for (size_t i = 0; i < MAX_VARIABLES; i++) {
		struct region *region = &run->variables[i];

		if (!region->valid)
			continue;
		forget_stamps(region);
		free(region->data);
		free(region->valid);
	}
}

enum result grid_run(const struct launch *launch, struct region *allocations,
		     struct gpusim_counters *counters,
		     char message[MESSAGE_SIZE])
{
	struct warp warps[MAX_BLOCK_THREADS / LANES];
	struct run run = {
		.launch = launch,
		.allocations = allocations,
		.counters = counters,
		.clock.now = TICK,
		.warp_count = howmany(launch->threads, LANES),
		.message = message,
	};

	counters->launches++;
	variables_create(&run);
	for (unsigned i = 0; i < run.warp_count; i++)
		warp_create(&warps[i], i, launch);
	for (; run.block < launch->blocks && !run.result; run.block++)
		run_block(&run, warps);
	for (size_t i = 0; launch->corrupt && i < MAX_ALLOCATIONS; i++)
		corrupt_written(&allocations[i]);
	release(&run, warps);
	return run.result;
}
