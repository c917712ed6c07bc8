/* Puts data objects into DEST, unless it has them. Any thread may call. */
#ifndef FS_BACKUP_SENDER_H
#define FS_BACKUP_SENDER_H

#include "fs/backup/catalog.h"
#include "fs/backup/inventory.h"

struct sender {
	struct inventory inventory;
	bool reads_back; /* an object that DEST has is checked before it is used
			  */
	_Atomic uint64_t sent_bytes, linked_bytes, reused_bytes;
};

struct parcel {
	const void *bytes;
	size_t size;
	/*
	 * A sealed file that has just these bytes and may be linked, or NULL.
	 */
	const char *file;
	int dir_fd;
	bool is_always_sent;
};

/* Returns 1 if a new backup can use this object as it is, and 0 if not. */
int sender_reuse(struct sender *sender, const struct dest *dest,
		 const struct data_ref *ref);

int sender_send(struct sender *sender, const struct dest *dest,
		const struct parcel *parcel, struct data_ref *out);

#endif
