/* A hold keeps an inode alive after it has lost its last link. */
#include <errno.h>

#include "fs/files/files.h"
#include "fs/volume/inodes.h"

int files_hold(struct volume *volume, uint64_t ino)
{
	struct inode *inode;

	volume_enter(volume);
	int err = RETRY_ON_MISS(inode_get(volume, ino, &inode));
	/* An unlinked inode that nothing holds may be partly deleted. */
	if (!err && !inode->row.nlink && !inode_is_held(volume, ino))
		err = -ESTALE;
	return volume_leave(volume, err ? err : inode_hold(volume, ino));
}

bool files_is_held(struct volume *volume, uint64_t ino)
{
	volume_enter(volume);
	return volume_leave(volume, inode_is_held(volume, ino));
}

void files_note_close(struct volume *volume, uint64_t ino)
{
	volume_enter(volume);
	inode_note_close(volume, ino);
	volume_leave(volume, 0);
}

void files_release(struct volume *volume, uint64_t ino, uint64_t holds)
{
	volume_enter(volume);
	inode_release(volume, ino, holds);
	volume_leave(volume, 0);
}
