/* The two codecs that encode nothing: holes and raw pages. */
#include <errno.h>
#include <string.h>

#include "cpu_ref/encodings.h"

int zero_page_decode(const uint8_t *encoded, size_t encoded_bytes,
		     uint8_t param, uint8_t *plain, size_t plain_bytes)
{
	(void)encoded;
	if (param || encoded_bytes)
		return -EIO;
	memset(plain, 0, plain_bytes);
	return 0;
}

int raw_page_decode(const uint8_t *encoded, size_t encoded_bytes, uint8_t param,
		    uint8_t *plain, size_t plain_bytes)
{
	if (param || encoded_bytes != plain_bytes)
		return -EIO;
	memcpy(plain, encoded, plain_bytes);
	return 0;
}
