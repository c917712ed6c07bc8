/*
 * Lanes run in lock step here, which hides every race from the results. So each
 * byte keeps a stamp of its last write and one of its reads, and an access
 * races if a stamp that it conflicts with is not ordered before it.
 */
#include <string.h>

#include "tests/gpusim/access.h"

/* Copies, which the compiler need not reload after each store of a stamp. */
struct ledger {
	struct clock clock;
	uint32_t *writes, *reads;
};

/* Whether a barrier, or program order, puts `earlier` before this access. */
ALWAYS_INLINE bool ordered(const struct clock *clock, uint32_t earlier,
			   unsigned lane)
{
	if (earlier >= clock->now)
		return lane < LANES && earlier % STAMP_ATOMIC == lane;
	return earlier >= clock->turn_start || !earlier ||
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

static bool fail_race(struct run *run, const struct access *access,
		      size_t offset, unsigned lane)
{
	const struct region *region = access->region;
	const struct clock *clock = &run->clock;
	enum op op = run->insn->op;
	bool wrote = !ordered(clock, region->writes[offset], lane);
	uint32_t earlier = (wrote ? region->writes : region->reads)[offset];
	const char *who = earlier >= clock->now		  ? "lane"
			  : earlier >= clock->block_start ? "warp"
							  : "block";

	return run_fail(run, ERROR_LAUNCH_FAILED,
			"race: lane %u %s %s+%zu, which another %s %s with no "
			"barrier between",
			lane < LANES ? lane : first_lane(access->lanes),
			op == OP_LD ? "reads" : "writes", region->name, offset,
			who,
			op == OP_ATOM ? "touched"
			: wrote	      ? "wrote"
				      : "read");
}

ALWAYS_INLINE void set_stamps(uint32_t *stamps, unsigned count, uint32_t stamp)
{
	for (unsigned i = 0; i < count; i++)
		stamps[i] = stamp;
}

/* Stamps `count` bytes that have the same history. False for a race. */
ALWAYS_INLINE bool stamp_alike(const struct ledger *ledger, enum op op,
			       size_t at, unsigned count, unsigned lane)
{
	const struct clock *clock = &ledger->clock;
	uint32_t written = ledger->writes[at], read = ledger->reads[at];
	bool commutes = op == OP_ATOM && (written & STAMP_ATOMIC);

	if (!commutes && !ordered(clock, written, lane))
		return false;
	if (op == OP_LD) {
		set_stamps(ledger->reads + at, count, merge(clock, read, lane));
		return true;
	}
	if (!ordered(clock, read, lane))
		return false;
	if (op == OP_ST) {
		set_stamps(ledger->writes + at, count, clock->now | lane);
		return true;
	}
	/* Later atomics conflict with a plain store as they do with a read. */
	if (!commutes)
		set_stamps(ledger->reads + at, count, MAX(read, written));
	set_stamps(ledger->writes + at, count,
		   merge(clock, written, lane) | STAMP_ATOMIC);
	return true;
}

ALWAYS_INLINE bool four_alike(const uint32_t *stamps)
{
	uint64_t pairs[2];

	memcpy(pairs, stamps, sizeof(pairs));
	return pairs[0] == pairs[1] && stamps[0] == stamps[1];
}

/* Returns the offset of the first byte that races, or else `end`. */
ALWAYS_INLINE size_t stamp_range(const struct ledger *ledger, enum op op,
				 size_t at, size_t end, unsigned lane)
{
	for (; end - at >= 4 && four_alike(ledger->writes + at) &&
	       four_alike(ledger->reads + at);
	     at += 4)
		if (!stamp_alike(ledger, op, at, 4, lane))
			return at;
	while (at < end && stamp_alike(ledger, op, at, 1, lane))
		at++;
	return at;
}

ALWAYS_INLINE bool stamp_lanes(struct run *run, enum op op,
			       const struct access *access, unsigned size)
{
	struct ledger ledger = { run->clock, access->region->writes,
				 access->region->reads };
	bool broadcast = access->broadcast;
	uint32_t left = access->lanes;

	for (; left; left = broadcast ? 0 : left & (left - 1)) {
		unsigned lane = broadcast ? STAMP_SEVERAL : first_lane(left);
		size_t start = access->offsets[first_lane(left)];
		size_t at = stamp_range(&ledger, op, start, start + size, lane);

		if (at != start + size)
			return fail_race(run, access, at, lane);
	}
	return true;
}

/* Constants let the compiler make a tight loop for each common case. */
bool race_check(struct run *run, enum op op, const struct access *access)
{
	if (!access->region->writes) /* a constant table */
		return true;
	if (op == OP_ATOM)
		return stamp_lanes(run, OP_ATOM, access, 4);
	if (op == OP_ST)
		return stamp_lanes(run, OP_ST, access, access->size);
	if (access->size == 1)
		return stamp_lanes(run, OP_LD, access, 1);
	if (access->size == 4)
		return stamp_lanes(run, OP_LD, access, 4);
	return stamp_lanes(run, OP_LD, access, access->size);
}
