#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>

enum { ESCAPE_BYTES = sizeof("\\xNN") - 1 };

static bool starts_with_escape(const uint8_t *text)
{
	return text[0] == '\\' && text[1] == 'x' && isxdigit(text[2]) &&
	       isxdigit(text[3]);
}

static char *escape(char *out, size_t capacity, const char *bytes,
		    bool keeps_escapes)
{
	const uint8_t *in = (const uint8_t *)bytes;
	size_t left = strlen(bytes), used = 0;

	while (left && used + ESCAPE_BYTES < capacity) {
		ucs4_t character;
		int size = u8_mbtoucr(&character, in, left);

		if (size > 0 && !uc_is_cntrl(character) &&
		    (keeps_escapes || !starts_with_escape(in))) {
			memcpy(out + used, in, size);
			used += size;
		} else {
			size = 1;
			used += sprintf(out + used, "\\x%02x", *in);
		}
		in += size;
		left -= size;
	}
	out[used] = '\0';
	return out;
}

char *text_escape(char *out, size_t capacity, const char *bytes)
{
	return escape(out, capacity, bytes, false);
}

char *text_printable(char *out, size_t capacity, const char *text)
{
	return escape(out, capacity, text, true);
}

char *text_unescape(const char *text)
{
	char *bytes = malloc(strlen(text) + 1), *out = bytes;

	if (!bytes)
		return NULL;
	while (*text) {
		if (starts_with_escape((const uint8_t *)text)) {
			*out++ = (char)strtoul((char[]){ text[2], text[3], 0 },
					       NULL, 16);
			text += ESCAPE_BYTES;
		} else {
			*out++ = *text++;
		}
	}
	*out = '\0';
	return bytes;
}

char *text_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	int size = vasprintf(&text, format, args);
	va_end(args);
	return size < 0 ? NULL : text;
}
