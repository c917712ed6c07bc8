#include "fs/transfer/place.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"
#include "fs/store/store.h"

/* Here the root directory is "", so that every name follows a slash. */
static void follow_links(char *path)
{
	char real[PATH_MAX];

	if (!realpath(path, real))
		return;
	if (!strcmp(real, "/"))
		path[0] = '\0';
	else
		memcpy(path, real, sizeof(real));
}

static void drop_last_name(char *path)
{
	char *slash = strrchr(path, '/');

	path[slash ? slash - path : 0] = '\0';
}

/* As realpath(), but the names from some point on need not exist. */
static int resolve(const char *typed, char *path)
{
	size_t size;

	if (typed[0] != '/') {
		memcpy(path, ".", sizeof("."));
		follow_links(path);
	}
	for (const char *name = typed; *name; name += size + !!name[size]) {
		size_t used = strlen(path);

		size = strcspn(name, "/");
		if (size == 2 && !strncmp(name, "..", size)) {
			drop_last_name(path);
		} else if (size > 1 || (size && *name != '.')) {
			if (used + 1 + size >= PATH_MAX)
				return -ENAMETOOLONG;
			path[used] = '/';
			*(char *)mempcpy(path + used + 1, name, size) = '\0';
			follow_links(path);
		}
	}
	return 0;
}

/*
 * Finds the deepest existing directory of the path. Returns the length of its
 * path if it is in a pleatfs mount, and otherwise 0.
 */
static size_t find_mount(const char *real_path)
{
	char path[PATH_MAX];
	struct host_kind host;
	int fd;

	memcpy(path, real_path, sizeof(path));
	while ((fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0) {
		if (!path[0] || (errno != ENOENT && errno != ENOTDIR))
			return 0;
		drop_last_name(path);
	}
	host_identify(fd, &host);
	close(fd);
	return host.is_pleatfs ? strlen(path) : 0;
}

int place_find(const char *typed, struct place *out)
{
	char real[PATH_MAX] = "";

	*out = (struct place){ .kind = PLACE_PLAIN };
	if (strlen(typed) >= PATH_MAX || resolve(typed, real))
		return -ENAMETOOLONG;

	size_t size = *typed ? store_find_enclosing(real) : 0;
	if (size)
		out->kind = PLACE_STORE;
	else if (*typed && (size = find_mount(real)))
		out->kind = PLACE_MOUNT;
	if (size && (real[size] || access(typed, F_OK))) {
		memcpy(out->root, real, size);
		memcpy(out->inner, real + size, strlen(real + size));
	} else {
		memcpy(out->root, typed, strlen(typed));
	}
	return 0;
}

/*
 * A directory that a repair has set aside can have a label too, so check for
 * packs as well.
 */
static bool is_whole_store(const char *path)
{
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return false;

	bool found = store_is_at(fd) && !faccessat(fd, PACKS_DIR, F_OK, 0);
	close(fd);
	return found;
}

int place_each_stray(const char *store_path,
		     int (*visit)(void *arg, const char *path), void *arg)
{
	char *const roots[] = { (char *)store_path, NULL };
	FTS *tree = fts_open(roots,
			     FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV,
			     NULL);
	const FTSENT *entry;
	int err = 0;

	if (!tree)
		return errno == ENOMEM ? -ENOMEM : 0;
	while (!err && (entry = fts_read(tree)))
		if (entry->fts_info == FTS_D && entry->fts_level &&
		    is_whole_store(entry->fts_path))
			err = visit(arg, entry->fts_path);
	fts_close(tree);
	return err;
}
