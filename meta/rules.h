/*
 * The rules that must hold between inodes, entries, extents and runs, and a fix
 * for each. Rows must be well formed: see meta/audit.h. Fixes are applied in
 * the order of the rules, in the open transaction of a new database. They do
 * not update the counters or the pack table.
 */
#ifndef META_RULES_H
#define META_RULES_H

#include "meta/rows.h"

enum rule_id {
	RULE_ORPHAN,
	RULE_DANGLING_ENTRY,
	RULE_MISSING_DIRECTORY,
	RULE_MISSING_FILE,
	RULE_ENTRY_TYPE,
	RULE_SECOND_NAME,
	RULE_LOOP,
	RULE_STRAY_EXTENT,
	RULE_OVERLAP,
	RULE_MISSING_RUN,
	RULE_MISSING_EXTENT, /* the caller's to fix */
	RULE_NAMELESS,	     /* likewise */
	RULE_PARENT,
	RULE_PAST_END,
	RULE_TRIMMING,
	RULE_PAGE_COUNT,
	RULE_LINK_COUNT,
	RULE_DIRECTORY_COUNTS,
	RULE_COUNT
};

struct meta_rule {
	const char *fault;  /* NULL if a crash may leave this state */
	const char *remedy; /* in the past tense */
	bool loses;	    /* the remedy gives something up */
	bool removes_names; /* so paths are to be found before it */
	const char *find_sql, *fix_sql;
};

extern const struct meta_rule meta_rules[RULE_COUNT];

typedef int meta_rule_visit(void *arg, uint64_t ino);

/* Visits each inode that breaks the rule, once, in ascending order. */
int meta_rule_find(struct meta_db *db, enum rule_id rule,
		   meta_rule_visit *visit, void *arg);
int meta_rule_fix(struct meta_db *db, enum rule_id rule);

/* Removes every name of an inode. Slow. */
int meta_drop_names(struct meta_db *db, uint64_t ino);

#endif
