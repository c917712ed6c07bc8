/* Paths beside a folder and in the user's home directory. */
#include <bsd/string.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"
#include "base/io.h"
#include "base/sha256.h"
#include "base/text.h"
#include "fs/folder/folder.h"

bool folder_path_is_within(const char *path, const char *top)
{
	size_t length = strcmp(top, "/") ? strlen(top) : 0;

	return !strncmp(path, top, length) &&
	       (!path[length] || path[length] == '/');
}

/* Messages show some bytes as \xNN, which a shell reads only within $'...'. */
static struct shell_word quote_with_escapes(const char *path)
{
	struct shell_word word = { "$'" };

	for (; *path; path++) {
		char byte[] = { *path, '\0' };

		strlcat(word.text,
			*path == '\''	? "\\'"
			: *path == '\\' ? "\\134"
					: byte,
			sizeof(word));
	}
	strlcat(word.text, "'", sizeof(word));
	return word;
}

struct shell_word folder_quote(const char *path)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyz"
				    "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789/._-+@:";
	const char *quote = path[strspn(path, plain)] ? "'" : "";
	struct shell_word word;

	if (strcmp(text_escape(word.text, sizeof(word), path), path) != 0)
		return quote_with_escapes(path);
	strlcpy(word.text, quote, sizeof(word));
	for (; *path; path++)
		strlcat(word.text,
			*path == '\'' ? "'\\''" : (char[]){ *path, '\0' },
			sizeof(word));
	strlcat(word.text, quote, sizeof(word));
	return word;
}

/* sudo may keep the variables of a user, in whose home root must not write. */
static const char *path_from(const char *variable)
{
	const char *path = getenv(variable);
	struct stat status;

	if (!path || path[0] != '/')
		return NULL;
	return geteuid() || stat(path, &status) || !status.st_uid ? path : NULL;
}

char *folder_home_path(const char *variable, const char *usual,
		       const char *rest)
{
	const char *base = path_from(variable), *home = path_from("HOME");

	if (base)
		return text_format("%s/%s", base, rest);
	if (!home) {
		const struct passwd *user = getpwuid(geteuid());

		home = user ? user->pw_dir : NULL;
	}
	return home ? text_format("%s/%s/%s", home, usual, rest) : NULL;
}

int folder_make_parents(const char *path)
{
	char part[PATH_MAX];

	if (strlcpy(part, path, sizeof(part)) >= sizeof(part))
		return -ENAMETOOLONG;
	for (char *slash = part; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (mkdir(part, 0700) && errno != EEXIST)
			return -errno;
		*slash = '/';
	}
	return 0;
}

int folder_make_link(const char *target, const char *path)
{
	int err = folder_make_parents(path);

	if (!err && symlink(target, path) && errno != EEXIST)
		err = -errno;
	return err ?: folder_sync_beside(path);
}

int folder_sync_beside(const char *path)
{
	char copy[PATH_MAX];
	struct host_kind host;

	strlcpy(copy, path, sizeof(copy));

	int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	/* The kernel passes only the second on to a FUSE daemon. */
	int err = syncfs(fd) ? -errno : io_sync(fd);
	host_identify(fd, &host);
	close(fd);
	return err ?: host_sync_backing(&host);
}

int folder_remove_pruning(const char *path, int levels)
{
	char copy[PATH_MAX];
	int err = io_remove(AT_FDCWD, path);

	strlcpy(copy, path, sizeof(copy));
	while (levels-- && (!rmdir(dirname(copy)) || errno == ENOENT))
		continue;
	return err;
}

struct folder_id folder_id(const struct folder *folder)
{
	struct folder_id id;

	strlcpy(id.text,
		sha256_hex(sha256(folder->dir, strlen(folder->dir))).text,
		sizeof(id));
	return id;
}
