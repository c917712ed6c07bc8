#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>

char *text_escape(char *out, size_t capacity, const char *bytes)
{
	const uint8_t *in = (const uint8_t *)bytes;
	size_t left = strlen(bytes), used = 0;

	while (left && used + sizeof("\\xNN") <= capacity) {
		ucs4_t character;
		int size = u8_mbtoucr(&character, in, left);

		if (size > 0 && !uc_is_cntrl(character)) {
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

char *text_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	int size = vasprintf(&text, format, args);
	va_end(args);
	return size < 0 ? NULL : text;
}
