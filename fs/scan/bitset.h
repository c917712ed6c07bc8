/* A set of 64-bit numbers that takes little room where they lie close. */
#ifndef FS_SCAN_BITSET_H
#define FS_SCAN_BITSET_H

#include <stdbool.h>
#include <stddef.h>

#include "base/tree.h"

/* A zeroed set is empty. */
struct bitset {
	struct tree chunks;
	size_t bytes; /* of memory */
};

/* Returns 1 if the number is new, 0 if it was in the set, or -ENOMEM. */
int bitset_add(struct bitset *set, uint64_t number);
bool bitset_has(struct bitset *set, uint64_t number);

/*
 * Word N holds the members from 32 * N on, one bit for each. This advances
 * `word` to the first word that is not empty and returns its bits. It returns 0
 * if there is none.
 */
uint32_t bitset_next_word(struct bitset *set, uint64_t *word);

/* Adds the members of `from`, and leaves that empty. */
void bitset_absorb(struct bitset *set, struct bitset *from);

void bitset_clear(struct bitset *set);

#endif
