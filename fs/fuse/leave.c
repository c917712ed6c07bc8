#include "fs/fuse/leave.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "fs/fuse/server.h"
#include "fs/store/lock.h"

/* The kernel tells the daemon of a closed file a little later. */
#define RELEASE_WAIT_NS SECOND_NS

enum { RELEASE_PAUSE_US = 5000 };

void leave_answer(struct fuse_req *request)
{
	struct server *server = server_of(request);
	uid_t caller = fuse_req_ctx(request)->uid;
	int err = caller && caller != geteuid() ? -EPERM : 0;

	if (!err && !handles_is_one_open(&server->handles))
		err = -EBUSY;
	if (!err)
		err = volume_sync(server->volume);
	if (err) {
		fuse_reply_err(request, -err);
		return;
	}
	fuse_reply_ioctl(request, 0, NULL, 0);
	loop_stop(server->loop);
}

static int ask(const char *mountpoint)
{
	int64_t deadline = monotonic_ns() + RELEASE_WAIT_NS;
	int fd = open(mountpoint, O_RDONLY | O_DIRECTORY | O_CLOEXEC), err;

	if (fd < 0)
		return -errno;
	while ((err = ioctl(fd, LEAVE_REQUEST) ? -errno : 0) == -EBUSY &&
	       monotonic_ns() < deadline)
		usleep(RELEASE_PAUSE_US);
	close(fd);
	return err;
}

int leave_ask(const char *mountpoint, const char *store_path, struct why *why)
{
	struct lock_holder holder;

	lock_read_holder(store_path, &holder);

	int err = ask(mountpoint);
	if (err == -EBUSY)
		return why_set(why, err, "%s is in use; close what is using it",
			       mountpoint);
	if (err)
		return why_set(why, err,
			       "cannot unmount %s from inside it (%s); go to"
			       " another directory first",
			       mountpoint, strerror(-err));
	lock_wait_for(store_path, &holder);
	return 0;
}
