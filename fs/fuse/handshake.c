#include "fs/fuse/handshake.h"

#include <linux/fuse.h>
#include <unistd.h>

#include "fs/fuse/bdi.h"
#include "fs/fuse/server.h"

enum {
	BACKGROUND_REQUESTS = 64,
	REMOTE_BACKGROUND_REQUESTS = 512,
	/*
	 * This protocol version came with Linux 6.12. Earlier kernels may leave
	 * uninitialised memory after the end of a partial page that the daemon
	 * stores (CVE-2024-44947).
	 */
	PADDING_PROTOCOL = 41,
};

/*
 * libfuse before 3.17 cannot request these flags, so they are added to its
 * reply to INIT. HANDLE_KILLPRIV_V2 saves a GETXATTR for each write and a
 * GETATTR for each chown; in return the daemon must clear setuid and setgid
 * itself. PARALLEL_DIROPS allows concurrent lookups in one directory. A kernel
 * ignores flags that it does not know.
 */
#define ADDED_FLAGS (FUSE_HANDLE_KILLPRIV_V2 | FUSE_PARALLEL_DIROPS)

/*
 * Some capabilities are left out on purpose. The writeback cache would delay
 * ENOSPC and hide file sizes from the daemon. Without ATOMIC_O_TRUNC, every
 * truncation is a SETATTR. AUTO_INVAL_DATA is useless, since files change only
 * through the kernel. Without READDIRPLUS_AUTO, the daemon decides which
 * entries carry attributes. Splice saves no copy of decoded data. The kernel
 * handles file locks by itself.
 */
void handshake_answer(void *arg, struct fuse_conn_info *connection)
{
	struct server *server = arg;

	server->kernel_pads_pages = connection->proto_minor >= PADDING_PROTOCOL;
	server->is_answering_init = true;
	connection->want = connection->capable &
			   (FUSE_CAP_ASYNC_READ | FUSE_CAP_ASYNC_DIO |
			    FUSE_CAP_EXPORT_SUPPORT | FUSE_CAP_DONT_MASK |
			    FUSE_CAP_POSIX_ACL | FUSE_CAP_IOCTL_DIR |
			    FUSE_CAP_READDIRPLUS | FUSE_CAP_CACHE_SYMLINKS |
			    FUSE_CAP_EXPLICIT_INVAL_DATA);
	/* The daemon never hears that a cached symlink was read. */
	if (server->atimes.of_files == ATIME_ALWAYS)
		connection->want &= ~FUSE_CAP_CACHE_SYMLINKS;
	connection->max_write = MIN(connection->max_write, WRITE_ATOMIC_BYTES);
	if (server->kernel_reads_far_ahead)
		connection->max_readahead = BDI_READAHEAD_BYTES;
	connection->max_background = BACKGROUND_REQUESTS;
	/*
	 * Nothing interrupts a direct read that the kernel sent in the
	 * background, and stalled reads must not use up the background's
	 * places.
	 */
	if (server->is_remote) {
		connection->want &= ~FUSE_CAP_ASYNC_DIO;
		connection->max_background = REMOTE_BACKGROUND_REQUESTS;
	}
	connection->congestion_threshold = connection->max_background * 3 / 4;
}

/* The kernel sends nothing else until INIT has its reply. */
static ssize_t send_reply(int fd, struct iovec *parts, int count, void *arg)
{
	struct server *server = arg;

	if (server->is_answering_init) {
		server->is_answering_init = false;
		if (count == 2 &&
		    parts[1].iov_len == sizeof(struct fuse_init_out))
			((struct fuse_init_out *)parts[1].iov_base)->flags |=
				ADDED_FLAGS;
	}
	return writev(fd, parts, count);
}

static ssize_t receive_request(int fd, void *bytes, size_t capacity, void *arg)
{
	(void)arg;
	return read(fd, bytes, capacity);
}

int handshake_prepare(struct fuse_session *session)
{
	const struct fuse_custom_io io = { .writev = send_reply,
					   .read = receive_request };

	return fuse_session_custom_io(session, &io, fuse_session_fd(session));
}
