/*
 * Puts back single pages. CRC32C alone cannot identify a page among millions,
 * so a page is looked for only where the backup must have had it (B5):
 *
 *   - In a backup of the same store, at the same index of the same run.
 *   - In any backup, at the same place in a file that has not changed. That is
 *     all that serves for a snapshot or a restored store, which gives the same
 *     ids to other things, and for a lost page, which has no checksum left.
 *   - In a backup of the same store, at the same place in a file that has
 *     changed, if may_only_have_moved() allows it.
 */
#include <stdlib.h>
#include <string.h>

#include "fs/backup/heal.h"
#include "fs/backup/view_state.h"
#include "fs/store/fetch.h"
#include "fs/volume/rewrite.h"
#include "meta/audit.h"

/* A page of the store that is to be replaced. */
struct wound {
	struct page_ref ref;
	struct page_slot slot; /* one page of a file that maps it */
};

struct grafting {
	struct healing *healing;
	struct volume *volume;
	struct meta_db *db, *backup_db;
	bool is_same_store;
	struct pack_files files;
	struct fetcher *fetcher;
	struct array extents;
	uint64_t pages;

	/* The pages that will make up the next new run. */
	size_t count;
	struct wound wounds[RUN_PAGES];
	struct page_place places[RUN_PAGES];
	uint8_t plain[RUN_PAGES][PAGE_BYTES];
	uint8_t encoded[RUN_BYTES];
};

static int collect_extent(void *extents, const struct meta_extent *extent)
{
	return array_add(extents, extent, sizeof(*extent));
}

static int list_extents(struct grafting *grafting, uint64_t run)
{
	grafting->extents.count = 0;
	return meta_each_extent_of_run(grafting->db, run, collect_extent,
				       &grafting->extents);
}

/* Gets the inode without its blobs, or returns false. */
static bool get_inode(struct meta_db *db, uint64_t ino, struct meta_inode *out)
{
	if (meta_inode_get(db, ino, out))
		return false;
	meta_inode_release(out);
	return true;
}

static bool is_same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* Anyone can set a file's mtime, but no write leaves its ctime as it was. */
static bool is_unchanged(const struct grafting *grafting,
			 const struct meta_inode *now)
{
	struct meta_inode then;

	return get_inode(grafting->backup_db, now->ino, &then) &&
	       then.size == now->size && is_same_time(then.mtime, now->mtime) &&
	       is_same_time(then.ctime, now->ctime);
}

/* Finds the stored page that a page of a file was in the backup. */
static bool find_by_file(struct meta_db *db, struct page_slot slot,
			 struct page_ref *out)
{
	struct meta_extent extents[SEGMENT_PAGES];
	int count = meta_extent_list(db, slot.ino,
				     slot.page - slot.page % SEGMENT_PAGES,
				     slot.page + 1, extents, SEGMENT_PAGES);

	if (count <= 0)
		return false;

	const struct meta_extent *last = &extents[count - 1];
	*out = (struct page_ref){ last->run,
				  last->index + slot.page - last->page };
	return last->run != RUN_LOST && slot.page < last->page + last->count;
}

/* Locates a live page of the backup that has the checksum of `like`. */
static bool locate(struct grafting *grafting, struct page_ref ref,
		   const struct page_info *like)
{
	struct page_place *place = &grafting->places[grafting->count];
	struct meta_run run;

	if (meta_run_get(grafting->backup_db, ref.run, &run) ||
	    ref.index >= run.count || !(run.live >> ref.index & 1) ||
	    (like && run.pages[ref.index].crc != like->crc))
		return false;
	place->plain = grafting->plain[grafting->count];
	fetch_locate(grafting->fetcher, &run, ref.index, place);
	return true;
}

/* The CRC32C of any bytes that end in their own CRC32C. */
#define SELF_CHECKED_CRC 0x48674bc7U

/*
 * Whether a page of a changed file can be taken for the one that the backup has
 * at its place. Optimizing moves pages to solid runs, so a page in a newer run
 * of the other kind was written since. And databases have pages that contain
 * their own CRC32C, which all have one checksum whatever is written to them.
 */
static bool may_only_have_moved(const struct meta_run *run, unsigned index)
{
	uint32_t crc = run->pages[index].crc;

	for (unsigned other = 0; other < run->count; other++)
		if (other != index && run->pages[other].crc == crc)
			return false;
	return run->kind != RUN_PAGED && crc != SELF_CHECKED_CRC;
}

