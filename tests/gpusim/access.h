/* One instruction's access to memory, once its addresses have been checked. */
#ifndef TESTS_GPUSIM_ACCESS_H
#define TESTS_GPUSIM_ACCESS_H

#include "tests/gpusim/machine.h"

struct access {
	struct region *region;
	uint32_t size; /* in each lane */
	uint32_t lanes;
	bool broadcast; /* a load of one address by several lanes */
	size_t offsets[LANES];
};

/* Fails if it races with an earlier access, and stamps its bytes. */
bool race_check(struct run *run, enum op op, const struct access *access);

/* The passes beyond the first that shared memory needs to serve it. */
unsigned bank_conflicts(const struct access *access);

#endif
