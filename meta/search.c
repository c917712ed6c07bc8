#include "meta/search.h"

#include "meta/db.h"

int meta_parent_next(struct meta_db *db, uint64_t ino, uint64_t *out)
{
	int err = db_one_int(db,
			     DB_QUERY(db,
				      "SELECT parent FROM dirent"
				      " WHERE parent > ?1 ORDER BY parent",
				      ino),
			     out);

	return !err && (*out <= ino || *out >= META_ID_LIMIT) ? -EIO : err;
}
