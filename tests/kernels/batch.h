/*
 * Runs the kernels on the device that the test is linked with: device_cuda.c or
 * device_webgpu.c. A failure here fails the running test.
 */
#ifndef TESTS_KERNELS_BATCH_H
#define TESTS_KERNELS_BATCH_H

#include <stdbool.h>

#include "cpu_ref/page.h"
#include "ptxgen/abi.h"
#include "ptxgen/ir.h"
#include "tests/gpusim/gpusim.h"
#include "tests/kernels/samples.h"

/* Starts zeroed. */
struct batch {
	uint32_t count;
	struct kernel_page *pages;
	uint8_t *plain; /* PAGE_BYTES for each page */
	uint8_t *packed;
	size_t packed_bytes;
	struct gpusim_counters cost[KERNEL_COUNT]; /* zero on a real GPU */
};

/* Call first. Without a device, says why and exits with status 77. */
void device_open(void);

bool device_is_simulated(void);

/* Emits a checked kernel, whose one parameter is `words`, and runs a block. */
void device_run(const struct ir *k, uint32_t *words, size_t count);

void batch_add_plain(struct batch *batch, const struct sample *sample,
		     uint32_t hint);

/*
 * Encodes, packs and self-checks, and asserts that every page is good as
 * ptxgen/abi.h defines it and that the pages lie end to end.
 */
void batch_encode(struct batch *batch, enum codec_set codecs);

/* Takes any `info`. At most PAGE_BYTES of `encoded` are read. */
void batch_add_encoded(struct batch *batch, const struct page_info *info,
		       const uint8_t *encoded);

/* Fills `plain`, and each page's status and decoded_crc. */
void batch_decode(struct batch *batch);

static inline const uint8_t *batch_encoded(const struct batch *batch, size_t i)
{
	return batch->packed + batch->pages[i].offset;
}

static inline uint8_t *batch_plain(const struct batch *batch, size_t i)
{
	return batch->plain + i * PAGE_BYTES;
}

struct page_info batch_info(const struct batch *batch, size_t i);

/* Leaves it empty and ready for use. */
void batch_free(struct batch *batch);

#endif
