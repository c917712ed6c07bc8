#include "fs/fuse/atime.h"

#include <fcntl.h>

#include "fs/fuse/server.h"

/* A sweep is this many opens that move a time, with no such pause between. */
enum { SWEEP_OPENS = 64 };
#define SWEEP_PAUSE_NS (50 * MS_NS)

static bool is_sweep(struct atimes *atimes)
{
	int64_t now = monotonic_ns();

	if (now - atomic_exchange(&atimes->last_due_ns, now) > SWEEP_PAUSE_NS)
		atimes->streak = 0;
	return ++atimes->streak > SWEEP_OPENS;
}

static void tell_kernel(struct server *server, uint64_t ino)
{
	if (ino)
		server_expire_attributes(server, ino);
}

void atime_open_file(struct server *server, fuse_ino_t ino,
		     struct fuse_file_info *info)
{
	struct atimes *atimes = &server->atimes;
	struct stat status;

	/* Every direct read comes to the daemon. */
	if ((info->flags & O_ACCMODE) == O_WRONLY ||
	    info->flags & (O_NOATIME | O_DIRECT) ||
	    !files_atime_is_due(server->volume, ino, atimes->of_files, &status))
		return;

	bool is_small = status.st_size <= (off_t)FILL_PAGES * PAGE_BYTES;
	bool sweeps = is_sweep(atimes) && is_small;

	/*
	 * The pages of a file that is open elsewhere may be in use, or dirty.
	 */
	if (!sweeps && is_small && status.st_size &&
	    handles_of(&server->handles, ino).all == 1)
		info->keep_cache = false;
	else if (files_note_access(server->volume, ino, atimes->of_files))
		tell_kernel(server,
			    sweeps ? atomic_exchange(&atimes->untold_ino, ino)
				   : ino);
}

void atime_open_directory(struct server *server, fuse_ino_t ino,
			  struct fuse_file_info *info)
{
	struct stat status;

	if (!(info->flags & O_NOATIME) &&
	    files_atime_is_due(server->volume, ino,
			       server->atimes.of_directories, &status))
		info->keep_cache = false;
}

void atime_read(struct server *server, fuse_ino_t ino,
		const struct fuse_file_info *info)
{
	if (!info || !(info->flags & O_NOATIME))
		files_note_access(server->volume, ino, server->atimes.of_files);
}

void atime_list(struct server *server, fuse_ino_t ino,
		const struct fuse_file_info *info)
{
	/* libfuse passes no flags with a listing. */
	if (!handle_of(info)->keeps_atime)
		files_note_access(server->volume, ino,
				  server->atimes.of_directories);
}

void atime_copy(struct server *server, fuse_ino_t from,
		const struct fuse_file_info *from_info)
{
	if (!handle_of(from_info)->keeps_atime &&
	    files_note_access(server->volume, from, server->atimes.of_files))
		tell_kernel(server, from);
}

void atime_close(struct server *server, fuse_ino_t ino)
{
	uint64_t untold = ino;

	if (atomic_compare_exchange_strong(&server->atimes.untold_ino, &untold,
					   0))
		tell_kernel(server, ino);
}
