/*
 * Control flow. Each lane has its own program counter, and lanes at the same
 * one form a group. Running the lowest group first makes structured code
 * reconverge as early as it can. Running the highest first keeps lanes apart
 * until a collective joins them, which the hardware is also free to do.
 */
#include "tests/gpusim/machine.h"

enum step { STEP_FAILED, STEP_NEXT, STEP_PARKED, STEP_AT_BARRIER };

static void park(struct warp *warp, uint32_t pc, uint32_t lanes, bool waiting)
{
	if (!lanes)
		return;
	for (unsigned i = 0; i < warp->group_count; i++) {
		if (warp->groups[i].pc == pc) {
			warp->groups[i].lanes |= lanes;
			warp->groups[i].waiting = false;
			return;
		}
	}
	warp->groups[warp->group_count++] =
		(struct group){ pc, lanes, waiting };
}

static bool pick(struct warp *warp, bool highest_first, struct group *out)
{
	struct group *best = NULL;

	for (unsigned i = 0; i < warp->group_count; i++) {
		struct group *group = &warp->groups[i];

		if (!group->waiting &&
		    (!best || (group->pc > best->pc) == highest_first))
			best = group;
	}
	if (!best)
		return false;
	*out = *best;
	*best = warp->groups[--warp->group_count];
	return true;
}

/* The next instruction at which other lanes are parked. */
static uint32_t meeting_point(const struct warp *warp, uint32_t pc)
{
	uint32_t nearest = UINT32_MAX;

	for (unsigned i = 0; i < warp->group_count; i++)
		if (warp->groups[i].pc > pc)
			nearest = MIN(nearest, warp->groups[i].pc);
	return nearest;
}

static enum step branch(struct run *run, struct insn *insn, struct group group,
			uint32_t taken)
{
	uint32_t stay = group.lanes & ~taken;

	insn->ways_taken |= (stay ? 1 : 0) | (taken ? 2 : 0);
	if (!taken)
		return STEP_NEXT;
	if (stay && insn->op == OP_BRA_UNI) {
		run_fail(run, ERROR_ILLEGAL_INSTRUCTION,
			 "bra.uni is not uniform: lanes %#x branch and %#x do "
			 "not",
			 taken, stay);
		return STEP_FAILED;
	}
	park(run->warp, insn->target, taken, false);
	park(run->warp, group.pc + 1, stay, false);
	return STEP_PARKED;
}

static enum step leave(struct warp *warp, struct group group, uint32_t lanes)
{
	warp->live &= ~lanes;
	for (unsigned i = 0; i < warp->group_count; i++)
		warp->groups[i].waiting = false;
	park(warp, group.pc + 1, group.lanes & ~lanes, false);
	return STEP_PARKED;
}

static enum step wait_for_others(struct warp *warp, struct group group,
				 uint32_t lanes)
{
	park(warp, group.pc, lanes, true);
	park(warp, group.pc + 1, group.lanes & ~lanes, false);
	return STEP_PARKED;
}

static enum step block_barrier(struct warp *warp, struct group group,
			       uint32_t lanes)
{
	if (lanes != warp->launched)
		return wait_for_others(warp, group, lanes);
	park(warp, group.pc + 1, lanes, false);
	return STEP_AT_BARRIER;
}

static void active_mask(struct warp *warp, uint32_t dst, uint32_t lanes)
{
	for (uint32_t left = lanes; left; left &= left - 1)
		warp->regs[dst].lo[first_lane(left)] = lanes;
	reg_mark_defined(warp, dst, lanes);
}

/* Executes `insn` in those lanes of `group` whose guard holds. */
ALWAYS_INLINE enum step step(struct run *run, struct insn *insn,
			     struct group group, uint32_t lanes)
{
	uint32_t missing;

	if (insn->op == OP_BRA || insn->op == OP_BRA_UNI)
		return branch(run, insn, group, lanes);
	if (!lanes)
		return STEP_NEXT;
	if (insn->op < OP_LD)
		return alu_execute(run, insn, lanes) ? STEP_NEXT : STEP_FAILED;
	if (insn->op <= OP_ATOM)
		return memory_execute(run, insn, lanes) ? STEP_NEXT
							: STEP_FAILED;
	switch (insn->op) {
	case OP_ACTIVEMASK:
		active_mask(run->warp, insn->dst[0], lanes);
		return STEP_NEXT;
	case OP_BLOCK_BARRIER:
		return block_barrier(run->warp, group, lanes);
	case OP_RET:
		return leave(run->warp, group, lanes);
	case OP_TRAP:
		run_fail(run, ERROR_LAUNCH_FAILED, "trap");
		return STEP_FAILED;
	default:
		if (!collective_execute(run, insn, lanes, &missing))
			return STEP_FAILED;
		return missing ? wait_for_others(run->warp, group, lanes)
			       : STEP_NEXT;
	}
}

ALWAYS_INLINE enum step run_group(struct run *run, struct group group)
{
	struct warp *warp = run->warp;
	struct insn *insns = run->launch->function->insns;
	uint32_t stop = meeting_point(warp, group.pc);
	bool lone = !(group.lanes & (group.lanes - 1));

	for (; group.pc < stop; group.pc++) {
		struct insn *insn = &insns[group.pc];
		uint32_t lanes = group.lanes;

		run->insn = insn;
		insn->issued++;
		warp->steps++;
		run->counters->lone_instructions += lone;
		if (insn->guard) {
			if (!require_defined(run, insn->guard, lanes,
					     "a condition"))
				return STEP_FAILED;
			lanes &= lanes_equal_to(warp->regs[insn->guard].lo,
						!insn->guard_negated);
		}
		enum step outcome = step(run, insn, group, lanes);
		if (outcome != STEP_NEXT)
			return outcome;
	}
	park(warp, group.pc, group.lanes, false);
	return STEP_PARKED;
}

static bool fail_deadlock(struct run *run)
{
	const struct group *group = &run->warp->groups[0];

	run->insn = &run->launch->function->insns[group->pc];
	if (run->insn->op == OP_BLOCK_BARRIER)
		return run_fail(
			run, ERROR_ILLEGAL_INSTRUCTION,
			"a block-wide barrier that only lanes %#x reach",
			group->lanes);
	return run_fail(
		run, ERROR_ILLEGAL_INSTRUCTION,
		"deadlock: lanes %#x wait for lanes that wait elsewhere",
		group->lanes);
}

VECTORISED bool warp_run(struct run *run)
{
	struct warp *warp = run->warp;
	struct group group;

	while (pick(warp, run->launch->highest_first, &group)) {
		enum step outcome = run_group(run, group);

		if (outcome == STEP_FAILED)
			return false;
		if (warp->steps > run->launch->step_budget)
			return run_fail(run, ERROR_LAUNCH_TIMEOUT,
					"the step budget is spent");
		if (outcome == STEP_AT_BARRIER)
			return true;
	}
	return !warp->group_count || fail_deadlock(run);
}
