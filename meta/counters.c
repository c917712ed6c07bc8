/* The counter table. A counter with no row is 0. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "meta/db.h"

static const char *const names[COUNTER_PAGES] = {
	[COUNTER_COMMIT] = "commit",
	[COUNTER_COPIED] = "copied",
	[COUNTER_IN_USE] = "in_use",
	[COUNTER_NEXT_INO] = "next_ino",
	[COUNTER_NEXT_COOKIE] = "next_cookie",
	[COUNTER_NEXT_RUN] = "next_run",
	[COUNTER_NEXT_PACK] = "next_pack",
	[COUNTER_OPEN_PACK] = "open_pack",
	[COUNTER_POLICY_CODEC] = "policy_codec",
	[COUNTER_POLICY_CODEC_LEVEL] = "policy_codec_level",
	[COUNTER_POLICY_LEVEL] = "policy_level",
	[COUNTER_POLICY_AGE] = "policy_age",
	[COUNTER_POLICY_SOLID] = "policy_solid",
	[COUNTER_POLICY_CHANGES] = "policy_changes",
	[COUNTER_OPTIMIZER_RUN] = "optimizer_run",
	[COUNTER_OPTIMIZER_KEY] = "optimizer_key",
	[COUNTER_OPTIMIZER_SAVED] = "optimizer_saved",
	[COUNTER_CAP_BYTES] = "policy_size",
	[COUNTER_INODES] = "inodes",
	[COUNTER_FILES] = "files",
	[COUNTER_LOGICAL_BYTES] = "logical_bytes",
	[COUNTER_PACK_BYTES] = "pack_bytes",
	[COUNTER_SHARED_BYTES] = "shared_bytes",
};

/* Each codec has two counters, which are named after its id. */
static char codec_names[2 * CODEC_COUNT][sizeof("pages_-2147483648")];

static void make_codec_names(void)
{
	for (int codec = 0; codec < CODEC_COUNT; codec++) {
		snprintf(codec_names[codec], sizeof(*codec_names), "pages_%d",
			 codec);
		snprintf(codec_names[COUNTER_BYTES - COUNTER_PAGES + codec],
			 sizeof(*codec_names), "bytes_%d", codec);
	}
}

const char *meta_counter_name(enum counter counter)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (counter < COUNTER_PAGES)
		return names[counter];
	pthread_once(&once, make_codec_names);
	return codec_names[counter - COUNTER_PAGES];
}

int meta_counters_get(struct meta_db *db, struct meta_counters *out)
{
	sqlite3_stmt *stmt = DB_QUERY(db, "SELECT name, value FROM counter");
	int err = 0;

	*out = (struct meta_counters){ 0 };
	while (db_row(stmt)) {
		const char *name = (const char *)sqlite3_column_text(stmt, 0);

		for (int i = 0; name && i < COUNTER_COUNT; i++)
			if (!strcmp(name, meta_counter_name(i)))
				out->of[i] = db_int(stmt, 1);
	}
	for (int i = COUNTER_NEXT_INO; i <= COUNTER_OPEN_PACK; i++)
		if (!out->of[i] || out->of[i] >= META_ID_LIMIT)
			err = -EIO;
	return db_finish(db, stmt, err);
}

uint64_t meta_stored_bytes(const struct meta_counters *counters)
{
	uint64_t bytes = 0;

	for (int codec = 0; codec < CODEC_COUNT; codec++)
		bytes += counters->of[COUNTER_BYTES + codec];
	return bytes;
}

int db_counters_save(struct meta_db *db, const struct meta_counters *before)
{
	int err = 0;

	for (int i = 0; !err && i < COUNTER_COUNT; i++) {
		if (db->counters.of[i] == before->of[i])
			continue;

		sqlite3_stmt *stmt =
			DB_QUERY(db, "REPLACE INTO counter VALUES (?2, ?1)",
				 db->counters.of[i]);
		sqlite3_bind_text(stmt, 2, meta_counter_name(i), -1,
				  SQLITE_STATIC);
		err = db_run(db, stmt);
	}
	return err;
}
