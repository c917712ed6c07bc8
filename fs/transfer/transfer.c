/* Checking and opening the two ends of an import or an export. */
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "fs/transfer/place.h"
#include "fs/transfer/state.h"

struct ends {
	struct place place;    /* of the operand that names the store */
	struct volume *volume; /* NULL if a mount stands for the store */
	struct file_tree *stored, *host;
	bool made_host; /* its top */
};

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

/*
 * Returns whether `inner` is `outer` or lies below it. It compares inodes, so
 * the spelling of the paths does not matter.
 */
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

static int cannot_open(const char *path, int err, struct why *why)
{
	return err ? why_set(why, err, "cannot open %s: %s", path,
			     file_tree_strerror(err))
		   : 0;
}

/*
 * Refuses a SOURCE or DEST that lies among a store's own files. Moving such a
 * source would take the store apart, and such a destination would be left out
 * of every copy of the store.
 */
static int check_plain(const char *path, bool *is_store_out, struct why *why)
{
	struct place place;
	int err = cannot_open(path, place_find(path, &place), why);

	*is_store_out = place.kind == PLACE_STORE;
	if (err || !*is_store_out || !place.inner[0])
		return err;
	return why_set(why, -EINVAL,
		       "%s is inside the store %s; choose a place outside it",
		       path, place.root);
}

/* Where the store's own files are, also if a mount stands for it. */
static const char *store_path(const struct ends *ends)
{
	return ends->volume ? volume_store(ends->volume)->path
			    : ends->stored->host->backing;
}

static int open_host(const char *path, struct ends *ends, struct why *why)
{
	const struct store *store =
		ends->volume ? volume_store(ends->volume) : NULL;
	int err = file_tree_open_host(path, store, &ends->host);

	return cannot_open(path, err ?: file_tree_host_check_top(ends->host),
			   why);
}

static int make_host(const char *path, struct ends *ends, struct why *why)
{
	ends->made_host = !mkdir(path, 0700);
	if (!ends->made_host && errno != EEXIST)
		return why_set(why, -errno, "cannot make %s: %m", path);
	return open_host(path, ends, why);
}

static int open_stored(struct ends *ends, const char *typed, bool make,
		       struct why *why)
{
	const struct place *place = &ends->place;
	int err =
		ends->volume
			? file_tree_open_volume(ends->volume, &ends->stored)
			: file_tree_open_host(place->root, NULL, &ends->stored);

	if (!err)
		err = file_tree_narrow(ends->stored, place->inner, make);
	return cannot_open(typed, err, why);
}

