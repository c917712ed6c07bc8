/* Requests that list a directory. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "fs/fuse/server.h"

#define REPEAT_NS SECOND_NS

enum {
	ROWS = 64,
	PLUS_ENTRY_BYTES_MIN = 160,
};

struct reply {
	fuse_req_t request;
	bool is_plus;
	bool is_repeat; /* see is_repeat() */
	char *bytes;
	size_t size, capacity;
	uint64_t *held; /* the inodes that the reply gives the kernel */
	size_t held_count;
};

static size_t encode(struct reply *reply, const struct meta_dirent *row,
		     const struct fuse_entry_param *entry, size_t room)
{
	char *at = room ? reply->bytes + reply->size : NULL;

	return reply->is_plus
		       ? fuse_add_direntry_plus(reply->request, at, room,
						row->name, entry,
						(off_t)row->cookie)
		       : fuse_add_direntry(reply->request, at, room, row->name,
					   &entry->attr, (off_t)row->cookie);
}

/* Adds an entry to the reply. Returns false if it does not fit. */
static bool add(struct reply *reply, const struct meta_dirent *row)
{
	struct volume *volume = volume_of(reply->request);
	struct fuse_entry_param entry = {
		.attr = { .st_ino = row->ino, .st_mode = DTTOIF(row->type) }
	};
	size_t room = reply->capacity - reply->size;
	struct stat status;

	if (encode(reply, row, &entry, 0) > room)
		return false;

	bool wants_attributes = reply->is_plus && !reply->is_repeat &&
				row->cookie >= FIRST_COOKIE;
	/* If the inode is unreadable, the name is listed without attributes. */
	if (wants_attributes && !files_stat(volume, row->ino, &status) &&
	    !files_hold(volume, row->ino)) {
		entry = server_entry(reply->request, &status);
		reply->held[reply->held_count++] = row->ino;
	}
	reply->size += encode(reply, row, &entry, room);
	return true;
}

static int add_dots(struct reply *reply, fuse_ino_t ino, uint64_t cookie)
{
	for (; cookie + 1 < FIRST_COOKIE; cookie++) {
		struct meta_dirent row = { .cookie = cookie + 1,
					   .type = DT_DIR };
		struct stat status;

		memset(row.name, '.', row.cookie);

		int err = files_lookup(volume_of(reply->request), ino, row.name,
				       &status);
		if (err)
			return err;
		row.ino = status.st_ino;
		if (!add(reply, &row))
			return -EINVAL;
	}
	return 0;
}

static int fill(struct reply *reply, fuse_ino_t ino, uint64_t cookie)
{
	struct meta_dirent rows[ROWS];
	int count = add_dots(reply, ino, cookie);

	while (count >= 0) {
		count = files_list(volume_of(reply->request), ino, cookie, rows,
				   ROWS);
		for (int i = 0; i < count; i++) {
			if (!add(reply, &rows[i]))
				return 0;
			cookie = rows[i].cookie;
		}
		if (count < ROWS)
			break;
	}
	return MIN(count, 0);
}

static bool was_just_listed(const struct server *server, fuse_ino_t ino)
{
	const struct recent_listing *recent =
		&server->listings[ino % RECENT_LISTINGS];

	return recent->ino == ino && monotonic_ns() - recent->at_ns < REPEAT_NS;
}

/*
 * Samba and Wine list a whole directory before each create, and each create
 * makes the kernel drop its cached listing. Most of the cost of listing again
 * is in the attributes, which the kernel has already. So a listing that starts
 * just after another of the same directory has ended leaves them out. Any other
 * listing sends them, because that refreshes those which writes have made
 * stale.
 */
static bool is_repeat(struct server *server, struct handle *handle,
		      fuse_ino_t ino, off_t cookie)
{
	if (cookie == 0)
		handle->repeats_listing = was_just_listed(server, ino);
	return handle->repeats_listing;
}

bool server_is_listing_worth_caching(struct server *server, fuse_ino_t ino)
{
	struct stat status;

	return !was_just_listed(server, ino) ||
	       files_stat(server->volume, ino, &status) ||
	       time(NULL) - status.st_ctime > REPEAT_NS / SECOND_NS;
}

static void note_end(struct server *server, fuse_ino_t ino)
{
	struct recent_listing *recent =
		&server->listings[ino % RECENT_LISTINGS];

	recent->ino = ino;
	recent->at_ns = monotonic_ns();
}

static void list(fuse_req_t request, fuse_ino_t ino, size_t capacity,
		 off_t cookie, bool is_plus, bool is_repeat)
{
	struct volume *volume = volume_of(request);
	struct reply reply = {
		.request = request,
		.is_plus = is_plus,
		.is_repeat = is_repeat,
		.bytes = malloc(capacity),
		.capacity = capacity,
		.held = reallocarray(NULL, capacity / PLUS_ENTRY_BYTES_MIN + 1,
				     sizeof(uint64_t)),
	};
	int err =
		reply.bytes && reply.held ? fill(&reply, ino, cookie) : -ENOMEM;

	if (is_plus && !err && !reply.size)
		note_end(server_of(request), ino);
	if (is_repeat && reply.size > capacity / 2)
		loop_expect_lull();
	/*
	 * After a failure, the entries gathered so far are still sent, and the
	 * next request reports the error. If the kernel discards the reply, it
	 * has taken no reference to their inodes.
	 */
	if (err && !reply.size)
		server_reply(request, ino, err);
	else if (fuse_reply_buf(request, reply.bytes, reply.size))
		while (reply.held_count)
			files_release(volume, reply.held[--reply.held_count],
				      1);
	free(reply.bytes);
	free(reply.held);
}

static void do_readdir(fuse_req_t request, fuse_ino_t ino, size_t capacity,
		       off_t cookie, struct fuse_file_info *info)
{
	atime_list(server_of(request), ino, info);
	list(request, ino, capacity, cookie, false, false);
}

static void do_readdirplus(fuse_req_t request, fuse_ino_t ino, size_t capacity,
			   off_t cookie, struct fuse_file_info *info)
{
	atime_list(server_of(request), ino, info);
	list(request, ino, capacity, cookie, true,
	     is_repeat(server_of(request), handle_of(info), ino, cookie));
}

void server_add_listing(struct fuse_lowlevel_ops *ops)
{
	ops->readdir = do_readdir;
	ops->readdirplus = do_readdirplus;
}
