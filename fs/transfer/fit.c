/* Whether the files that a move takes out of a store will fit on the host. */
#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/sharing.h"
#include "base/size.h"
#include "base/text.h"
#include "fs/transfer/state.h"
#include "fs/trees/link_tally.h"

/*
 * For the host's own metadata, and for dead bytes that are not worth a move. A
 * run that was interrupted may have used it up.
 */
#define MARGIN_BYTES (1 * MIB)

/* A symlink with a shorter target takes no block. */
enum { INLINE_TARGET_BYTES = 60 };

struct load {
	uint64_t bytes;
	bool is_there; /* an earlier run has copied it */
};

struct fit {
	const struct fit_request *request;
	struct statfs host;
	struct array loads; /* in the order of the move */
	struct link_tally linked;
	uint64_t file_bytes, directory_bytes, draft_bytes, inodes;
	/* What the store gives back as it empties, and what snapshots keep. */
	uint64_t returned_bytes, held_bytes;
};

static uint64_t host_bytes(const struct fit *fit, const struct stat *status)
{
	uint64_t bytes = MIN(status->st_size, status->st_blocks * S_BLKSIZE);

	if (S_ISLNK(status->st_mode))
		bytes = status->st_size >= INLINE_TARGET_BYTES;
	return roundup(bytes, (uint64_t)fit->host.f_frsize);
}

static bool find_copy(const struct fit *fit, const char *path, struct stat *out)
{
	return fit->request->to && !file_tree_stat(fit->request->to, path, out);
}

/* The draft that a killed run has left makes way for the next one. */
static int count_draft(struct fit *fit, const char *dir)
{
	char *path = text_format("%s/%s", dir,
				 file_tree_host_draft_name(fit->request->to));
	struct stat draft;

	if (!path)
		return -ENOMEM;
	if (find_copy(fit, path, &draft))
		fit->draft_bytes += draft.st_blocks * S_BLKSIZE;
	free(path);
	return 0;
}

static int count(void *arg, const char *path, const struct stat *status)
{
	struct fit *fit = arg;
	struct stat copy;
	int seen = link_tally_add(&fit->linked, path, status);

	if (fit->request->progress->stop)
		return -EINTR;
	if (seen)
		return MIN(seen, 0);

	bool is_there = find_copy(fit, path, &copy);
	fit->inodes += !is_there;
	if (S_ISDIR(status->st_mode) && is_there)
		return count_draft(fit, path);
	if (S_ISDIR(status->st_mode)) {
		fit->directory_bytes += fit->host.f_frsize;
		return 0;
	}

	const struct load load = { host_bytes(fit, status),
				   is_there &&
					   copy.st_size == status->st_size };
	fit->file_bytes += load.bytes;
	return load.bytes ? array_add(&fit->loads, &load, sizeof(load)) : 0;
}

/* Each subvolume of btrfs has a device number of its own. */
static bool share_space(int a_fd, int b_fd)
{
	struct statfs a_host, b_host;
	struct stat a, b;

	if (fstat(a_fd, &a) || fstat(b_fd, &b) || fstatfs(a_fd, &a_host) ||
	    fstatfs(b_fd, &b_host))
		return false;
	return a.st_dev == b.st_dev || (a_host.f_type == BTRFS_SUPER_MAGIC &&
					b_host.f_type == BTRFS_SUPER_MAGIC &&
					a_host.f_blocks == b_host.f_blocks);
}

static void count_packs(struct fit *fit, int store_fd)
{
	int fd = io_open(store_fd, PACKS_DIR, O_RDONLY | O_DIRECTORY);
	DIR *packs = fd < 0 ? NULL : fdopendir(fd);

	if (!packs) {
		if (fd >= 0)
			close(fd);
		/*
		 * A user cannot look into root's store, so hope for the best.
		 */
		fit->returned_bytes = fit->file_bytes;
		return;
	}
	for (const struct dirent *entry; (entry = readdir(packs));) {
		if (entry->d_name[0] == '.')
			continue;

		uint64_t bytes = io_disk_bytes(fd, entry->d_name);
		uint64_t held = sharing_bytes(fd, entry->d_name);

		fit->held_bytes += MIN(held, bytes);
		fit->returned_bytes += bytes - MIN(held, bytes);
	}
	closedir(packs);
}

