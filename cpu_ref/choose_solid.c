/*
 * Chooses the kind of a solid run. The kinds that are special to some data come
 * last in the table. Each judges from a sample whether it suits a run, and
 * plain zstd takes whatever is left.
 */
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "cpu_ref/encodings.h"
#include "cpu_ref/solid.h"

enum {
	FAST_LEVEL = 1,
	/* From this level on, a pass at FAST_LEVEL adds little to the time. */
	THOROUGH_LEVEL = 5,
};

/*
 * A sample cannot show repeats that lie far apart, and plain zstd may gain more
 * from those. It is tried in earnest unless a fast pass over the whole run is
 * clearly larger than what there is. Any failure leaves the result as it was.
 */
static void try_plain_too(const void *plain, size_t plain_bytes, int level,
			  void *out, struct solid_result *result)
{
	uint8_t *frame = malloc(plain_bytes);
	size_t size = 0;

	if (!frame)
		return;

	bool is_close = !solid_encode(plain, plain_bytes, FAST_LEVEL, frame,
				      plain_bytes, &size) &&
			size < result->size + result->size / 4;
	if (is_close &&
	    !solid_encode(plain, plain_bytes, level, frame, plain_bytes,
			  &size) &&
	    size <= result->size) {
		memcpy(out, frame, size);
		*result = (struct solid_result){ RUN_SOLID, size };
	}
	free(frame);
}

int solid_encode_best(const void *plain, size_t plain_bytes, int level,
		      uint64_t features, void *out, struct solid_result *result)
{
	int err = -ENOSPC;

	for (size_t row = encoding_count; row-- && err == -ENOSPC;) {
		const struct encoding *encoding = &encodings[row];

		if (!encoding->encode_solid ||
		    !encoding_is_allowed(encoding, features))
			continue;
		result->kind = encoding->kind;
		err = encoding->encode_solid(plain, plain_bytes, level, out,
					     plain_bytes, &result->size);
	}
	if (!err && result->kind != RUN_SOLID && level >= THOROUGH_LEVEL)
		try_plain_too(plain, plain_bytes, level, out, result);
	return err;
}
