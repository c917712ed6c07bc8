#include "fs/optimize/selection.h"

#include <sys/stat.h>

#include "fs/optimize/globs.h"
#include "fs/optimize/optimize.h"
#include "meta/search.h"

enum { EXTENTS_AT_ONCE = 32 };

/* Even sharing could give such a file a page of a solid run. */
static bool is_forbidden(const struct selection *selection,
			 const struct meta_inode *inode)
{
	return selection->level != LEVEL_PAGED &&
	       policy_of_inode(inode, &selection->policies.base).solid ==
		       POLICY_SOLID_NEVER;
}

static int add_file(struct selection *selection, const struct meta_inode *inode,
		    bool leave_out)
{
	bool was_chosen = bitset_has(&selection->chosen, inode->ino);

	if (bitset_has(&selection->left_out, inode->ino) ||
	    (was_chosen && !leave_out))
		return 0;
	if (leave_out) {
		selection->left_out_files++;
		selection->chosen_files -= was_chosen;
	} else {
		selection->chosen_files++;
		selection->chosen_pages += inode->pages;
	}
	return MIN(0, bitset_add(leave_out ? &selection->left_out
					   : &selection->chosen,
				 inode->ino));
}

int selection_make(struct selection *selection,
		   const struct selection_rules *rules)
{
	struct job *job = selection->job;
	struct tree_cursor at = { .db = selection->db, .top = job->ino };
	time_t newest = time(NULL) - rules->older_than_s;
	size_t excluded_depth = SIZE_MAX;
	struct globs globs = { 0 };
	int err = 0;

	for (size_t i = 0; !err && i < rules->exclude_count; i++)
		err = globs_add(&globs, rules->excludes[i]);
	/*
	 * Excluded directories are entered too, because a page that is shared
	 * with one of their files must be left alone.
	 */
	while (!err && (err = tree_cursor_next(&at)) > 0) {
		bool is_recent =
			rules->older_than_s && at.inode.mtime.tv_sec >= newest;
		int matches = 0;

		if (at.depth && at.depth <= excluded_depth) {
			matches = globs_match(&globs, at.depth, at.name);
			excluded_depth = matches ? at.depth : SIZE_MAX;
		}
		err = job->progress.stop ? -EINTR : MIN(matches, 0);
		if (!err && S_ISREG(at.inode.mode))
			err = add_file(
				selection, &at.inode,
				is_recent || excluded_depth != SIZE_MAX ||
					is_forbidden(selection, &at.inode));
	}
	tree_cursor_end(&at);
	globs_release(&globs);
	return err;
}

void selection_release(struct selection *selection)
{
	bitset_clear(&selection->chosen);
	bitset_clear(&selection->left_out);
	linked_release(&selection->linked);
}

int selection_skips(struct selection *selection, const struct mapped_page *page)
{
	return linked_skip(&selection->linked, selection->job->volume,
			   selection->db, page);
}

static int is_left_out(struct selection *selection, uint64_t ino)
{
	struct meta_inode inode;

	if (bitset_has(&selection->left_out, ino))
		return 1;
	if (bitset_has(&selection->chosen, ino))
		return 0;

	/* The file lies outside the target. */
	int err = meta_inode_get(selection->db, ino, &inode);
	if (err)
		return err == -ENOENT ? 0 : err;

	bool forbidden = is_forbidden(selection, &inode);
	meta_inode_release(&inode);
	return forbidden;
}

static int find_left_out(struct selection *selection, uint64_t run,
			 uint32_t *out)
{
	struct meta_extent extents[EXTENTS_AT_ONCE], last = { .run = run };
	int count;

	*out = 0;
	while ((count = meta_extent_list_of_run(selection->db, &last, extents,
						EXTENTS_AT_ONCE)) > 0) {
		for (int i = 0; i < count; i++) {
			int left_out = is_left_out(selection, extents[i].ino);

			if (left_out < 0)
				return left_out;
			if (left_out)
				*out |= run_mask(extents[i].index,
						 extents[i].count);
		}
		last = extents[count - 1];
	}
	return count;
}

int selection_shares_left_out(struct selection *selection, struct page_ref ref)
{
	if (!selection->left_out_files && !selection->policies.changes)
		return 0;
	if (selection->last_run != ref.run) {
		int err = find_left_out(selection, ref.run,
					&selection->last_left_out);

		if (err)
			return err;
		selection->last_run = ref.run;
	}
	return selection->last_left_out >> ref.index & 1;
}

void page_scan_begin(struct page_scan *scan, struct selection *selection)
{
	*scan = (struct page_scan){
		.selection = selection,
		.cursor = { .db = selection->db, .top = selection->job->ino },
		.map.db = selection->db,
	};
}

static int enter_file(struct page_scan *scan, const struct meta_inode *inode)
{
	int is_new = bitset_has(&scan->selection->chosen, inode->ino) &&
		     !bitset_has(&scan->selection->left_out, inode->ino);

	if (is_new && inode->nlink > 1)
		is_new = bitset_add(&scan->linked_inos, inode->ino);
	scan->level = scan->selection->level;
	if (scan->level == LEVEL_BY_POLICY) {
		struct policy policy =
			policy_of_inode(inode, &scan->selection->policies.base);

		scan->level = policy_optimize_level(&policy);
	}
	scan->next = (struct page_slot){ inode->ino, 0 };
	scan->end_page = is_new > 0 ? howmany(inode->size, PAGE_BYTES) : 0;
	return MIN(is_new, 0);
}

int page_scan_next(struct page_scan *scan, struct mapped_page *out)
{
	while (!scan->selection->job->progress.stop) {
		int found = page_map_find(&scan->map, scan->next,
					  scan->end_page, out);

		if (found > 0)
			scan->next.page = out->slot.page + 1;
		if (found)
			return found;
		scan->end_page = 0;
		found = tree_cursor_next(&scan->cursor);
		if (found <= 0)
			return found == -ESTALE ? 0 : found;

		int err = enter_file(scan, &scan->cursor.inode);
		if (err)
			return err;
	}
	return -EINTR;
}

void page_scan_put_back(struct page_scan *scan, const struct mapped_page *page)
{
	scan->next = page->slot;
}

void page_scan_end(struct page_scan *scan)
{
	tree_cursor_end(&scan->cursor);
	bitset_clear(&scan->linked_inos);
}
