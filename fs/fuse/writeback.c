#include "fs/fuse/writeback.h"

#include <inttypes.h>
#include <string.h>

#include "base/io.h"
#include "fs/admin/paths.h"
#include "fs/fuse/server.h"

struct loss {
	const char *store_path;
	int err;
	bool is_logged;
};

static int log_path(void *arg, uint64_t ino, const char *path)
{
	struct loss *loss = arg;

	(void)ino;
	log_line(LOG_ERR,
		 "%s: changes made to %s through a shared mapping are lost: %s",
		 loss->store_path, path, strerror(-loss->err));
	loss->is_logged = true;
	return 0;
}

/* Only what has committed can be searched for a name. */
static void log_loss(struct volume *volume, uint64_t ino, int err)
{
	struct loss loss = { volume_store(volume)->path, err, false };
	struct volume_view view;
	char unnamed[32];

	volume_sync(volume);
	if (!volume_view_open(volume, false, &view)) {
		paths_find(view.db, &ino, 1, log_path, &loss);
		volume_view_close(volume, &view);
	}
	snprintf(unnamed, sizeof(unnamed), "<inode %" PRIu64 ">", ino);
	if (!loss.is_logged)
		log_path(&loss, ino, unnamed);
}

static void note_loss(struct server *server, struct open_file *file, int err)
{
	file->loss_err = err;
	volume_count_errors(server->volume, 1);
	if (file->losses++)
		return;
	server->writeback.lost_files++;
	loop_step_aside(server->loop);
	log_loss(server->volume, file->node.major, err);
}

/* The kernel ignores a short count here, so that is a failure too. */
static int write_all(struct volume *volume, uint64_t ino, struct range range,
		     const char *bytes)
{
	size_t size = range.end - range.first;
	ssize_t done = files_write(volume, ino, range.first, bytes, size);

	return done < 0 ? (int)done : (size_t)done < size ? -EIO : 0;
}

/* One request may mix pages that fallocate(2) has promised with others. */
static void save_credited(struct volume *volume, uint64_t ino,
			  struct range range, const char *bytes)
{
	for (struct range part = range;
	     files_find_credit(volume, ino, &part.first, &part.end);
	     part = (struct range){ part.end, range.end })
		write_all(volume, ino, part,
			  bytes + (part.first - range.first));
}

void writeback_write(fuse_req_t request, fuse_ino_t ino, const char *bytes,
		     size_t size, off_t offset, struct fuse_file_info *info)
{
	struct server *server = server_of(request);
	struct range range = { offset, offset + size };

	server->writeback.begun++;
	int err = write_all(server->volume, ino, range, bytes);
	if (io_is_full(err))
		save_credited(server->volume, ino, range, bytes);
	if (err)
		note_loss(server, handle_of(info)->file, err);
	server->writeback.ended++;
	if (err)
		server_reply(request, ino, err);
	else
		fuse_reply_write(request, size);
}

int writeback_error(const struct fuse_file_info *info)
{
	const struct handle *handle = handle_of(info);

	return handle->is_mappable &&
			       handle->file->losses != handle->losses_before
		       ? handle->file->loss_err
		       : 0;
}

void writeback_reply_status(fuse_req_t request)
{
	struct server *server = server_of(request);
	struct writeback_status status = {
		.mappable_handles = server->handles.mappable,
		.begun = server->writeback.begun,
		.ended = server->writeback.ended,
		.lost_files = server->writeback.lost_files,
	};

	fuse_reply_ioctl(request, 0, &status, sizeof(status));
}
