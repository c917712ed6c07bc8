#include "base/size.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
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

struct size_text size_format(uint64_t bytes)
{
	static const char units[] = "KMGTPE";
	struct size_text size;
	double value = (double)bytes / 1024;
	int unit = 0;

	while (value >= 1024) {
		value /= 1024;
		unit++;
	}

	/* Show three significant digits. */
	int decimals = value < 10 ? 2 : value < 100 ? 1 : 0;
	if (bytes < 1024)
		snprintf(size.text, sizeof(size.text), "%" PRIu64 " B", bytes);
	else
		snprintf(size.text, sizeof(size.text), "%.*f %ciB", decimals,
			 value, units[unit]);
	return size;
}
