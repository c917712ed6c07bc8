#include "fs/scan/tree_cursor.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct level {
	uint64_t ino, cookie;
};

static int enter_directory(struct descent *descent)
{
	struct level level = { .ino = descent->inode.ino };

	if (descent->levels.count == DESCENT_DEPTH_MAX)
		return 0;
	return array_add(&descent->levels, &level, sizeof(level));
}

static int visit_top(struct descent *descent)
{
	int err = meta_inode_get(descent->db, descent->top, &descent->inode);

	descent->has_begun = true;
	if (err)
		return err == -ENOENT ? -ESTALE : err;
	return 1;
}

static int visit_entry(struct descent *descent, const struct meta_dirent *entry)
{
	struct meta_inode *inode = &descent->inode;

	if (entry->type != DT_DIR && entry->type != DT_REG)
		return 0;
	meta_inode_release(inode);

	int err = meta_inode_get(descent->db, entry->ino, inode);
	if (err)
		return err == -ENOENT ? 0 : err;
	/* A directory has one parent, so no damage can lead in a circle. */
	if (S_ISDIR(inode->mode))
		return inode->parent == entry->parent &&
		       inode->ino != descent->top;
	return S_ISREG(inode->mode);
}

int descent_next(struct descent *descent)
{
	if (!descent->has_begun)
		return visit_top(descent);
	if (S_ISDIR(descent->inode.mode) && !descent->prune &&
	    enter_directory(descent))
		return -ENOMEM;
	descent->prune = false;

	while (descent->levels.count) {
		struct level *level = (struct level *)descent->levels.items +
				      descent->levels.count - 1;
		struct meta_dirent entry;
		int found = meta_dirent_list(descent->db, level->ino,
					     level->cookie, &entry, 1);

		if (!found)
			descent->levels.count--;
		if (found > 0) {
			level->cookie = entry.cookie;
			memcpy(descent->name, entry.name,
			       strlen(entry.name) + 1);
			descent->depth = descent->levels.count;
			found = visit_entry(descent, &entry);
		}
		if (found)
			return found;
	}
	descent->prune = true;
	return 0;
}

void descent_end(struct descent *descent)
{
	meta_inode_release(&descent->inode);
	free(descent->levels.items);
	*descent = (struct descent){ .db = descent->db, .top = descent->top };
}
