#ifndef BASE_CRC_H
#define BASE_CRC_H

#include <stddef.h>
#include <stdint.h>

/* Standard CRC32C. `crc` is 0, or the result for the bytes before these. */
uint32_t crc32c(uint32_t crc, const void *bytes, size_t size);

#endif
