/* Checking and opening the two ends of an import or an export. */
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "fs/admin/mounts.h"
#include "fs/admin/transfer_state.h"

/* The directory itself, or the one that it would be made in. */
static int open_nearest(const char *path)
{
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	char *copy = fd < 0 ? strdup(path) : NULL;

	if (copy)
		fd = open(dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC);
	free(copy);
	return fd;
}

/* Or the same directory. By inodes, so that no spelling hides it. */
static bool is_inside(const char *inner, const char *outer)
{
	struct stat wanted, here, below = { 0 };
	int fd = stat(outer, &wanted) ? -1 : open_nearest(inner);
	bool found = false;

	while (fd >= 0) {
		int parent = -1;

		if (!fstat(fd, &here) && !stat_same_inode(&here, &below)) {
			found = stat_same_inode(&here, &wanted);
			below = here;
			if (!found)
				parent = openat(fd, "..", O_PATH | O_CLOEXEC);
		}
		close(fd);
		fd = parent;
	}
	return found;
}

static int refuse_inside(const char *inner, const char *outer, struct why *why)
{
	if (!is_inside(inner, outer))
		return 0;
	return why_set(why, -EINVAL,
		       "%s is inside %s; choose a place outside it", inner,
		       outer);
}

struct mistaken {
	char *path;
	struct why *why;
};

static int refuse_if_mounted_at(void *arg, const struct mntent *mount)
{
	const struct mistaken *mistaken = arg;

	if (strcmp(mount->mnt_dir, mistaken->path) != 0)
		return 0;
	return why_set(mistaken->why, -EINVAL,
		       "%s is where the store %s is mounted; use 'cp -a', or"
		       " unmount it and name the store",
		       mount->mnt_dir, mount->mnt_fsname);
}

static int refuse_mountpoint(const char *store_path, struct why *why)
{
	struct mistaken mistaken = { realpath(store_path, NULL), why };
	int err = mistaken.path ? mounts_each(refuse_if_mounted_at, &mistaken)
				: 0;

	free(mistaken.path);
	return err;
}

static int open_host(const char *path, const struct store *store,
		     struct side **out, struct why *why)
{
	int err = side_open_host(path, store, out);

	return err ? why_set(why, err, "cannot open %s: %s", path,
			     strerror(-err))
		   : 0;
}

static int open_volume(const char *path, struct volume *volume,
		       struct side **out, struct why *why)
{
	int err = side_open_volume(volume, out);

	return err ? why_set(why, err, "cannot read %s: %s", path,
			     strerror(-err))
		   : 0;
}

static int close_all(int err, struct side *from, struct side *to,
		     struct volume *volume, struct why *why)
{
	side_close(from);
	side_close(to);

	int close_err = volume_close(volume);
	if (err || !close_err)
		return err;
	return why_set(why, close_err, "cannot close the store: %s",
		       strerror(-close_err));
}

static int check_import(const struct transfer_request *request, struct why *why)
{
	struct side *source = NULL;
	struct codec *codec = NULL;
	int err = open_host(request->from, NULL, &source, why);

	if (!err)
		err = refuse_inside(request->to, request->from, why);
	if (!err)
		err = refuse_inside(request->from, request->to, why);
	/* With the operands swapped, a move would take the store apart. */
	if (!err && store_is_at(source->top.id))
		err = why_set(
			why, -EINVAL,
			"%s is itself a store; 'pleatfs export' copies its"
			" files out",
			request->from);
	side_close(source);
	if (!err)
		err = refuse_mountpoint(request->to, why);
	/* A missing GPU should not leave a new store behind. */
	if (!err && access(request->to, F_OK))
		err = codec_open(&request->codec, &codec, why);
	codec_close(codec);
	return err;
}

static int open_or_create(const struct transfer_request *request,
			  struct volume **out, struct why *why)
{
	const struct volume_options options = {
		.store = { .purpose = "import", .refuse_network = true },
		.codec = request->codec,
	};
	int err = volume_open(request->to, &options, out, why);

	if (err != -ENOENT && err != -EMEDIUMTYPE)
		return err;
	err = volume_create(request->to, why);
	return err ?: volume_open(request->to, &options, out, why);
}

int transfer_import(const struct transfer_request *request, json_t **result_out,
		    struct why *why)
{
	struct side *from = NULL, *to = NULL;
	struct volume *volume = NULL;
	int err = check_import(request, why);

	if (!err)
		err = open_or_create(request, &volume, why);
	if (err)
		return err;
	err = open_host(request->from, volume_store(volume), &from, why);
	if (!err)
		err = open_volume(request->to, volume, &to, why);
	if (!err)
		err = transfer_run(request, from, to, result_out, why);
	return close_all(err, from, to, volume, why);
}

static int open_destination(const char *path, const struct store *store,
			    struct side **out, struct why *why)
{
	int err = refuse_inside(path, store->path, why);

	if (!err && mkdir(path, 0700) && errno != EEXIST)
		err = why_set(why, -errno, "cannot make %s: %m", path);
	if (!err)
		err = open_host(path, store, out, why);
	/* Two exports of one store would use the same name for their drafts. */
	if (!err && flock((*out)->top.id, LOCK_EX | LOCK_NB) &&
	    errno == EWOULDBLOCK)
		err = why_set(why, -EBUSY, "%s is in use by another command",
			      path);
	return err;
}

int transfer_export(const struct transfer_request *request, json_t **result_out,
		    struct why *why)
{
	const struct volume_options options = {
		.store = { .purpose = "export",
			   .read_only = !request->move,
			   .refuse_network = true,
			   .salvage = !request->move },
		.codec = request->codec,
	};
	struct side *from = NULL, *to = NULL;
	struct volume *volume = NULL;
	int err = refuse_mountpoint(request->from, why);

	if (!err)
		err = volume_open(request->from, &options, &volume, why);
	if (err)
		return err;
	err = open_volume(request->from, volume, &from, why);
	if (!err)
		err = open_destination(request->to, volume_store(volume), &to,
				       why);
	if (!err)
		err = transfer_run(request, from, to, result_out, why);
	return close_all(err, from, to, volume, why);
}
