/* A set of 64-bit numbers that takes little room where they lie close. */
#ifndef FS_SCAN_BITSET_H
#define FS_SCAN_BITSET_H

#include <stdbool.h>
#include <stddef.h>

#include "base/tree.h"

/* Empty when zeroed. */
struct bitset {
	struct tree chunks;
	size_t bytes; /* of memory */
};

/* 1 if it is new, 0 if it was there, or -ENOMEM. */
int bitset_add(struct bitset *set, uint64_t number);
bool bitset_has(struct bitset *set, uint64_t number);

/*
 * Word N is the members from 32 * N on, a bit for each. Advances `word` to the
 * first that is not empty and returns its bits, or 0 if there is none.
 */
uint32_t bitset_next_word(struct bitset *set, uint64_t *word);

/* Adds the members of `from`, and leaves that empty. */
void bitset_absorb(struct bitset *set, struct bitset *from);

void bitset_clear(struct bitset *set);

#endif
