/* What the daemon and the kernel agree on when a mount begins. */
#ifndef FS_FUSE_HANDSHAKE_H
#define FS_FUSE_HANDSHAKE_H

#include "fs/fuse/libfuse.h"

/* Call after the session is mounted and before it takes a request. */
int handshake_prepare(struct fuse_session *session);

/* Handles INIT. `server` is a struct server. */
void handshake_answer(void *server, struct fuse_conn_info *connection);

#endif
