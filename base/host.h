/* What kind of filesystem holds a file, and so which checks mean anything. */
#ifndef BASE_HOST_H
#define BASE_HOST_H

#include <limits.h>
#include <stdbool.h>

struct host_kind {
	char type[64]; /* as mount(8) shows it */
	/* Other machines can reach its files, and our locks may not. */
	bool is_remote;
	/*
	 * It shows files that can be reached and changed in other ways too, as
	 * an overlay or any remote one does. Its device numbers, locks, leases
	 * and cached attributes then say nothing about those ways.
	 */
	bool is_view;
	bool is_fuse;
	bool is_pleatfs;
	/* Where a FUSE filesystem says that it keeps its data, or "". */
	char backing[PATH_MAX];
};

/* `fd` may be O_PATH. Without /proc, anything on FUSE is a local view. */
void host_identify(int fd, struct host_kind *out);

#endif
