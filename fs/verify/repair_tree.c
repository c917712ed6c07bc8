/* Makes salvaged rows a tree again, and says what that took. */
#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fs/scan/scan.h"
#include "fs/verify/repair_steps.h"
#include "meta/audit.h"
#include "meta/rules.h"

#define LOST_AND_FOUND "lost+found"

/* A lost extent covers one segment, so larger gaps would take too many. */
#define MARKED_GAP_PAGES_MAX (64 * GIB / PAGE_BYTES)

struct note {
	struct findings *findings;
	const char *action;
};

static int note_path(void *arg, uint64_t ino, const char *path)
{
	const struct note *note = arg;

	(void)ino;
	return findings_add_change(note->findings, path, note->action);
}

int repair_note(struct rebuild *rebuild, struct array *inos, const char *action)
{
	struct note note = { rebuild->check.findings, action };
	uint64_t *items = inos->items;
	size_t distinct = 0;

	if (!inos->count)
		return 0;
	qsort(items, inos->count, sizeof(*items), paths_compare_inos);
	for (size_t i = 0; i < inos->count; i++)
		if (!distinct || items[distinct - 1] != items[i])
			items[distinct++] = items[i];
	inos->count = distinct;
	return paths_find(rebuild->check.db, items, distinct, note_path, &note);
}

static int mark_lost(struct meta_db *db, uint64_t ino, uint64_t page,
		     uint64_t end)
{
	int err = 0;

	while (!err && page < end) {
		uint64_t count =
			MIN(end - page, SEGMENT_PAGES - page % SEGMENT_PAGES);

		err = meta_extent_put(db,
				      &(struct meta_extent){ .ino = ino,
							     .page = page,
							     .run = RUN_LOST,
							     .count = count });
		page += count;
	}
	return err;
}

/*
 * Marks every gap in the file as lost, because a hole cannot be told from a
 * missing extent (R3).
 */
static int mark_gaps(struct rebuild *rebuild, const struct meta_inode *inode)
{
	struct meta_db *db = rebuild->check.db;
	uint64_t end_page = howmany(inode->size, PAGE_BYTES);
	int err = 0;

	if (end_page - MIN(end_page, inode->pages) > MARKED_GAP_PAGES_MAX) {
		struct array one = { &(uint64_t){ inode->ino }, 1, 1 };

		err = repair_note(rebuild, &one,
				  "moved a sparse file to " LOST_AND_FOUND
				  ": some of its holes held data");
		return err ? err : meta_drop_names(db, inode->ino);
	}
	for (uint64_t page = 0; !err && page < end_page;) {
		struct meta_extent next = { .page = end_page };
		int found = meta_extent_list(db, inode->ino, page, end_page,
					     &next, 1);

		err = found < 0 ? found
				: mark_lost(db, inode->ino, page, next.page);
		page = next.page + next.count;
	}
	return err;
}

static int add_entry(struct rebuild *rebuild, struct meta_dirent *entry)
{
	entry->cookie = rebuild->counters->of[COUNTER_NEXT_COOKIE]++;
	return meta_dirent_put(rebuild->check.db, entry);
}

/*
 * Sets the entry's name to the first of `stem`, `stem`.1, `stem`.2 and so on
 * that is free, or that names something of `welcome_type`. In the second case
 * it sets the entry's `ino` too.
 */
static int choose_name(struct meta_db *db, struct meta_dirent *entry,
		       const char *stem, int welcome_type)
{
	for (unsigned tries = 0;; tries++) {
		struct meta_dirent taken;

		snprintf(entry->name, sizeof(entry->name),
			 tries ? "%s.%u" : "%s", stem, tries);

		int err =
			meta_dirent_get(db, entry->parent, entry->name, &taken);
		if (err)
			return err == -ENOENT ? 0 : err;
		if (taken.type == welcome_type) {
			entry->ino = taken.ino;
			return 0;
		}
	}
}

static int open_lost_and_found(struct rebuild *rebuild, uint64_t *out)
{
	struct meta_db *db = rebuild->check.db;
	struct meta_dirent entry = { .parent = ROOT_INO, .type = DT_DIR };
	struct meta_inode inode;
	int err = choose_name(db, &entry, LOST_AND_FOUND, DT_DIR);

	*out = entry.ino;
	if (!err && !entry.ino)
		err = meta_inode_get(db, ROOT_INO, &inode);
	if (err || entry.ino)
		return err;

	meta_inode_release(&inode);
	*out = rebuild->counters->of[COUNTER_NEXT_INO]++;
	inode.ino = entry.ino = *out;
	inode.mode = S_IFDIR | 0700;
	inode.parent = ROOT_INO;
	err = meta_inode_put(db, &inode);
	return err ? err : add_entry(rebuild, &entry);
}

static int adopt(struct rebuild *rebuild, const struct meta_inode *inode)
{
	struct meta_dirent entry = { .ino = inode->ino,
				     .type = IFTODT(inode->mode) };
	char stem[24];
	int err = open_lost_and_found(rebuild, &entry.parent);

	snprintf(stem, sizeof(stem), "#%" PRIu64, inode->ino);
	if (!err)
		err = choose_name(rebuild->check.db, &entry, stem, -1);
	return err ? err : add_entry(rebuild, &entry);
}

static int fix(struct rebuild *rebuild, enum rule_id rule,
	       const struct array *inos)
{
	struct meta_db *db = rebuild->check.db;

	if (meta_rules[rule].fix_sql)
		return meta_rule_fix(db, rule);

	int err = meta_raise_next_ids(db, rebuild->counters);
	for (size_t i = 0; !err && i < inos->count; i++) {
		struct meta_inode inode;

		err = meta_inode_get(db, ((uint64_t *)inos->items)[i], &inode);
		if (err)
			break;
		meta_inode_release(&inode);
		err = rule == RULE_NAMELESS ? adopt(rebuild, &inode)
					    : mark_gaps(rebuild, &inode);
	}
	return err;
}

static int collect(void *inos, uint64_t ino)
{
	return array_add(inos, &ino, sizeof(ino));
}

static int apply(struct rebuild *rebuild, enum rule_id id, struct array *inos)
{
	const struct meta_rule *rule = &meta_rules[id];
	int err = meta_rule_find(rebuild->check.db, id, collect, inos);

	if (err || (rule->fault && !inos->count))
		return err;
	rebuild->lossy |= rule->loses;
	if (rule->removes_names)
		err = repair_note(rebuild, inos, rule->remedy);
	return err ? err : fix(rebuild, id, inos);
}

int repair_tree(struct rebuild *rebuild)
{
	struct array inos[RULE_COUNT] = { 0 };
	int err = 0;

	for (int id = 0; !err && id < RULE_COUNT; id++)
		err = apply(rebuild, id, &inos[id]);
	/* Only now does every inode have a path by which to report it. */
	for (int id = 0; id < RULE_COUNT; id++) {
		const struct meta_rule *rule = &meta_rules[id];

		if (!err && rule->remedy && !rule->removes_names)
			err = repair_note(rebuild, &inos[id], rule->remedy);
		free(inos[id].items);
	}
	return err;
}
