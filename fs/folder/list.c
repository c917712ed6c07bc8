/*
 * The list of a user's compressed folders: a symlink to each, named by the hash
 * of its path. It is only a hint, and a link that leads to none is passed over.
 */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "fs/folder/folder.h"

#define LIST_DIR "pleatfs/folders"

/* Those of LIST_DIR, and the two of ".local/state". */
enum { LIST_LEVELS = 4 };

static char *list_path(void)
{
	return folder_home_path("XDG_STATE_HOME", ".local/state", LIST_DIR);
}

/* NULL also if the list is in the folder, which must stay as it is. */
static char *link_path(const struct folder *folder)
{
	char *list = list_path(), *path = NULL;

	if (list && !folder_path_is_within(list, folder->dir))
		path = text_format("%s/%s", list, folder_id(folder).text);
	free(list);
	return path;
}

static int visit_link(const char *list, const char *name, folder_visit *visit,
		      void *arg)
{
	char *path = text_format("%s/%s", list, name), dir[PATH_MAX] = "";
	struct folder folder;

	if (!path)
		return -ENOMEM;

	bool found = readlink(path, dir, sizeof(dir) - 1) > 0 &&
		     !folder_locate(dir, &folder) &&
		     (!folder_load(&folder) || folder_is_sealed(folder.dir));
	free(path);
	return found ? visit(arg, &folder) : 0;
}

int folder_each(folder_visit *visit, void *arg)
{
	char *list = list_path();
	struct dirent **entries = NULL;
	int count = list ? scandir(list, &entries, NULL, alphasort) : 0;
	int result = 0;

	for (int i = 0; i < count; i++) {
		if (!result)
			result = visit_link(list, entries[i]->d_name, visit,
					    arg);
		free(entries[i]);
	}
	free(entries);
	free(list);
	return result;
}

int folder_remember(const struct folder *folder)
{
	char *path = link_path(folder);
	int err = path ? folder_make_link(folder->dir, path) : -EINVAL;

	free(path);
	return err;
}

void folder_forget(const struct folder *folder)
{
	char *path = link_path(folder);

	if (path)
		folder_remove_pruning(path, getenv("XDG_STATE_HOME")
						    ? LIST_LEVELS / 2
						    : LIST_LEVELS);
	free(path);
}
