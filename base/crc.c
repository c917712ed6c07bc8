#include "base/crc.h"

#include <assert.h>
#include <isa-l/crc.h>
#include <limits.h>

uint32_t crc32c(uint32_t crc, const void *bytes, size_t size)
{
	assert(size <= INT_MAX);
	return ~crc32_iscsi((unsigned char *)bytes, (int)size, ~crc);
}
