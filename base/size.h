#ifndef BASE_SIZE_H
#define BASE_SIZE_H

#include <stdint.h>

/*
 * Parses a size such as "4096", "100M" or "1.5 GiB", in any letter case. As in
 * coreutils, K and KiB are 1,024 bytes and KB is 1,000. Returns 0 or -EINVAL.
 */
int size_parse(const char *text, uint64_t *bytes_out);

struct size_text {
	char text[16];
};

/* Formats a size, such as "512 B" or "1.50 MiB". */
struct size_text size_format(uint64_t bytes);

#endif
