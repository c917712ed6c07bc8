/*
 * A helper process that does its jobs on the CPU and misbehaves on cue. It is
 * fast, and it can tell lies that no fault in a real kernel is sure to produce.
 */
#ifndef TESTS_GPU_ACTOR_H
#define TESTS_GPU_ACTOR_H

#include <stdatomic.h>

enum act {
	ACT_HONEST,
	/* At the start. */
	ACT_ABSENT,
	ACT_HANG_AT_START,
	/* With a job. */
	ACT_HANG, /* until the cue changes */
	ACT_DIE,
	ACT_ERROR,
	ACT_BABBLE,
	ACT_SHRINK_MEMORY,
	ACT_DO_NOTHING,
	ACT_FLIP_BYTE,
	ACT_REFUSE_PAGE,
	/* With an encoding job. */
	ACT_OTHER_PAGE,
	ACT_OTHER_PARAM,
	ACT_FAR_OFFSET,
	ACT_HUGE_SIZE,
	ACT_UNKNOWN_CODEC,
	ACT_FALSE_ZERO,
	ACT_CONSISTENT_GARBAGE,
	ACT_COUNT
};

/* Shared between the test and its helpers. */
struct stage {
	atomic_int cue; /* enum act */
	atomic_int starts, jobs, pid;
};

/* The first call in main(). In a helper it never returns. */
struct stage *actor_enter(int argc, char **argv);

#endif