static void count_store(struct fit *fit)
{
	int fd = open(fit->request->store_path,
		      O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0) {
		fit->returned_bytes = fit->file_bytes;
		return;
	}
	if (share_space(fd, fit->request->to_fd)) {
		fit->returned_bytes = io_disk_bytes(fd, DATABASE_FILE) +
				      io_disk_bytes(fd, COPY_FILE);
		count_packs(fit, fd);
	}
	close(fd);
}

/*
 * The most that the move has taken from the host at one time. A file gives back
 * its share of the store only once its copy is whole. Of a store's directory
 * that share is not known, so the whole store counts for it.
 */
static uint64_t peak_bytes(const struct fit *fit)
{
	const struct load *loads = fit->loads.items;
	double share = MIN(1, (double)fit->returned_bytes /
				      (double)MAX(fit->file_bytes, 1));
	double taken = 0, peak = 0;

	for (size_t i = 0; i < fit->loads.count; i++) {
		taken += loads[i].is_there ? 0 : (double)loads[i].bytes;
		peak = MAX(peak, taken);
		taken -= share * (double)loads[i].bytes;
	}
	return fit->directory_bytes + (uint64_t)peak;
}

static int refuse(const struct fit *fit, uint64_t needed_bytes,
		  uint64_t free_bytes, struct why *why)
{
	struct why held = { "" };

	if (fit->held_bytes)
		why_set(&held, 0,
			"; snapshots hold %s of the store, which would stay in"
			" use",
			size_format(fit->held_bytes).text);
	return why_set(why, -ENOSPC,
		       "the files will not fit in %s: moving them out needs"
		       " about %s of free space, and there is %s%s; free %s,"
		       " or try anyway with --force",
		       fit->request->to_name, size_format(needed_bytes).text,
		       size_format(free_bytes).text, held.text,
		       size_format(needed_bytes - free_bytes).text);
}

static int judge(struct fit *fit, struct why *why)
{
	const struct fit_request *request = fit->request;

	/* What an earlier run removed may not have reached the host yet. */
	request->from->top.ops->make_room(request->from, fit->file_bytes);
	count_store(fit);
	fstatfs(request->to_fd, &fit->host);

	uint64_t needed = peak_bytes(fit);
	uint64_t free_bytes =
		fit->host.f_bavail * fit->host.f_frsize + fit->draft_bytes;
	if (needed && !request->may_have_begun)
		needed += MARGIN_BYTES;
	if (needed > free_bytes)
		return refuse(fit, needed, free_bytes, why);
	if (fit->host.f_files && fit->inodes > fit->host.f_ffree)
		return why_set(why, -ENOSPC,
			       "the files will not fit in %s: they need %llu"
			       " inodes, and %llu are free; delete some files,"
			       " or try anyway with --force",
			       request->to_name,
			       (unsigned long long)fit->inodes,
			       (unsigned long long)fit->host.f_ffree);
	return 0;
}

int transfer_check_fit(const struct fit_request *request, struct why *why)
{
	struct fit fit = { .request = request };
	const struct walker walker = { count, walk_pass_over, &fit, NULL };
	struct host_kind kind;

	/* Some hosts do not tell their size, and pleatfs would compress. */
	host_identify(request->to_fd, &kind);
	if (fstatfs(request->to_fd, &fit.host) || !fit.host.f_blocks ||
	    !fit.host.f_frsize || kind.is_pleatfs)
		return 0;
	job_begin_step(request->progress, "checking", 0);

	int err = walk(request->from, &walker);
	if (err)
		why_set(why, err, "%s",
			err == -EINTR ? "interrupted" : strerror(-err));
	else
		err = judge(&fit, why);
	link_tally_clear(&fit.linked);
	free(fit.loads.items);
	return err;
}
