/* Which backups a prune keeps. */
#include "fs/backup/keep_rule.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT_MAX = 1000000 };

static const struct {
	const char *word;
	/*
	 * Times are in one period if strftime(3) gives the same text for them.
	 */
	const char *format;
} periods[KEEP_PERIODS] = {
	[KEEP_LAST] = { "last", NULL },
	[KEEP_HOURLY] = { "hourly", "%F %H %z" },
	[KEEP_DAILY] = { "daily", "%F" },
	[KEEP_WEEKLY] = { "weekly", "%G %V" },
	[KEEP_MONTHLY] = { "monthly", "%Y %m" },
	[KEEP_YEARLY] = { "yearly", "%Y" },
};

/* Returns KEEP_PERIODS for a word that names none. */
static size_t parse_period(const char *word)
{
	size_t period = 0;

	while (period < KEEP_PERIODS &&
	       strcasecmp(word, periods[period].word) != 0)
		period++;
	return period;
}

/* Returns -1 for a word that is no count. */
static long parse_count(const char *word)
{
	long count = strtol(word, NULL, 10);

	return word[strspn(word, "0123456789")] || count > COUNT_MAX ? -1
								     : count;
}

static char *next_word(char **rest)
{
	char *word;

	do
		word = strsep(rest, " ,=");
	while (word && (!*word || !strcasecmp(word, "and")));
	return word;
}

/* A count and a period may come in either order. */
static bool parse_pairs(char *rest, struct keep_rule *out)
{
	for (const char *first; (first = next_word(&rest));) {
		const char *second = next_word(&rest);

		if (!second)
			return false;

		bool count_leads = parse_count(first) >= 0;
		long count = parse_count(count_leads ? first : second);
		size_t period = parse_period(count_leads ? second : first);
		if (count < 0 || period == KEEP_PERIODS || out->counts[period])
			return false;
		out->counts[period] = count;
	}
	return true;
}

int keep_rule_parse(const char *text, struct keep_rule *out, struct why *why)
{
	const struct keep_rule nothing = { 0 };
	char copy[256];

	*out = nothing;
	if ((size_t)snprintf(copy, sizeof(copy), "%s", text) >= sizeof(copy) ||
	    !parse_pairs(copy, out))
		return why_set(why, -EINVAL,
			       "'%s' is not a rule like '7 daily and 4 weekly',"
			       " with each of last, hourly, daily, weekly,"
			       " monthly and yearly at most once",
			       text);
	if (!memcmp(out, &nothing, sizeof(nothing)))
		return why_set(why, -EINVAL,
			       "the rule '%s' would keep no backup", text);
	return 0;
}

/*
 * A copy of a store has its UUID, and on a cloned machine even its path, but is
 * a store of its own.
 */
static bool is_same_store(const struct manifest *a, const struct manifest *b)
{
	return manifest_is_of(a, b->identity.uuid) &&
	       !strcmp(a->store, b->store) && !strcmp(a->host, b->host);
}

struct period_name {
	char text[48];
};

/* In local time, so that a day ends at the user's midnight. */
static struct period_name period_of(const struct manifest *manifest,
				    const char *format)
{
	time_t seconds = manifest->time_ns / SECOND_NS;
	struct period_name name = { "" };
	struct tm parts;

	strftime(name.text, sizeof(name), format,
		 localtime_r(&seconds, &parts));
	return name;
}

/* What has been seen of one store's backups, going back in time. */
struct tally {
	struct keep_rule left;
	struct period_name last[KEEP_PERIODS];
	bool has_kept_undamaged;
};

static bool keeps(struct tally *tally, const struct manifest *manifest)
{
	/*
	 * Backups of a damaged store must not push out the last one to heal it.
	 */
	bool is_kept = !manifest->damaged_pages && !tally->has_kept_undamaged;

	tally->has_kept_undamaged |= is_kept;
	for (size_t i = 0; i < KEEP_PERIODS; i++) {
		if (!tally->left.counts[i])
			continue;
		if (periods[i].format) {
			struct period_name name =
				period_of(manifest, periods[i].format);

			if (!strcmp(name.text, tally->last[i].text))
				continue;
			tally->last[i] = name;
		}
		tally->left.counts[i]--;
		is_kept = true;
	}
	return is_kept;
}

void keep_rule_apply(const struct keep_rule *rule,
		     const struct manifest *manifests, size_t count,
		     const bool *ignored, bool *kept)
{
	tzset();
	for (size_t newest = 0; newest < count; newest++) {
		struct tally tally = { .left = *rule };
		size_t first = 0;

		while (first < newest &&
		       !is_same_store(&manifests[first], &manifests[newest]))
			first++;
		for (size_t i = newest; first == newest && i < count; i++)
			if (!ignored[i] &&
			    is_same_store(&manifests[i], &manifests[newest]))
				kept[i] = keeps(&tally, &manifests[i]);
	}
}