/* Two commands with one source would use the same name for their drafts. */
static int claim_destination(struct file_tree *to, const char *typed,
			     const char *source, struct why *why)
{
	file_tree_host_name_drafts(to, source);
	if (flock(to->top.id, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return why_set(why, -EBUSY, "%s is in use by another command",
			       typed);
	return 0;
}

/*
 * A bind mount can hide from is_inside() that one end holds the other, and can
 * show a mount's packs without the store that they belong to.
 */
static int keep_apart(const struct ends *ends, const char *typed,
		      struct why *why)
{
	char packs[PATH_MAX + sizeof("/" PACKS_DIR)];
	struct stat status;

	if (ends->volume)
		return 0;
	snprintf(packs, sizeof(packs), "%s/" PACKS_DIR, store_path(ends));
	if (!stat(packs, &status))
		file_tree_host_avoid(ends->host, &status);
	file_tree_host_avoid(ends->host, &ends->stored->top.stat);
	file_tree_host_avoid(ends->stored, &ends->host->top.stat);
	return cannot_open(typed, file_tree_host_check_top(ends->host), why);
}

static int close_ends(int err, struct ends *ends, struct why *why)
{
	file_tree_close(ends->host);
	file_tree_close(ends->stored);

	int close_err = ends->volume ? volume_close(ends->volume) : 0;
	if (err || !close_err)
		return err;
	return why_set(why, close_err, "cannot close the store: %s",
		       strerror(-close_err));
}

static int check_source(const struct transfer_request *request,
			const struct place *to, struct why *why)
{
	struct file_tree *source = NULL;
	bool is_store = false;
	int err = file_tree_open_host(request->from, NULL, &source);

	file_tree_close(source);
	if (err)
		return cannot_open(request->from, err, why);
	err = refuse_inside(to->root, request->from, why);
	if (!err && (to->kind != PLACE_MOUNT || !to->inner[0]))
		err = refuse_inside(request->from, to->root, why);
	if (!err)
		err = check_plain(request->from, &is_store, why);
	/* With the operands swapped, a move would take the store apart. */
	if (!err && is_store)
		err = why_set(
			why, -EINVAL,
			"%s is itself a store; 'pleatfs export' copies its"
			" files out",
			request->from);
	return err;
}

/*
 * Refuses a destination whose backing files are inside the source, because a
 * move would remove them.
 */
static int refuse_kept_in(const char *to, const char *from, struct why *why)
{
	struct host_kind host;
	int fd = open_nearest(to);

	for (int depth = 0; fd >= 0; depth++) {
		host_identify(fd, &host);
		close(fd);
		if (!host.backing[0] || depth == HOST_STACK_MAX)
			break;
		if (is_inside(host.backing, from))
			return why_set(why, -EINVAL,
				       "%s is kept in %s, which is inside %s;"
				       " choose a place outside it",
				       to, host.backing, from);
		/*
		 * An overlay is backed by ordinary files, which may be moved.
		 * Other stacked filesystems, such as encrypted ones, need their
		 * backing files as they are.
		 */
		if (!host.is_view && !host.is_pleatfs &&
		    is_inside(from, host.backing))
			return why_set(why, -EINVAL,
				       "%s is kept in %s, and %s is part of"
				       " that; choose a place outside it",
				       to, host.backing, from);
		fd = open(host.backing, O_PATH | O_CLOEXEC);
	}
	return 0;
}

/*
 * This runs before the store is made, so that a refusal leaves nothing behind.
 */
static int check_store_host(const struct transfer_request *request,
			    const struct place *to, struct why *why)
{
	int fd = open_nearest(to->root), err = 0;

	if (fd < 0)
		return 0;
	if (!request->allow_network)
		err = store_refuse_network(fd, to->root, why);
	close(fd);
	return err ?: refuse_kept_in(to->root, request->from, why);
}

static int open_or_create(const struct transfer_request *request,
			  struct ends *ends, struct why *why)
{
	const struct volume_options options = {
		.store = { .purpose = "import",
			   .refuse_network = !request->allow_network },
		.codec = request->codec,
	};
	const char *path = ends->place.root;
	struct codec *codec = NULL;
	/* A missing GPU should not leave a new store behind. */
	int err = access(path, F_OK) ? codec_open(&request->codec, &codec, why)
				     : 0;

	codec_close(codec);
	if (err)
		return err;
	err = volume_open(path, &options, &ends->volume, why);
	if (err != -ENOENT && err != -EMEDIUMTYPE)
		return err;
	err = volume_create(path, encoding_features(), why);
	return err ?: volume_open(path, &options, &ends->volume, why);
}

static int open_import(const struct transfer_request *request,
		       struct ends *ends, struct why *why)
{
	const struct place *to = &ends->place;
	int err = check_source(request, to, why);

	if (!err)
		err = check_store_host(request, to, why);
	if (!err && to->kind == PLACE_MOUNT && request->policy.codec)
		err = why_set(why, -EINVAL,
			      "%s is in a mount, which chooses the codec; set"
			      " it with 'pleatfs policy', or unmount the store",
			      request->to);
	if (!err && to->kind != PLACE_MOUNT)
		err = open_or_create(request, ends, why);
	if (!err && ends->volume)
		volume_override_policy(ends->volume, &request->policy);
	if (!err)
		err = open_host(request->from, ends, why);
	if (!err)
		err = open_stored(ends, request->to, true, why);
	if (err || ends->volume)
		return err;

	char source[PATH_MAX];
	return claim_destination(
		ends->stored, request->to,
		realpath(request->from, source) ?: request->from, why);
}

int transfer_import(const struct transfer_request *request, json_t **result_out,
		    struct why *why)
{
	struct ends ends = { 0 };
	int err = cannot_open(request->to, place_find(request->to, &ends.place),
			      why);

	if (!err)
		err = open_import(request, &ends, why);
	if (!err)
		err = keep_apart(&ends, request->from, why);
	if (!err)
		err = transfer_run(request, NULL, ends.host, ends.stored,
				   result_out, why);
	return close_ends(err, &ends, why);
}

static int check_destination(const char *path, struct ends *ends,
			     struct why *why)
{
	struct stat status;
	bool is_store = false;
	int err = refuse_inside(path, ends->place.root, why);

	if (!err && !ends->volume)
		err = refuse_kept_in(path, ends->place.root, why);
	if (!err)
		err = check_plain(path, &is_store, why);
	/*
	 * The exported tree may itself be a store. DEST then looks like a store
	 * if an earlier export was cut short, and that is allowed.
	 */
	if (err || !is_store ||
	    !file_tree_stat(ends->stored, "/" SUPERBLOCK_FILE, &status))
		return err;
	return why_set(why, -EINVAL,
		       "%s is itself a store; 'pleatfs import' copies files"
		       " into it",
		       path);
}

static int open_export(const struct transfer_request *request,
		       struct ends *ends, struct why *why)
{
	const struct volume_options options = {
		.store = { .purpose = "export",
			   .read_only = !request->move,
			   .refuse_network = !request->allow_network,
			   .salvage = !request->move },
		.codec = request->codec,
	};
	const struct place *from = &ends->place;
	int err = 0;

	if (from->kind != PLACE_MOUNT)
		err = volume_open(from->root, &options, &ends->volume, why);
	if (!err)
		err = open_stored(ends, request->from, false, why);
	if (!err)
		err = check_destination(request->to, ends, why);
	if (!err)
		err = make_host(request->to, ends, why);
	if (err)
		return err;

	char real[PATH_MAX];
	const char *source = from->inner;

	if (!ends->volume)
		source = realpath(from->root, real) ?: from->root;
	return claim_destination(ends->host, request->to, source, why);
}

/*
 * Reports a separate store inside the exported one's directory, because the
 * user may be about to remove that directory.
 */
static int note_stray(void *result, const char *path)
{
	char reason[PATH_MAX + 128];

	snprintf(reason, sizeof(reason),
		 "%s is a separate store, and was left out; export it too"
		 " before you remove the directory that holds it",
		 path);
	return json_array_append_new(
		json_object_get(result, "problems"),
		json_pack("{ss so}", "path", "/", "reason", job_text(reason)));
}

/* A refusal takes back the destination, if it was made for this. */
static int check_fit(const struct transfer_request *request,
		     const struct ends *ends, struct why *why)
{
	const struct fit_request fit = {
		.from = ends->stored,
		.store_path = store_path(ends),
		.to_fd = (int)ends->host->top.id,
		.to_name = request->to,
		.to = ends->host,
		.may_have_begun = !ends->made_host,
		.progress = request->progress,
	};
	int err = request->move && !request->force
			  ? transfer_check_fit(&fit, why)
			  : 0;

	if (err && ends->made_host)
		rmdir(request->to);
	return err;
}

int transfer_export(const struct transfer_request *request, json_t **result_out,
		    struct why *why)
{
	struct ends ends = { 0 };
	int err = cannot_open(request->from,
			      place_find(request->from, &ends.place), why);

	if (!err)
		err = open_export(request, &ends, why);
	if (!err)
		err = keep_apart(&ends, request->to, why);
	if (!err)
		err = check_fit(request, &ends, why);
	if (!err)
		err = transfer_run(request, NULL, ends.stored, ends.host,
				   result_out, why);
	if (!err && ends.stored->top.stat.st_ino == ROOT_INO &&
	    place_each_stray(store_path(&ends), note_stray, *result_out))
		err = why_set(why, -ENOMEM, "out of memory");
	return close_ends(err, &ends, why);
}

int transfer_in_place(struct volume *volume, const struct in_place_move *move,
		      json_t **result_out, struct why *why)
{
	const struct transfer_request request = {
		.to = move->path,
		.move = true,
		.force = move->force || move->inward,
		.progress = move->progress,
	};
	struct ends ends = { .volume = volume };
	int err = open_stored(&ends, volume_store(volume)->path, false, why);

	if (!err)
		err = open_host(move->path, &ends, why);
	if (!err) {
		file_tree_host_name_drafts(ends.host, "");
		err = check_fit(&request, &ends, why);
	}
	if (!err && move->inward)
		err = transfer_run(&request, move, ends.host, ends.stored,
				   result_out, why);
	else if (!err)
		err = transfer_run(&request, move, ends.stored, ends.host,
				   result_out, why);
	ends.volume = NULL;
	return close_ends(err, &ends, why);
}

/* Gives "" or a path like "/a/b". It takes ".." by its spelling alone. */
static int tidy_path(const char *typed, char *out)
{
	char *end = out;

	if (strlen(typed) + 1 >= PATH_MAX)
		return -ENAMETOOLONG;
	*end = '\0';
	for (size_t size; *typed; typed += size + (typed[size] == '/')) {
		size = strcspn(typed, "/");
		if (size == 2 && !strncmp(typed, "..", size))
			end = strrchr(out, '/') ?: out;
		else if (size > 1 || (size && *typed != '.'))
			end = mempcpy(stpcpy(end, "/"), typed, size);
		*end = '\0';
	}
	return 0;
}

/* For anything but a directory, opens its parent and gives its name. */
static int open_extracted(struct ends *ends, const char *typed,
			  const char **name_out, struct why *why)
{
	char *path = ends->place.inner;
	struct file_tree *whole = NULL;
	struct stat status = { 0 };
	int err = tidy_path(typed, path);

	if (!err)
		err = file_tree_open_volume(ends->volume, &whole);
	if (!err)
		err = file_tree_stat(whole, path, &status);
	file_tree_close(whole);
	if (err == -ENOENT)
		return why_set(why, err,
			       "there is no %s; a path starts at the root of"
			       " the store",
			       path);
	/*
	 * No symlink is followed, so one on the way is not a directory either.
	 */
	if (err)
		return cannot_open(typed, err == -ESTALE ? -ENOTDIR : err, why);

	char *slash = strrchr(path, '/');
	if (slash && !S_ISDIR(status.st_mode)) {
		*slash = '\0';
		*name_out = slash + 1;
	}
	return open_stored(ends, typed, false, why);
}

int transfer_extract(struct volume *volume,
		     const struct transfer_request *request,
		     json_t **result_out, struct why *why)
{
	struct transfer_request narrowed = *request;
	struct ends ends = { .volume = volume };

	snprintf(ends.place.root, sizeof(ends.place.root), "%s",
		 volume_store(volume)->path);

	int err =
		open_extracted(&ends, request->from, &narrowed.only_name, why);
	if (!err)
		err = check_destination(request->to, &ends, why);
	if (!err)
		err = make_host(request->to, &ends, why);
	if (!err)
		err = claim_destination(ends.host, request->to,
					ends.place.inner, why);
	if (!err)
		err = transfer_run(&narrowed, NULL, ends.stored, ends.host,
				   result_out, why);
	ends.volume = NULL;
	return close_ends(err, &ends, why);
}
