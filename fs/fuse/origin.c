#include "fs/fuse/origin.h"

#include <errno.h>
#include <stdio.h>

#include "fs/remote/remote.h"

static bool find_pack(void *backup, uint64_t id, struct remote_pack *out)
{
	struct backup_pack pack;

	if (!backup_view_find_pack(backup, id, &pack))
		return false;
	snprintf(out->key, sizeof(out->key), "%s", pack.key);
	out->size = pack.size;
	return true;
}

int origin_fetch(struct origin *origin, const char *path,
		 const struct mount_options *options, struct why *why)
{
	if (!options->backup[0] && backup_is_dest(path))
		return why_set(why, -EINVAL,
			       "that is a place for backups, not a store; name "
			       "one with -o"
			       " at=NAME, or use -o at=latest");
	if (!options->backup[0])
		return 0;

	int err = backup_view_open(
		&(struct backup_view_options){ .dest = path,
					       .name = options->backup },
		&origin->backup, why);
	if (err)
		return err;

	/* The host caches a directory's files by itself. */
	struct remote_options remote = {
		.objects = backup_view_objects(origin->backup),
		.find_pack = find_pack,
		.arg = origin->backup,
		.cache_bytes = objects_is_url(path) ? options->cache_bytes : 0,
	};
	if (remote_open(&remote, &origin->packs))
		return why_set(why, -ENOMEM, "out of memory");
	backup_view_store(origin->backup)->pack_source = origin->packs;
	return 0;
}

int origin_open_volume(const struct origin *origin, const char *path,
		       const struct volume_options *options,
		       struct volume **out, struct why *why)
{
	if (!origin->backup)
		return volume_open(path, options, out, why);
	return backup_view_attach(origin->backup, &options->codec, out, why);
}

void origin_close(struct origin *origin)
{
	remote_close(origin->packs);
	backup_view_close(origin->backup);
}
