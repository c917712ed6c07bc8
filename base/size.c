#include "base/size.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

int size_parse(const char *text, uint64_t *bytes_out)
{
	static const char prefixes[] = "KMGTP";
	char *unit;
	double bytes = strtod(text, &unit);

	/* strtod() would also take signs, exponents and hexadecimal. */
	if (unit == text || unit != text + strspn(text, "0123456789."))
		return -EINVAL;
	unit += strspn(unit, " ");

	const char *prefix =
		*unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
	const char *rest = prefix ? unit + 1 : unit;
	bool is_decimal = !strcasecmp(rest, "B");

	if (*rest && !is_decimal && (!prefix || strcasecmp(rest, "iB") != 0))
		return -EINVAL;
	for (const char *at = prefixes; prefix && at <= prefix; at++)
		bytes *= is_decimal ? 1000 : 1024;
	if (bytes > 0x1p62)
		return -EINVAL;
	*bytes_out = (uint64_t)bytes;
	return 0;
}
