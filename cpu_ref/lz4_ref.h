/*
 * The plain references for the LZ4 warp kernels. Both use the standard LZ4
 * block format. They are written to be read, and no mount runs them per page.
 */
#ifndef CPU_REF_LZ4_REF_H
#define CPU_REF_LZ4_REF_H

#include <stddef.h>
#include <stdint.h>

#include "base/format.h"

enum {
	LZ4_REF_TILE = 32,	/* positions searched at once, one per lane */
	LZ4_REF_HASH_BITS = 11, /* the table has 16-bit entries */
	LZ4_REF_PROBE = 16,	/* a lane compares at most this many bytes */
	LZ4_REF_BACK = 4,	/* a match grows backwards by at most this */

	/* Fixed by the block format. */
	LZ4_REF_MIN_MATCH = 4,
	LZ4_REF_LAST_LITERALS = 5, /* no match covers the last 5 bytes */
	LZ4_REF_LAST_MATCH = 12,   /* nor starts past size - 12 */
};

#define LZ4_REF_HASH_FACTOR 2654435761u

/*
 * The reference for the warp encoder, which must match it byte for byte.
 * Encodes 1 to PAGE_BYTES bytes into `out`, which holds PAGE_BYTES. Returns the
 * encoded size, or 0 if that would not be less than `plain_bytes`.
 */
size_t lz4_ref_encode(const uint8_t *plain, size_t plain_bytes, uint8_t *out);

/*
 * Defines which streams the warp decoder accepts: those that end with literals,
 * use up their input, give exactly `plain_bytes` (at most PAGE_BYTES), and have
 * every offset between 1 and the bytes produced so far. The match length in the
 * last token is ignored. Safe on any input; -EIO on any other stream.
 */
int lz4_ref_decode(const uint8_t *encoded, size_t encoded_bytes, uint8_t *plain,
		   size_t plain_bytes);

#endif
