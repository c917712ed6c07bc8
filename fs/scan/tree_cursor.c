#include "fs/scan/tree_cursor.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct level {
	uint64_t ino, cookie;
};

static int enter_directory(struct tree_cursor *cursor)
{
	struct level level = { .ino = cursor->inode.ino };

	if (cursor->levels.count == TREE_CURSOR_DEPTH_MAX)
		return 0;
	return array_add(&cursor->levels, &level, sizeof(level));
}

static int visit_top(struct tree_cursor *cursor)
{
	int err = meta_inode_get(cursor->db, cursor->top, &cursor->inode);

	cursor->has_begun = true;
	if (err)
		return err == -ENOENT ? -ESTALE : err;
	return 1;
}

static int visit_entry(struct tree_cursor *cursor,
		       const struct meta_dirent *entry)
{
	struct meta_inode *inode = &cursor->inode;

	if (entry->type != DT_DIR && entry->type != DT_REG)
		return 0;
	meta_inode_release(inode);

	int err = meta_inode_get(cursor->db, entry->ino, inode);
	if (err)
		return err == -ENOENT ? 0 : err;
	/*
	 * Enter a directory only from the parent that its inode names. Then
	 * even a damaged tree cannot lead in a circle.
	 */
	if (S_ISDIR(inode->mode))
		return inode->parent == entry->parent &&
		       inode->ino != cursor->top;
	return S_ISREG(inode->mode);
}

int tree_cursor_next(struct tree_cursor *cursor)
{
	if (!cursor->has_begun)
		return visit_top(cursor);
	if (S_ISDIR(cursor->inode.mode) && !cursor->prune &&
	    enter_directory(cursor))
		return -ENOMEM;
	cursor->prune = false;

	while (cursor->levels.count) {
		struct level *level = (struct level *)cursor->levels.items +
				      cursor->levels.count - 1;
		struct meta_dirent entry;
		int found = meta_dirent_list(cursor->db, level->ino,
					     level->cookie, &entry, 1);

		if (!found)
			cursor->levels.count--;
		if (found > 0) {
			level->cookie = entry.cookie;
			memcpy(cursor->name, entry.name,
			       strlen(entry.name) + 1);
			cursor->depth = cursor->levels.count;
			found = visit_entry(cursor, &entry);
		}
		if (found)
			return found;
	}
	cursor->prune = true;
	return 0;
}

void tree_cursor_end(struct tree_cursor *cursor)
{
	meta_inode_release(&cursor->inode);
	free(cursor->levels.items);
	*cursor = (struct tree_cursor){ .db = cursor->db, .top = cursor->top };
}
