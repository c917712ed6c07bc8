/*
 * Reads pages out of packs, decodes them and checks them.
 * Any number of threads may fetch at once.
 */
#ifndef FS_STORE_FETCH_H
#define FS_STORE_FETCH_H

#include "fs/codec/codec.h"
#include "fs/store/pack_files.h"
#include "meta/rows.h"

struct fetcher;

/* Where one page is, and what became of reading it. */
struct page_place {
	struct pack_file *file; /* pinned; NULL if the page cannot be reached */
	solid_decode_fn *decode; /* for the frame's kind of run */
	bool starved; /* memory or descriptors ran out, which is not damage */
	uint32_t offset, bytes;		/* of the page, or of its solid frame */
	uint32_t solid_at, solid_bytes; /* within the frame's plain bytes */
	struct page_info info;
	uint8_t *plain; /* receives PAGE_BYTES; zeros for a page that fails */
	int err;
};

/* Both arguments are borrowed. */
int fetcher_open(struct pack_files *files, struct codec *codec,
		 struct fetcher **out);
void fetcher_close(struct fetcher *fetcher);

/*
 * Fills in all of `out` but `plain` and `err`, and pins the pack. If the run
 * has no page `index`, fetching it will fail with -EIO.
 */
void fetch_locate(struct fetcher *fetcher, const struct meta_run *run,
		  unsigned index, struct page_place *out);

/*
 * Reads the pages, sets each `err` to 0, -EIO, -EINTR or -ENOMEM, and unpins
 * their packs. Returns the first error.
 */
int fetch_pages(struct fetcher *fetcher, struct page_place *places,
		size_t count, enum codec_urgency urgency);

#endif
