/*
 * Gives a store more incompatible features. They are in three labels: the
 * metadata copy's, from which a lost superblock is made again, and the two of
 * the superblock. The copy gets them first. After a power cut the store then
 * has them if either slot does, and no label that is left can take them away.
 */
#include "fs/store/store.h"

#include "meta/meta.h"

/*
 * Writes the metadata copy anew, with `features` in its label. If the disk has
 * no room for a whole copy, only the label is left.
 */
static int relabel_copy(struct store *store, uint64_t features)
{
	struct meta_options options = { .dir_fd = store->dir_fd,
					.identity = store->label.identity };
	struct meta *meta;

	options.identity.incompatible |= features;

	int err = meta_open(&options, &meta);
	if (err)
		return err;
	meta_copy_distrust(meta);
	err = meta_checkpoint(meta, CHECKPOINT_TIDY);
	if (!err)
		store->label.commit = meta_counters(meta)->of[COUNTER_COMMIT];
	meta_close(meta);
	return err;
}

int store_add_features(struct store *store, uint64_t features)
{
	uint64_t *have = &store->label.identity.incompatible;
	int err = features & ~*have ? relabel_copy(store, features) : 0;

	if (err)
		return err;
	*have |= features;
	return store_write_superblock(store);
}
