/* In the SQL, `mode >> 12` is an entry's type: 4 a directory, 8 a file. */
#include "meta/rules.h"

#include "meta/db.h"

/* clang-format off */
#define IS_DIRECTORY " mode >> 12 = 4 "
#define HAS_NO_INODE(column) " " column " NOT IN (SELECT ino FROM inode) "
#define SPAN " ((size + 4095) >> 12) "
#define MAPPED                                                                 \
	" (SELECT ifnull(sum(count), 0) FROM extent"                           \
	" WHERE extent.ino = inode.ino) "
#define CHILDREN " FROM dirent WHERE dirent.parent = inode.ino "
#define FIND(from) "SELECT DISTINCT ino FROM " from " ORDER BY ino"

/* An inode that repair invents gets the root's owner and times. */
#define MAKE_INODES(mode, nlink, size, pages, from)                            \
	"INSERT INTO inode SELECT made.ino, " mode ", " nlink                  \
	", uid, gid, " size ", " pages ", 0, 0, mtime, 0, mtime, 0, mtime, 0," \
	" 0, NULL, NULL FROM (" from ") AS made, inode WHERE inode.ino = 1"

#define ORPHANS " nlink = 0 AND ino NOT IN (SELECT ino FROM dirent) "

#define DANGLING                                                               \
	"dirent WHERE (type <> 4 AND" HAS_NO_INODE("ino") ") OR"               \
	" (SELECT NOT" IS_DIRECTORY "FROM inode WHERE ino = dirent.parent)"

#define MISSING_DIRECTORIES                                                    \
	"SELECT ino FROM dirent WHERE type = 4 AND" HAS_NO_INODE("ino")        \
	"UNION SELECT parent FROM dirent WHERE" HAS_NO_INODE("parent")         \
	"UNION SELECT 1 WHERE" HAS_NO_INODE("1")

#define TRUE_TYPE " (SELECT mode >> 12 FROM inode WHERE ino = dirent.ino) "

#define SECOND_NAMES                                                           \
	"(SELECT ino, parent, cookie, row_number() OVER (PARTITION BY ino"     \
	" ORDER BY cookie) AS nth FROM dirent WHERE type = 4) WHERE nth > 1"

#define IN_LOOPS                                                               \
	"dirent WHERE type = 4 AND ino NOT IN (WITH RECURSIVE reached(ino) AS" \
	" (SELECT ino FROM inode WHERE" IS_DIRECTORY "AND ino NOT IN"          \
	" (SELECT ino FROM dirent WHERE type = 4) UNION SELECT dirent.ino"     \
	" FROM reached CROSS JOIN dirent ON parent = reached.ino"              \
	" WHERE type = 4) SELECT ino FROM reached)"

#define STRAY_EXTENTS                                                          \
	"extent WHERE (SELECT mode >> 12 FROM inode WHERE ino = extent.ino)"   \
	" <> 8"

#define OVERLAPPING                                                            \
	"extent AS a CROSS JOIN extent AS b USING (ino) WHERE a.count > 1"     \
	" AND b.page > a.page AND b.page < a.page + a.count"

#define RUNLESS " run <> 0 AND run NOT IN (SELECT id FROM run) "

#define END_PAGE " (SELECT" SPAN "FROM inode WHERE ino = extent.ino) "
#define CUT_AT_END(condition)                                                  \
	"DELETE FROM extent WHERE " condition " AND page >=" END_PAGE ";"      \
	"UPDATE extent SET count =" END_PAGE "- page WHERE " condition         \
	" AND page + count >" END_PAGE
#define TRIMMING                                                               \
	" (SELECT trimming FROM inode WHERE ino = extent.ino) "

#define NAME_COUNTS " (SELECT ino, count(*) AS names FROM dirent GROUP BY ino) "
#define TRUE_LINKS " (SELECT 2 + count(*)" CHILDREN "AND type = 4) "
#define TRUE_ENTRIES " (SELECT count(*)" CHILDREN ") "

