/* What the filter's portable loops and its AVX2 loops share. */
#ifndef CPU_REF_COLUMNS_H
#define CPU_REF_COLUMNS_H

#include "cpu_ref/filter.h"
#include "cpu_ref/vector.h"
#include "cpu_ref/words.h"

vector_columns_fn portable_to_columns, portable_from_columns;

/* How many words back a difference is taken from; 0 if none is taken. */
SPECIALISED size_t columns_distance(enum filter_transform transform)
{
	if (transform == FILTER_DIFFERENCE)
		return 1;
	return transform == FILTER_DIFFERENCE_2 ? 2 : 0;
}

#define COLUMNS_CASE(loop, job, width_log2, transform)                         \
	case (width_log2) | (transform):                                       \
		loop(*(job), 1 << (width_log2), transform);                    \
		break;

#define COLUMNS_CASES(loop, job, transform)                                    \
	COLUMNS_CASE(loop, job, 0, transform)                                  \
	COLUMNS_CASE(loop, job, 1, transform)                                  \
	COLUMNS_CASE(loop, job, 2, transform)                                  \
	COLUMNS_CASE(loop, job, 3, transform)

/* Calls loop(*job, width, transform) with constants for the last two. */
#define COLUMNS_SPECIALISE(loop, job)                                          \
	switch ((job)->filter & (FILTER_WIDTH_LOG2 | FILTER_TRANSFORM)) {      \
		COLUMNS_CASES(loop, job, FILTER_KEEP)                          \
		COLUMNS_CASES(loop, job, FILTER_DIFFERENCE)                    \
		COLUMNS_CASES(loop, job, FILTER_ROTATE)                        \
		COLUMNS_CASES(loop, job, FILTER_DIFFERENCE_2)                  \
	}

#endif
