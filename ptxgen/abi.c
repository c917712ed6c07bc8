#include "ptxgen/abi.h"

#include "base/crc.h"

#define ENTRY(name, stage, codec, grid)                                        \
	{ #name, KERNEL_STAGE_##stage, CODEC_##codec, KERNEL_##grid },
const struct kernel_entry kernel_entries[KERNEL_COUNT] = { KERNEL_LIST(ENTRY) };

uint32_t kernel_warps(const struct kernel_entry *entry, uint32_t count)
{
	switch (entry->grid) {
	case KERNEL_ONE_WARP:
		return 1;
	case KERNEL_WARP_PER_BLOCK:
		return count * ZSTD_RUN_BLOCKS_MAX;
	case KERNEL_WARP_PER_SEGMENT:
		return count * KERNEL_RUN_SEGMENTS;
	default:
		return count;
	}
}

uint32_t kernel_blocks(const struct kernel_entry *entry, uint32_t count)
{
	return (kernel_warps(entry, count) + KERNEL_BLOCK_WARPS - 1) /
	       KERNEL_BLOCK_WARPS;
}

size_t kernel_run_buffer_bytes(enum kernel_buffer buffer, uint32_t count)
{
	static const size_t for_each_run[KERNEL_BUFFER_COUNT] = {
		[KERNEL_BUFFER_PAGES] = sizeof(struct kernel_run),
		[KERNEL_BUFFER_PLAIN] = ZSTD_RUN_BYTES_MAX,
		[KERNEL_BUFFER_SLOTS] = sizeof(struct kernel_run_scratch),
		[KERNEL_BUFFER_PACKED] = KERNEL_FRAME_ROOM,
	};

	return for_each_run[buffer] * count;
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