const struct meta_rule meta_rules[RULE_COUNT] = {
	[RULE_ORPHAN] = {
		.fix_sql = "DELETE FROM extent WHERE ino IN"
			   " (SELECT ino FROM inode WHERE" ORPHANS ");"
			   "DELETE FROM inode WHERE" ORPHANS,
	},
	[RULE_DANGLING_ENTRY] = {
		.fault = "a name has no inode, or is in no directory",
		.remedy = "removed a name whose file is gone",
		.loses = true,
		.removes_names = true,
		.find_sql = FIND(DANGLING),
		.fix_sql = "DELETE FROM " DANGLING,
	},
	[RULE_MISSING_DIRECTORY] = {
		.fault = "a directory has no inode",
		.remedy = "made a directory anew, without its attributes",
		.loses = true,
		.find_sql = FIND("(" MISSING_DIRECTORIES ")"),
		.fix_sql = MAKE_INODES("0x41c0", "2", "0", "0",
				       MISSING_DIRECTORIES),
	},
	[RULE_MISSING_FILE] = {
		.fault = "an extent has no inode",
		.remedy = "made a file for stray pages, guessing its size",
		.loses = true,
		.find_sql = FIND("extent WHERE" HAS_NO_INODE("ino")),
		.fix_sql = MAKE_INODES("0x8180", "1", "span << 12", "span",
			"SELECT ino, max(page + count) AS span FROM extent"
			" WHERE" HAS_NO_INODE("ino") "GROUP BY ino"),
	},
	[RULE_ENTRY_TYPE] = {
		.fault = "an entry has the wrong type",
		.remedy = "corrected the type of an entry",
		.find_sql = FIND("dirent WHERE type <>" TRUE_TYPE),
		.fix_sql = "UPDATE dirent SET type =" TRUE_TYPE
			   "WHERE type <>" TRUE_TYPE,
	},
	[RULE_SECOND_NAME] = {
		.fault = "a directory has several names",
		.remedy = "removed the other names of a directory",
		.find_sql = FIND(SECOND_NAMES),
		.fix_sql = "DELETE FROM dirent WHERE (parent, cookie) IN"
			   " (SELECT parent, cookie FROM " SECOND_NAMES ")",
	},
	[RULE_LOOP] = {
		.fault = "a directory is inside itself, or in one that is",
		.remedy = "took a directory out of a loop",
		.removes_names = true,
		.find_sql = FIND(IN_LOOPS),
		.fix_sql = "DELETE FROM " IN_LOOPS,
	},
	[RULE_STRAY_EXTENT] = {
		.fault = "what is no regular file has extents",
		.remedy = "removed the extents of what is no regular file",
		.find_sql = FIND(STRAY_EXTENTS),
		.fix_sql = "DELETE FROM " STRAY_EXTENTS,
	},
	/* Raise `pages`, so that RULE_MISSING_EXTENT marks the gaps as lost. */
	[RULE_OVERLAP] = {
		.fault = "extents overlap",
		.remedy = "removed extents that overlapped",
		.loses = true,
		.find_sql = FIND(OVERLAPPING),
		.fix_sql = "UPDATE inode SET pages = 1 +" MAPPED "WHERE ino IN"
			   " (SELECT ino FROM " OVERLAPPING ");"
			   "DELETE FROM extent WHERE (ino, page) IN"
			   " (SELECT ino, a.page FROM " OVERLAPPING
			   " UNION SELECT ino, b.page FROM " OVERLAPPING ")",
	},
	[RULE_MISSING_RUN] = {
		.fault = "an extent has no run",
		.remedy = "marked as lost the pages whose run is gone",
		.loses = true,
		.find_sql = FIND("extent WHERE" RUNLESS),
		.fix_sql = "UPDATE extent SET run = 0, run_index = 0"
			   " WHERE" RUNLESS,
	},
	[RULE_MISSING_EXTENT] = {
		.fault = "a file lacks extents",
		.remedy = "marked the gaps of a file as lost",
		.loses = true,
		.find_sql = FIND("inode WHERE mode >> 12 = 8 AND nlink"
				 " AND pages >" MAPPED),
	},
	[RULE_NAMELESS] = {
		.fault = "an inode has no name",
		.remedy = "gave a name to what had none",
		.find_sql = FIND("inode WHERE nlink AND ino > 1"
				 " AND ino NOT IN (SELECT ino FROM dirent)"),
	},
	[RULE_PARENT] = {
		.fault = "a directory has the wrong parent",
		.remedy = "corrected the parent of a directory",
		.find_sql = FIND("dirent CROSS JOIN inode USING (ino) WHERE"
				 " type = 4 AND dirent.parent <> inode.parent"),
		.fix_sql = "UPDATE inode SET parent = dirent.parent FROM dirent"
			   " WHERE type = 4 AND dirent.ino = inode.ino",
	},
	[RULE_PAST_END] = {
		.fault = "a file has pages past its end",
		.remedy = "removed the pages past the end of a file",
		.loses = true,
		.find_sql = FIND("extent CROSS JOIN inode USING (ino) WHERE nlink"
				 " AND NOT trimming AND page + count >" SPAN),
		.fix_sql = CUT_AT_END("NOT" TRIMMING),
	},
	[RULE_TRIMMING] = {
		.fix_sql = CUT_AT_END(TRIMMING) ";"
			   "UPDATE inode SET trimming = 0, pages =" MAPPED
			   "WHERE trimming",
	},
	[RULE_PAGE_COUNT] = {
		.fault = "a file's count of pages is wrong",
		.remedy = "corrected a count of pages",
		.find_sql = FIND("inode WHERE nlink AND pages <>" MAPPED),
		.fix_sql = "UPDATE inode SET pages =" MAPPED
			   "WHERE pages <>" MAPPED,
	},
	[RULE_LINK_COUNT] = {
		.fault = "a count of links is wrong",
		.remedy = "corrected a count of links",
		.find_sql = FIND(NAME_COUNTS "CROSS JOIN inode USING (ino)"
				 " WHERE NOT" IS_DIRECTORY "AND nlink <> names"
				 " OR nlink = 0"),
		.fix_sql = "UPDATE inode SET nlink = names FROM" NAME_COUNTS
			   "AS named WHERE named.ino = inode.ino"
			   " AND (NOT" IS_DIRECTORY "OR nlink = 0)",
	},
	[RULE_DIRECTORY_COUNTS] = {
		.fault = "a directory's counts are wrong",
		.remedy = "corrected the counts of a directory",
		.find_sql = FIND("inode WHERE" IS_DIRECTORY "AND"
				 " (nlink AND nlink <>" TRUE_LINKS
				 "OR size <>" TRUE_ENTRIES ")"),
		.fix_sql = "UPDATE inode SET nlink =" TRUE_LINKS ","
			   " size =" TRUE_ENTRIES "WHERE" IS_DIRECTORY,
	},
};
/* clang-format on */

int meta_rule_find(struct meta_db *db, enum rule_id rule,
		   meta_rule_visit *visit, void *arg)
{
	if (!meta_rules[rule].find_sql)
		return 0;

	sqlite3_stmt *stmt = DB_QUERY(db, meta_rules[rule].find_sql);
	int err = 0;

	while (!err && db_row(stmt))
		err = visit(arg, db_int(stmt, 0));
	return db_finish(db, stmt, err);
}

int meta_rule_fix(struct meta_db *db, enum rule_id rule)
{
	return db_exec(db, meta_rules[rule].fix_sql);
}

int meta_drop_names(struct meta_db *db, uint64_t ino)
{
	return db_run(db,
		      DB_QUERY(db, "DELETE FROM dirent WHERE ino = ?1", ino));
}
