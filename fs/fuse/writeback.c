#include "fs/fuse/writeback.h"

#include <inttypes.h>
#include <string.h>

#include "base/io.h"
#include "fs/fuse/server.h"
#include "fs/scan/scan.h"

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

/*
 * Logs the file's paths. Only committed names can be searched, so it syncs
 * first.
 */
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
	volume_note_error(server->volume, HEALTH_LOST, file->node.major, err);
	if (file->losses++)
		return;
	server->writeback.lost_files +=
		handles_note_loss(&server->handles, file->node.major);
	loop_step_aside(server->loop);
	log_loss(server->volume, file->node.major, err);
}

/*
 * The kernel treats a short write-back as complete, so every byte must be
 * written or the request must fail.
 */
static int write_all(struct volume *volume, uint64_t ino, struct range range,
		     const char *bytes)
{
	for (uint64_t at = range.first; at < range.end;) {
		ssize_t done = files_write_back(volume, ino, at,
						bytes + (at - range.first),
						range.end - at);

		if (done < 0)
			return (int)done;
		at += done;
	}
	return 0;
}

/*
 * Records which of these pages have space reserved by fallocate(2). Each
 * reserved range is recorded to its end, even past this request, so that
 * scattered write-backs add few ranges.
 */
static void note_promised(struct server *server, struct open_file *file,
			  struct range range)
{
	struct range credited = { range.first, FILE_BYTES_MAX };

	while (credited.first < range.end &&
	       files_find_credit(server->volume, file->node.major,
				 &credited.first, &credited.end)) {
		handles_note_promised(
			&server->handles, file,
			(struct range){ credited.first / PAGE_BYTES,
					credited.end / PAGE_BYTES });
		credited = (struct range){ credited.end, FILE_BYTES_MAX };
	}
}

/*
 * On a full disk, saves the pages that fallocate(2) promised space for. One
 * request may mix them with other pages, which fail with `full_err`.
 *
 * The kernel may write a page back while the program is still filling it, even
 * before the program's first store. That uses up the page's credit. When the
 * page arrives again, its space comes from the reserve.
 */
static int save_promised(struct server *server, struct open_file *file,
			 struct range range, const char *bytes, int full_err)
{
	int err = 0;

	for (uint64_t at = range.first, end; at < range.end; at = end) {
		int failure = full_err;

		end = MIN(roundup(at + 1, PAGE_BYTES), range.end);
		if (handles_was_promised(&server->handles, file,
					 at / PAGE_BYTES))
			failure = files_write_from_reserve(
				server->volume, file->node.major, at,
				bytes + (at - range.first), end - at);
		if (!err)
			err = failure;
	}
	return err;
}

void writeback_write(fuse_req_t request, fuse_ino_t ino, const char *bytes,
		     size_t size, off_t offset, struct fuse_file_info *info)
{
	struct server *server = server_of(request);
	struct open_file *file = handle_of(info)->file;
	struct range range = { offset, offset + size };

	/* A write-back does not say who dirtied its pages. */
	bounds_act_for_user(file->is_mapped_by_user);
	server->writeback.begun++;
	note_promised(server, file, range);

	int err = write_all(server->volume, ino, range, bytes);
	if (io_is_full(err))
		err = save_promised(server, file, range, bytes, err);
	if (err)
		note_loss(server, file, err);
	server->writeback.ended++;
	if (err)
		server_reply(request, ino, err);
	else
		fuse_reply_write(request, size);
}

int writeback_error(const struct handle *handle)
{
	bool has_new_loss = handle->file->losses != handle->losses_before;

	return handle->is_mappable && has_new_loss ? handle->file->loss_err : 0;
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
