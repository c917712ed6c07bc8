/*
 * Turns file names, which are arbitrary bytes, into text that is safe to show.
 */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stddef.h>

#include "base/util.h"

/* Capacity that always holds the result of text_escape(). */
#define TEXT_ESCAPED_BYTES(size) (4 * (size) + 1)

/*
 * Copies `bytes` as printable UTF-8: control characters and bytes that are
 * not UTF-8 become \xNN. Cuts the result to fit `capacity`. Returns `out`.
 */
char *text_escape(char *out, size_t capacity, const char *bytes);

/* asprintf(3) as an expression: a string to free, or NULL without memory. */
PRINTF_LIKE(1, 2) char *text_format(const char *format, ...);

#endif
