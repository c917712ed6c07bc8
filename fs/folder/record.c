/* Recognising a compressed folder, and reading and writing its record. */
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "fs/folder/folder.h"
#include "fs/store/store.h"

static const char *const state_names[] = {
	[FOLDER_PLAIN] = "plain",
	[FOLDER_COMPRESSING] = "compressing",
	[FOLDER_COMPRESSED] = "compressed",
	[FOLDER_UNCOMPRESSING] = "uncompressing",
};

static bool cut_suffix(char *path, const char *suffix)
{
	size_t length = strlen(path), cut = strlen(suffix);

	if (length <= cut || strcmp(path + length - cut, suffix) != 0)
		return false;
	path[length - cut] = '\0';
	return true;
}

static int join(char *out, const char *a, const char *b, const char *c)
{
	return snprintf(out, PATH_MAX, "%s%s%s", a, b, c) < PATH_MAX
		       ? 0
		       : -ENAMETOOLONG;
}

/*
 * A shell that stayed in a folder while it was compressed or uncompressed may
 * be in a directory that is gone. It still knows the path.
 */
static int make_absolute(const char *typed, char *out)
{
	char here[PATH_MAX];

	if (typed[0] == '/')
		return join(out, typed, "", "");

	const char *base = getcwd(here, sizeof(here)) ?: getenv("PWD");
	return typed[0] && base && base[0] == '/' ? join(out, base, "/", typed)
						  : -ENOENT;
}

/* As realpath(), but it does not enter the last name, which may be missing. */
static int resolve(const char *typed, char *out)
{
	char path[PATH_MAX], parent[PATH_MAX];
	int err = make_absolute(typed, path);

	if (err)
		return err;
	while (cut_suffix(path, "/") || cut_suffix(path, "/."))
		continue;
	if (realpath(path, out))
		return 0;
	if (errno != ENOENT)
		return -errno;

	char *name = strrchr(path, '/');
	*name++ = '\0';
	if (!realpath(path[0] ? path : "/", parent))
		return -errno;
	return join(out, parent, parent[1] ? "/" : "", name);
}

static int open_store(const char *path)
{
	int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static bool is_store(const char *path)
{
	int fd = open_store(path);

	if (fd < 0)
		return false;

	bool found = store_is_at(fd);
	close(fd);
	return found;
}

static int name_paths(struct folder *folder)
{
	return join(folder->store, folder->dir, FOLDER_STORE_SUFFIX, "")
		       ?: join(folder->aside, folder->dir, FOLDER_ASIDE_SUFFIX,
			       "");
}

int folder_locate(const char *typed, struct folder *out)
{
	*out = (struct folder){ .owner = geteuid() };

	int err = resolve(typed, out->dir);
	if (err)
		return err;

	struct folder meant = *out;
	if ((cut_suffix(meant.dir, FOLDER_STORE_SUFFIX) ||
	     cut_suffix(meant.dir, FOLDER_ASIDE_SUFFIX)) &&
	    !cut_suffix(meant.dir, "/") && !name_paths(&meant) &&
	    is_store(meant.store))
		*out = meant;
	return name_paths(out);
}

static int parse(json_t *record, struct folder *folder)
{
	const char *state, *options;
	json_int_t ino;

	if (json_unpack(record, "{ss sI ss}", "state", &state, "inode", &ino,
			"options", &options) ||
	    strlen(options) >= sizeof(folder->options))
		return -EUCLEAN;
	folder->ino = ino;
	memcpy(folder->options, options, strlen(options) + 1);
	for (size_t i = 0; i < ARRAY_COUNT(state_names); i++) {
		folder->state = i;
		if (!strcmp(state, state_names[i]))
			return 0;
	}
	return -EUCLEAN;
}

static int read_record(struct folder *folder)
{
	int dir_fd = open_store(folder->store);
	struct stat status;

	if (dir_fd < 0)
		return -ENOENT;
	if (!fstat(dir_fd, &status))
		folder->owner = status.st_uid;

	int fd = io_open(dir_fd, FOLDER_RECORD_FILE, O_RDONLY);
	close(dir_fd);
	if (fd < 0)
		return fd;

	json_t *record = json_loadfd(fd, 0, NULL);
	int err = parse(record, folder);
	json_decref(record);
	close(fd);
	return err;
}

int folder_load(struct folder *folder)
{
	int err = read_record(folder);

	if (err != -ENOENT && err != -EACCES)
		return err;
	folder->ino = 0;
	/* A store that was restored from a backup has no record. */
	folder->state = FOLDER_COMPRESSED;
	if (folder_is_sealed(folder->dir) &&
	    (err == -EACCES || is_store(folder->store)))
		return 0;
	/* The stand-in is made before the store, and removed after it. */
	folder->state = FOLDER_PLAIN;
	return folder_is_sealed(folder->aside) ? 0 : -ENOENT;
}

int folder_find(const char *typed, struct folder *out)
{
	int err = folder_locate(typed, out) ? -ENOENT : folder_load(out);

	if (err != -EUCLEAN)
		return err;
	out->state = FOLDER_COMPRESSED;
	return 0;
}

static int replace_record(int dir_fd, const char *text)
{
	int fd = io_open(dir_fd, FOLDER_RECORD_DRAFT_FILE,
			 O_WRONLY | O_CREAT | O_TRUNC);

	if (fd < 0)
		return fd;

	int err = io_write(fd, text, strlen(text), 0) ?: io_sync(fd);
	close(fd);
	if (!err)
		err = io_rename(dir_fd, FOLDER_RECORD_DRAFT_FILE,
				FOLDER_RECORD_FILE);
	return err ?: io_sync(dir_fd);
}

int folder_save(const struct folder *folder)
{
	int dir_fd = io_open(AT_FDCWD, folder->store, O_RDONLY | O_DIRECTORY);

	if (dir_fd < 0)
		return dir_fd;

	json_t *record = json_pack(
		"{ss sI ss}", "state", state_names[folder->state], "inode",
		(json_int_t)folder->ino, "options", folder->options);
	char *text = json_dumps(record, 0);
	int err = text ? replace_record(dir_fd, text) : -ENOMEM;

	free(text);
	json_decref(record);
	close(dir_fd);
	return err;
}

void folder_advise(const struct folder *folder, struct why *out)
{
	const struct shell_word dir = folder_quote(folder->dir);

	if (folder->state == FOLDER_COMPRESSED)
		why_set(out, 0,
			"%s is a compressed folder that is not mounted; run:"
			" pleatfs mount %s %s",
			folder->dir, folder_quote(folder->store).text,
			dir.text);
	else
		why_set(out, 0,
			"compressing or uncompressing %s has not finished; if"
			" it has stopped, run: pleatfs compress %s, or: pleatfs"
			" uncompress %s",
			folder->dir, dir.text, dir.text);
}
