/*
 * Which of libzstd's levels the kernels can stand in for. A depth matches a
 * level if it reaches 0.99 of that level's ratio on each corpus, which
 * tests/kernels/test_zstd_ratio.c measures.
 */
#ifndef CPU_REF_ZSTD_LEVEL_H
#define CPU_REF_ZSTD_LEVEL_H

#include <stdint.h>

#include "cpu_ref/zstd_parse.h"

enum { ZSTD_KERNEL_LEVEL_MIN = 3, ZSTD_KERNEL_LEVEL_MAX = 9 };

/* The depth that matches `level`, or 0 if the level must stay on the CPU. */
static inline uint32_t zstd_depth_for_level(int level)
{
	static const uint8_t depths[ZSTD_KERNEL_LEVEL_MAX + 1] = {
		[3] = ZSTD_DEPTH_MIN,
		[4] = 3,
		[5] = 4,
		[6] = 12,
		[7] = 16,
		[8] = 24,
		[9] = ZSTD_DEPTH_MAX,
	};

	if (level > ZSTD_KERNEL_LEVEL_MAX)
		return 0;
	return level < ZSTD_KERNEL_LEVEL_MIN ? ZSTD_DEPTH_MIN : depths[level];
}

/* The level to record for a run that was encoded at `depth`. */
static inline int zstd_level_of_depth(uint32_t depth)
{
	int level = ZSTD_KERNEL_LEVEL_MAX;

	while (level > ZSTD_KERNEL_LEVEL_MIN &&
	       zstd_depth_for_level(level) > depth)
		level--;
	return level;
}

#endif