/* Adds the page to the batch if the backup has it. A lost page has no `run`. */
static bool try_wound(struct grafting *grafting, struct wound wound,
		      const struct meta_run *run)
{
	const struct page_info *like =
		run ? &run->pages[wound.ref.index] : NULL;
	bool ids_suffice = like && grafting->is_same_store;
	struct meta_inode inode;
	struct page_ref ref;

	if (!get_inode(grafting->db, wound.slot.ino, &inode) || !inode.nlink ||
	    wound.slot.page >= howmany(inode.size, PAGE_BYTES))
		return false;

	bool found = ids_suffice && locate(grafting, wound.ref, like);
	if (!found &&
	    (is_unchanged(grafting, &inode) ||
	     (ids_suffice && may_only_have_moved(run, wound.ref.index))))
		found = find_by_file(grafting->backup_db, wound.slot, &ref) &&
			locate(grafting, ref, like);
	if (found)
		grafting->wounds[grafting->count++] = wound;
	return found;
}

/*
 * Fetches the batch and stores what is sound of it as a new run. Returns how
 * many pages that was, and fills in a swap for each.
 */
static int graft(struct grafting *grafting, struct page_swap *swaps)
{
	struct encode_page pages[RUN_PAGES];
	struct meta_run run = { .kind = RUN_PAGED };
	size_t count = grafting->count;

	grafting->count = 0;
	fetch_pages(grafting->fetcher, grafting->places, count, CODEC_URGENT);
	for (size_t i = 0; i < count; i++) {
		const struct page_place *place = &grafting->places[i];
		const struct wound *wound = &grafting->wounds[i];

		if (place->err && place->err != -EIO)
			return place->err;
		if (place->err)
			continue;
		swaps[run.count] = (struct page_swap){ .slot = wound->slot,
						       .from = wound->ref };
		pages[run.count++] = (struct encode_page){
			.plain = place->plain,
			.file = wound->slot.ino,
			.info = { .crc = place->info.crc,
				  .plain_bytes = place->info.plain_bytes },
		};
	}
	if (!run.count)
		return 0;
	rewrite_encode(grafting->volume, pages, run.count, grafting->encoded);
	for (size_t i = 0; i < run.count; i++)
		run.pages[i] = pages[i].info;

	int err = rewrite_add_run(grafting->volume, &run, grafting->encoded,
				  swaps);
	grafting->pages += run.count;
	return err ? err : run.count;
}

/* Finds the file's page, if any, that maps page `index` of the run. */
static bool slot_in(const struct meta_extent *extent, unsigned index,
		    struct page_slot *out)
{
	*out = (struct page_slot){ extent->ino,
				   extent->page + index - extent->index };
	return run_mask(extent->index, extent->count) >> index & 1;
}

/* Points every other file that shares the bad page at its replacement. */
static int share(struct grafting *grafting, struct page_swap swap)
{
	const struct meta_extent *extents = grafting->extents.items;
	int err = 0;

	for (size_t i = 0; !err && i < grafting->extents.count; i++)
		if (slot_in(&extents[i], swap.from.index, &swap.slot))
			err = rewrite_share(grafting->volume, &swap, 1);
	return err;
}

static void try_page(struct grafting *grafting, const struct meta_run *run,
		     unsigned index)
{
	const struct meta_extent *extents = grafting->extents.items;
	struct wound wound = { .ref = { run->id, index } };

	for (size_t i = 0; i < grafting->extents.count; i++)
		if (slot_in(&extents[i], index, &wound.slot) &&
		    try_wound(grafting, wound, run))
			return;
}

static int heal_run(struct grafting *grafting, struct bad_run *bad)
{
	struct page_swap swaps[RUN_PAGES] = { 0 };
	struct meta_run run;
	int err = meta_run_get(grafting->db, bad->id, &run);

	if (err == -ENOENT) {
		bad->pages = 0;
		return 0;
	}
	if (!err)
		err = list_extents(grafting, bad->id);
	if (err)
		return err;
	for (uint32_t left = bad->pages & run.live; left; left &= left - 1)
		try_page(grafting, &run, __builtin_ctz(left));

	int count = graft(grafting, swaps);
	for (int i = 0; !err && i < count; i++) {
		err = share(grafting, swaps[i]);
		bad->pages &= ~(1U << swaps[i].from.index);
	}
	return err ? err : MIN(count, 0);
}

