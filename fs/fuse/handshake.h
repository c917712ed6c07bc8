/* What the daemon and the kernel agree on when a mount begins. */
#ifndef FS_FUSE_HANDSHAKE_H
#define FS_FUSE_HANDSHAKE_H

#include "fs/fuse/libfuse.h"

/* For a mounted session that has taken no request yet. */
int handshake_prepare(struct fuse_session *session);

/* The handler of INIT, for a server. */
void handshake_answer(void *server, struct fuse_conn_info *connection);

#endif
