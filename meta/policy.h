/*
 * A policy says how a file's data is to be stored. It has three layers, and
 * each setting comes from the first layer that has it: the file's own policy,
 * the mount's options, and the store's default.
 *
 * A file or directory keeps its own policy as text in an extended attribute,
 * and the store keeps its default in the counter table. Programs that know
 * nothing of policies leave both alone. Format: docs/format.md, "Policies".
 *
 * Nothing here takes a lock.
 */
#ifndef META_POLICY_H
#define META_POLICY_H

#include "base/log.h"
#include "meta/rows.h"

#define POLICY_XATTR "user.pleatfs.policy"

/* The values of these two enums are stored. */
enum policy_codec {
	POLICY_CODEC_AUTO = 1,
	POLICY_CODEC_LZ4,
	POLICY_CODEC_ZSTD,
};
enum policy_solid { POLICY_SOLID_ALLOW = 1, POLICY_SOLID_NEVER };

enum {
	POLICY_LEVEL_MAX = 22,
	POLICY_WRITE_LEVEL = 3,
	POLICY_OPTIMIZE_LEVEL = 9,
	POLICY_AGE_OFF = -1,
	POLICY_NEW_STORE_AGE_S = 600,
};

/* A field that is 0 is not set. */
struct policy {
	enum policy_codec codec; /* for writing */
	int codec_level;	 /* set exactly when the codec is zstd */
	int level;		 /* for optimizing */
	int64_t age_s;		 /* before a mount optimizes a file */
	enum policy_solid solid;
};

enum policy_setting {
	POLICY_CODEC,
	POLICY_LEVEL,
	POLICY_AGE,
	POLICY_SOLID,
	POLICY_SETTINGS
};

/* Returns "codec", "level", "age" or "solid". */
const char *policy_setting_name(enum policy_setting setting);

/*
 * Reads one setting's value, in any letter case. A bad value gives -EINVAL and
 * a message that names the valid ones, and leaves `policy` as it was.
 */
int policy_parse_setting(struct policy *policy, enum policy_setting setting,
			 const char *value, struct why *why);

/*
 * Reads any bytes as text like "codec=zstd:3,age=1h". If some of it is not
 * understood it gives -EINVAL, and `out` still has the rest.
 */
int policy_parse(const void *text, size_t size, struct policy *out);

struct policy_text {
	char text[96];
};

/* Both give what the parsers read, and "" for what is not set. */
struct policy_text policy_format_setting(const struct policy *policy,
					 enum policy_setting setting);
struct policy_text policy_format(const struct policy *policy);

/* Returns a mask with the bit `1 << setting` for each setting that it has. */
unsigned policy_settings(const struct policy *policy);

/*
 * Copies the settings in the mask `settings`, including those that are unset.
 */
void policy_assign(struct policy *to, const struct policy *from,
		   unsigned settings);

/* Returns `upper`, with the settings that it lacks taken from `lower`. */
struct policy policy_over(const struct policy *upper,
			  const struct policy *lower);

/* Returns the inode's own policy over `base`. */
struct policy policy_of_inode(const struct meta_inode *inode,
			      const struct policy *base);

static inline int policy_optimize_level(const struct policy *policy)
{
	return policy->level ?: POLICY_OPTIMIZE_LEVEL;
}

/* The store's default. A counter with no meaning here counts as not set. */
struct policy policy_from_counters(const struct meta_counters *counters);
void policy_to_counters(const struct policy *policy,
			struct meta_counters *counters);

/*
 * Needs a transaction that changes the store's default or a file's policy.
 * Stores the default, and counts the change.
 */
void policy_record_change(struct meta_db *db, const struct policy *stored);

#endif
