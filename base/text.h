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
 * Copies `bytes` as printable UTF-8. Control characters and bytes that are not
 * UTF-8 become \xNN, and so does a backslash that would be taken for the start
 * of one. So different names give different text, and escaping twice is wrong.
 * Cuts the result to fit `capacity`. Returns `out`.
 */
char *text_escape(char *out, size_t capacity, const char *bytes);

/* The same for text that may be escaped already: backslashes stay. */
char *text_printable(char *out, size_t capacity, const char *text);

/* Undoes text_escape(). Returns a string to free, or NULL without memory. */
char *text_unescape(const char *text);

/* asprintf(3) as an expression: a string to free, or NULL without memory. */
PRINTF_LIKE(1, 2) char *text_format(const char *format, ...);

#endif
