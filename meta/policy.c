#include "meta/policy.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/duration.h"
#include "meta/db.h"
#include "meta/xattr_blob.h"

enum { TEXT_BYTES_MAX = 255 };

static const char *const setting_names[POLICY_SETTINGS] = {
	[POLICY_CODEC] = "codec",
	[POLICY_LEVEL] = "level",
	[POLICY_AGE] = "age",
	[POLICY_SOLID] = "solid",
};

static const char *const codec_names[] = {
	"",
	[POLICY_CODEC_AUTO] = "auto",
	[POLICY_CODEC_LZ4] = "lz4",
	[POLICY_CODEC_ZSTD] = "zstd",
};

static const char *const solid_names[] = {
	"",
	[POLICY_SOLID_ALLOW] = "allow",
	[POLICY_SOLID_NEVER] = "never",
};

/* Returns the index of `name`, or -1. */
static int find_name(const char *const *names, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (!strcasecmp(name, names[i]))
			return (int)i;
	return -1;
}

const char *policy_setting_name(enum policy_setting setting)
{
	return setting_names[setting];
}

/* Returns 0 unless `text` is a valid level. */
static int read_level(const char *text)
{
	char *end;
	long level = strtol(text, &end, 10);

	return !*end && level >= 1 && level <= POLICY_LEVEL_MAX ? (int)level
								: 0;
}

static int parse_codec(struct policy *policy, const char *value,
		       struct why *why)
{
	int codec = find_name(codec_names, ARRAY_COUNT(codec_names), value);
	int level = codec == POLICY_CODEC_ZSTD ? POLICY_WRITE_LEVEL : 0;

	if (!strncasecmp(value, "zstd:", strlen("zstd:"))) {
		level = read_level(value + strlen("zstd:"));
		codec = level ? POLICY_CODEC_ZSTD : 0;
	}
	if (codec <= 0)
		return why_set(why, -EINVAL,
			       "unknown codec '%s'; choose auto, lz4, zstd, or"
			       " zstd:LEVEL with a level from 1 to %d",
			       value, POLICY_LEVEL_MAX);
	policy->codec = codec;
	policy->codec_level = level;
	return 0;
}

static int parse_level(struct policy *policy, const char *value,
		       struct why *why)
{
	if (!read_level(value))
		return why_set(why, -EINVAL,
			       "bad level '%s'; choose a number from 1 to %d",
			       value, POLICY_LEVEL_MAX);
	policy->level = read_level(value);
	return 0;
}

static int parse_age(struct policy *policy, const char *value, struct why *why)
{
	int64_t age_s = POLICY_AGE_OFF;

	/* A bare 0 is refused, since it may mean "off" as well as "at once". */
	if (strcasecmp(value, "off") != 0 &&
	    (!strcmp(value, "0") || duration_parse(value, &age_s)))
		return why_set(why, -EINVAL,
			       "bad age '%s'; choose off, or a number and a"
			       " unit, as in 30s, 10min, 12h, 7d or 2w",
			       value);
	/* 0 means "not set", so the shortest age is one second. */
	policy->age_s = age_s ?: 1;
	return 0;
}

static int parse_solid(struct policy *policy, const char *value,
		       struct why *why)
{
	int solid = find_name(solid_names, ARRAY_COUNT(solid_names), value);

	if (solid <= 0)
		return why_set(
			why, -EINVAL,
			"bad value '%s' for solid; choose allow or never",
			value);
	policy->solid = solid;
	return 0;
}

int policy_parse_setting(struct policy *policy, enum policy_setting setting,
			 const char *value, struct why *why)
{
	static int (*const parsers[POLICY_SETTINGS])(
		struct policy *, const char *, struct why *) = {
		[POLICY_CODEC] = parse_codec,
		[POLICY_LEVEL] = parse_level,
		[POLICY_AGE] = parse_age,
		[POLICY_SOLID] = parse_solid,
	};

	return parsers[setting](policy, value, why);
}

int policy_parse(const void *text, size_t size, struct policy *out)
{
	char copy[TEXT_BYTES_MAX + 1], *rest = NULL;
	int err = 0;

	*out = (struct policy){ 0 };
	if (size > TEXT_BYTES_MAX || memchr(text, 0, size))
		return -EINVAL;
	*(char *)mempcpy(copy, text, size) = '\0';
	for (char *value = strtok_r(copy, ",", &rest); value;
	     value = strtok_r(NULL, ",", &rest)) {
		int setting = find_name(setting_names, POLICY_SETTINGS,
					strsep(&value, "="));

		if (setting < 0 || !value ||
		    policy_parse_setting(out, setting, value, NULL))
			err = -EINVAL;
	}
	return err;
}

