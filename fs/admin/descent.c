#include "fs/admin/descent.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct descent_level {
	uint64_t ino, cookie;
	size_t path_bytes; /* with the slash that follows */
};

static int grow(struct descent *descent)
{
	size_t capacity = 2 * descent->level_capacity + 8;
	struct descent_level *levels =
		reallocarray(descent->levels, capacity, sizeof(*levels));

	if (!levels)
		return -ENOMEM;
	descent->levels = levels;

	char *path = reallocarray(descent->path, capacity, NAME_BYTES_MAX + 1);
	if (!path)
		return -ENOMEM;
	descent->path = path;
	descent->level_capacity = capacity;
	return 0;
}

static int enter_directory(struct descent *descent)
{
	size_t path_bytes = strlen(descent->path);

	if (descent->level_count == descent->level_capacity && grow(descent))
		return -ENOMEM;
	if (path_bytes)
		descent->path[path_bytes++] = '/';
	descent->levels[descent->level_count++] =
		(struct descent_level){ .ino = descent->inode.ino,
					.path_bytes = path_bytes };
	return 0;
}

static int visit_top(struct descent *descent)
{
	int err = grow(descent);

	if (err)
		return err;
	descent->path[0] = '\0';
	err = meta_inode_get(descent->db, descent->top, &descent->inode);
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
	if (!descent->path)
		return visit_top(descent);
	if (S_ISDIR(descent->inode.mode) && !descent->prune &&
	    enter_directory(descent))
		return -ENOMEM;
	descent->prune = false;

	while (descent->level_count) {
		struct descent_level *level =
			&descent->levels[descent->level_count - 1];
		struct meta_dirent entry;
		int found = meta_dirent_list(descent->db, level->ino,
					     level->cookie, &entry, 1);

		if (!found)
			descent->level_count--;
		if (found > 0) {
			level->cookie = entry.cookie;
			memcpy(descent->path + level->path_bytes, entry.name,
			       strlen(entry.name) + 1);
			descent->depth = descent->level_count;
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
	free(descent->levels);
	free(descent->path);
	*descent = (struct descent){ .db = descent->db, .top = descent->top };
}
