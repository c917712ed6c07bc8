/*
 * The data objects that DEST held when it was listed, and the keys that prunes
 * have condemned.
 *
 * A prune writes down the keys that it is about to delete. A delete can arrive
 * long after it was sent, so a backup neither relies on a condemned key nor
 * writes to one. It stores those bytes under the next generation instead.
 */
#ifndef FS_BACKUP_INVENTORY_H
#define FS_BACKUP_INVENTORY_H

#include "base/array.h"
#include "fs/backup/dest.h"

struct holding {
	struct data_ref ref; /* with the size that the listing gave */
	bool is_present, is_condemned;
	/* The rest start at zero, and are the caller's. */
	bool is_damaged, is_shared;
	uint32_t user; /* 1 more than the index of a backup that needs it */
};

/* Empty when zeroed. */
struct inventory {
	struct holding *holdings; /* in order of their keys; free it */
	size_t count;
};

int inventory_take(const struct dest *dest, bool with_condemned,
		   struct inventory *out);

/* Returns NULL unless the object is present, with any size. */
struct holding *inventory_find(const struct inventory *inventory,
			       const struct data_ref *ref);

/* Whether the object is present, with the right size. */
bool inventory_has(const struct inventory *inventory,
		   const struct data_ref *ref);

/*
 * Gives `ref` a generation that is not condemned, and if possible is present.
 */
void inventory_choose_key(const struct inventory *inventory,
			  struct data_ref *ref);

/* Writes down the objects that have no user, under a name that is unique. */
int inventory_condemn_unused(const struct dest *dest,
			     const struct inventory *inventory,
			     const char *name);

/* Removes the lists that were written long before `now_s`, by DEST's clock. */
int inventory_expire_condemned(const struct dest *dest, int64_t now_s);

#endif
