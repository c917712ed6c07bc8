#include "base/duration.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

enum { HOUR = 3600, DAY = 24 * HOUR, YEAR = 365 * DAY };

/*
 * Any prefix of a name is accepted, and the first match wins. So "m" means
 * minutes.
 */
static const struct unit {
	const char *name;
	int seconds;
} units[] = {
	{ "seconds", 1 },  { "secs", 1 },	 { "minutes", 60 },
	{ "mins", 60 },	   { "hours", HOUR },	 { "hrs", HOUR },
	{ "days", DAY },   { "weeks", 7 * DAY }, { "months", 30 * DAY },
	{ "years", YEAR },
};

static const char *skip_spaces(const char *text)
{
	return text + strspn(text, " \t");
}

/*
 * Reads a unit and advances `*text` past it. Returns the unit's length in
 * seconds, or 0 if there is no valid unit.
 */
static int read_unit(const char **text)
{
	const char *word = skip_spaces(*text);
	size_t length = 0;

	while (isalpha((unsigned char)word[length]))
		length++;
	*text = skip_spaces(word + length);
	/*
	 * "M" is refused, because it means months to systemd and minutes to
	 * other programs.
	 */
	if (length == 1 && word[0] == 'M')
		return 0;
	for (size_t i = 0; length && i < ARRAY_COUNT(units); i++)
		if (!strncasecmp(word, units[i].name, length))
			return units[i].seconds;
	return 0;
}

int duration_parse(const char *text, int64_t *seconds_out)
{
	double total = 0;

	for (text = skip_spaces(text); strcmp(text, "0") != 0;) {
		char *end = NULL;
		double count = strtod(text, &end);

		/*
		 * Refuse the signs, exponents, hex and "nan" that strtod()
		 * takes.
		 */
		if (end == text || end != text + strspn(text, "0123456789."))
			return -EINVAL;
		text = end;

		int seconds = read_unit(&text);
		total += count * seconds;
		if (!seconds || total > (double)DURATION_SECONDS_MAX)
			return -EINVAL;
		if (!*text)
			break;
	}
	*seconds_out = (int64_t)total;
	return 0;
}

void duration_format(char *text, size_t capacity, int64_t seconds)
{
	static const struct unit shown[] = {
		{ "d", DAY }, { "h", HOUR }, { "min", 60 }, { "s", 1 }
	};
	const struct unit *unit = shown;

	while (seconds % unit->seconds)
		unit++;
	snprintf(text, capacity, "%lld%s", (long long)seconds / unit->seconds,
		 unit->name);
}
