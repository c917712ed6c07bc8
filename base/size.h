#ifndef BASE_SIZE_H
#define BASE_SIZE_H

#include <stdint.h>

/*
 * Parses a size such as "4096", "100M" or "1.5 GiB", in any letter case. As in
 * coreutils, K and KiB are 1,024 bytes and KB is 1,000. Returns 0 or -EINVAL.
 */
int size_parse(const char *text, uint64_t *bytes_out);

#endif