struct policy_text policy_format_setting(const struct policy *policy,
					 enum policy_setting setting)
{
	struct policy_text out = { "" };
	const size_t capacity = sizeof(out.text);

	if (!(policy_settings(policy) & 1U << setting))
		return out;
	if (setting == POLICY_CODEC && policy->codec == POLICY_CODEC_ZSTD)
		snprintf(out.text, capacity, "zstd:%d", policy->codec_level);
	else if (setting == POLICY_CODEC)
		snprintf(out.text, capacity, "%s", codec_names[policy->codec]);
	else if (setting == POLICY_LEVEL)
		snprintf(out.text, capacity, "%d", policy->level);
	else if (setting == POLICY_SOLID)
		snprintf(out.text, capacity, "%s", solid_names[policy->solid]);
	else if (policy->age_s == POLICY_AGE_OFF)
		snprintf(out.text, capacity, "off");
	else
		duration_format(out.text, capacity, policy->age_s);
	return out;
}

struct policy_text policy_format(const struct policy *policy)
{
	struct policy_text out = { "" };
	size_t size = 0;

	for (int setting = 0; setting < POLICY_SETTINGS; setting++)
		if (policy_settings(policy) & 1U << setting)
			size += snprintf(
				out.text + size, sizeof(out.text) - size,
				"%s%s=%s", size ? "," : "",
				setting_names[setting],
				policy_format_setting(policy, setting).text);
	return out;
}

unsigned policy_settings(const struct policy *policy)
{
	return (policy->codec ? 1U << POLICY_CODEC : 0) |
	       (policy->level ? 1U << POLICY_LEVEL : 0) |
	       (policy->age_s ? 1U << POLICY_AGE : 0) |
	       (policy->solid ? 1U << POLICY_SOLID : 0);
}

void policy_assign(struct policy *to, const struct policy *from,
		   unsigned settings)
{
	if (settings & 1U << POLICY_CODEC) {
		to->codec = from->codec;
		to->codec_level = from->codec_level;
	}
	if (settings & 1U << POLICY_LEVEL)
		to->level = from->level;
	if (settings & 1U << POLICY_AGE)
		to->age_s = from->age_s;
	if (settings & 1U << POLICY_SOLID)
		to->solid = from->solid;
}

struct policy policy_over(const struct policy *upper,
			  const struct policy *lower)
{
	struct policy both = *lower;

	policy_assign(&both, upper, policy_settings(upper));
	return both;
}

struct policy policy_of_inode(const struct meta_inode *inode,
			      const struct policy *base)
{
	struct xattr xattr;
	struct policy own;

	if (!xattr_blob_find(&inode->xattrs, POLICY_XATTR, &xattr))
		return *base;
	/* A later release may have added settings, so errors are ignored. */
	policy_parse(xattr.value, xattr.value_bytes, &own);
	return policy_over(&own, base);
}

static int64_t at_most(uint64_t counter, uint64_t most)
{
	return counter <= most ? (int64_t)counter : 0;
}

struct policy policy_from_counters(const struct meta_counters *counters)
{
	const uint64_t *of = counters->of;
	struct policy policy = {
		.codec = at_most(of[COUNTER_POLICY_CODEC], POLICY_CODEC_ZSTD),
		.level = at_most(of[COUNTER_POLICY_LEVEL], POLICY_LEVEL_MAX),
		.age_s = at_most(of[COUNTER_POLICY_AGE], DURATION_SECONDS_MAX),
		.solid = at_most(of[COUNTER_POLICY_SOLID], POLICY_SOLID_NEVER),
	};

	if ((int64_t)of[COUNTER_POLICY_AGE] == POLICY_AGE_OFF)
		policy.age_s = POLICY_AGE_OFF;
	if (policy.codec == POLICY_CODEC_ZSTD)
		policy.codec_level = at_most(of[COUNTER_POLICY_CODEC_LEVEL],
					     POLICY_LEVEL_MAX)
					     ?: POLICY_WRITE_LEVEL;
	return policy;
}

void policy_to_counters(const struct policy *policy,
			struct meta_counters *counters)
{
	counters->of[COUNTER_POLICY_CODEC] = policy->codec;
	counters->of[COUNTER_POLICY_CODEC_LEVEL] = policy->codec_level;
	counters->of[COUNTER_POLICY_LEVEL] = policy->level;
	counters->of[COUNTER_POLICY_AGE] = policy->age_s;
	counters->of[COUNTER_POLICY_SOLID] = policy->solid;
}

void policy_record_change(struct meta_db *db, const struct policy *stored)
{
	policy_to_counters(stored, &db->counters);
	db->counters.of[COUNTER_POLICY_CHANGES]++;
}
