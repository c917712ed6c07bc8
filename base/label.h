/*
 * The checksummed record that opens the superblock's slots and the metadata
 * copy, so that either file can say what the store is.
 * Format: docs/format.md, "The label".
 */
#ifndef BASE_LABEL_H
#define BASE_LABEL_H

#include "base/format.h"

struct label {
	struct store_identity identity;
	uint64_t commit; /* the last one known durable; 0 in the copy */
};

enum { LABEL_BYTES = 56 };

int label_write(int fd, uint64_t offset, const struct label *label);

/* -EMEDIUMTYPE if the bytes are no label at all, -EUCLEAN if a damaged one. */
int label_read(int fd, uint64_t offset, struct label *out);

/* Reads the UUID field of a damaged label, since it may still be right. */
int label_guess_uuid(int fd, uint64_t offset, uint8_t *uuid_out);

#endif
