/*
 * Filtered runs: the filter's byte, and then one zstd frame of what the filter
 * makes of the run. Threads and errors are as in solid.h.
 */
#ifndef CPU_REF_FILTERED_H
#define CPU_REF_FILTERED_H

#include "cpu_ref/encodings.h"
#include "cpu_ref/filter.h"

enum { FILTERED_HEADER_BYTES = 1 };

/* The filter that helps zstd on a sample of the run, or FILTER_NONE. */
uint8_t filtered_choose(const uint8_t *plain, size_t plain_bytes);

/* Encodes with a given filter, which must be valid. */
int filtered_encode_with(uint8_t filter, const void *plain, size_t plain_bytes,
			 int level, void *out, size_t capacity,
			 size_t *size_out);

/* Also gives -ENOSPC if filtered_choose() finds no filter. */
solid_encode_fn filtered_encode;
solid_decode_fn filtered_decode;

#endif