static int heal_lost_pages(struct grafting *grafting)
{
	struct page_swap swaps[RUN_PAGES];
	int err = list_extents(grafting, RUN_LOST);
	const struct meta_extent *extents = grafting->extents.items;

	for (size_t i = 0; !err && i < grafting->extents.count; i++) {
		for (uint32_t at = 0; !err && at < extents[i].count; at++) {
			const struct wound wound = {
				.ref = { RUN_LOST, 0 },
				.slot = { extents[i].ino,
					  extents[i].page + at },
			};

			try_wound(grafting, wound, NULL);
			if (grafting->count == RUN_PAGES)
				err = graft(grafting, swaps);
			err = MIN(err, 0);
		}
		if (!err && grafting->healing->dest.progress->stop)
			err = -EINTR;
	}

	/* Also after a failure, since fetching is what unpins the packs. */
	int count = graft(grafting, swaps);
	return err ? err : MIN(count, 0);
}

static int graft_all(struct grafting *grafting, struct backup_view *view)
{
	struct healing *healing = grafting->healing;
	struct bad_run *bad = healing->bad.items;

	pack_files_init_for(&grafting->files, &view->store);
	job_begin_step(healing->dest.progress, "putting back pages", 0);

	int err = fetcher_open(&grafting->files, volume_codec(grafting->volume),
			       &grafting->fetcher);
	for (size_t i = 0; !err && i < healing->bad.count; i++)
		if (healing->dest.progress->stop)
			err = -EINTR;
		else if (bad[i].pages)
			err = heal_run(grafting, &bad[i]);
	if (!err)
		err = heal_lost_pages(grafting);
	if (!err)
		err = volume_sync(grafting->volume);
	fetcher_close(grafting->fetcher);
	grafting->fetcher = NULL;
	pack_files_destroy(&grafting->files);
	if (err || !view->failure)
		return err;
	*healing->dest.why = view->failure_why;
	return view->failure;
}

static int try_backup(struct grafting *grafting,
		      const struct manifest *manifest)
{
	struct healing *healing = grafting->healing;
	struct backup_view *view = NULL;
	int err = view_open(&healing->dest, manifest, &view);

	grafting->pages = 0;
	grafting->is_same_store =
		manifest_is_of(manifest, healing->store->label.identity.uuid);
	if (!err)
		err = view_open_tables(view, &grafting->backup_db);
	if (!err) {
		err = graft_all(grafting, view);
	} else if (err == -EUCLEAN || err == -EPROTONOSUPPORT) {
		/* Another backup may serve in place of this one. */
		healing->dest.why->text[0] = '\0';
		err = 0;
	}
	backup_view_close(view);
	if (err || !grafting->pages)
		return err;
	return heal_note(healing, manifest, "%llu page%s",
			 (unsigned long long)grafting->pages,
			 grafting->pages == 1 ? "" : "s");
}

static int stop_at_first(void *arg, const struct meta_extent *extent)
{
	(void)arg;
	(void)extent;
	return 1;
}

int heal_is_needed(const struct healing *healing, struct meta_db *db)
{
	const struct bad_run *bad = healing->bad.items;

	for (size_t i = 0; i < healing->bad.count; i++)
		if (bad[i].pages)
			return 1;
	return meta_each_extent_of_run(db, RUN_LOST, stop_at_first, NULL);
}

int heal_pages(struct healing *healing, struct volume *volume)
{
	struct grafting *grafting = calloc(1, sizeof(*grafting));
	struct volume_view view;
	int err = grafting ? volume_view_open(volume, false, &view) : -ENOMEM;

	if (err) {
		free(grafting);
		return err;
	}
	grafting->healing = healing;
	grafting->volume = volume;
	grafting->db = view.db;
	for (size_t i = 0; !err && i < healing->count; i++) {
		err = heal_is_needed(healing, view.db);
		if (err <= 0 || healing->manifests[i].fault)
			break;
		err = try_backup(grafting, &healing->manifests[i]);
	}
	volume_view_close(volume, &view);
	free(grafting->extents.items);
	free(grafting);
	return MIN(err, 0);
}
