#include "fs/optimize/linked_packs.h"

#include "base/sharing.h"
#include "fs/store/packs.h"

/*
 * The host is asked again after this long, because a snapshot may be taken or
 * deleted meanwhile.
 */
#define ANSWER_KEPT_NS SECOND_NS

/*
 * A pack counts as linked only above this share, so that a few blocks which the
 * host has deduplicated do not protect it.
 */
enum { LINKED_PERCENT_MAX = 10 };

static int ask_host(struct volume *volume, struct meta_db *db, uint64_t id)
{
	uint64_t bytes = sharing_bytes(volume_store(volume)->packs_fd,
				       pack_name(id).text);
	struct meta_pack pack;
	int err = bytes ? meta_pack_get(db, id, &pack) : -ENOENT;

	if (err)
		return err == -ENOENT ? 0 : err;
	return 100 * bytes > (uint64_t)pack.bytes * LINKED_PERCENT_MAX;
}

static int is_linked(struct linked_pages *pages, struct volume *volume,
		     struct meta_db *db, uint64_t id)
{
	if (monotonic_ns() > pages->asked_ns + ANSWER_KEPT_NS) {
		bitset_clear(&pages->asked);
		bitset_clear(&pages->linked);
		pages->asked_ns = monotonic_ns();
	}

	int is_new = bitset_add(&pages->asked, id);
	if (is_new <= 0)
		return is_new ? is_new : bitset_has(&pages->linked, id);

	int linked = ask_host(volume, db, id);
	return linked > 0 ? bitset_add(&pages->linked, id) : linked;
}

int linked_skip(struct linked_pages *pages, struct volume *volume,
		struct meta_db *db, const struct mapped_page *page)
{
	int linked =
		pages->rewrite ? 0 : is_linked(pages, volume, db, page->pack);

	if (linked <= 0)
		return linked;

	int is_new = bitset_add(&pages->skipped, page_ref_number(page->ref));
	if (is_new > 0) {
		pages->skipped_pages++;
		pages->skipped_bytes += page->info.encoded_bytes;
	}
	return is_new < 0 ? is_new : 1;
}

void linked_release(struct linked_pages *pages)
{
	bitset_clear(&pages->asked);
	bitset_clear(&pages->linked);
	bitset_clear(&pages->skipped);
}
