#include "ptxgen/abi.h"

#include "base/crc.h"

#define ENTRY(name, stage, codec, grid)                                        \
	{ #name, KERNEL_STAGE_##stage, CODEC_##codec, KERNEL_##grid },
const struct kernel_entry kernel_entries[KERNEL_COUNT] = { KERNEL_LIST(ENTRY) };

uint32_t kernel_warps(const struct kernel_entry *entry, uint32_t count)
{
	return entry->grid == KERNEL_ONE_WARP ? 1 : count;
}

uint32_t kernel_blocks(const struct kernel_entry *entry, uint32_t count)
{
	return (kernel_warps(entry, count) + KERNEL_BLOCK_WARPS - 1) /
	       KERNEL_BLOCK_WARPS;
}

uint32_t kernel_encoded_crc(const struct kernel_page *page,
			    const uint8_t *encoded)
{
	static const uint8_t padding[KERNEL_PACKED_ALIGN];
	uint32_t size = page->encoded_bytes;
	uint32_t seed = size | page->codec << 16 | page->param << 24;

	return crc32c(crc32c(seed, encoded, size), padding,
		      kernel_packed_bytes(size) - size);
}
