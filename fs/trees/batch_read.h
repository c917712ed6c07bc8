/*
 * Reads parts of many files of a volume as one batch, so that small files too
 * are worth a GPU's time. It goes by what is committed, and by nothing that
 * the volume remembers of recent writes.
 */
#ifndef FS_TREES_BATCH_READ_H
#define FS_TREES_BATCH_READ_H

#include "fs/trees/trees.h"

struct batch_reader {
	struct volume_view view; /* the caller opens and closes it */
	size_t count;
	struct page_ref refs[CODEC_BATCH_PAGES_MAX];
	struct page_result results[CODEC_BATCH_PAGES_MAX];
	struct {
		struct span *span;
		size_t index;
	} places[CODEC_BATCH_PAGES_MAX];
	uint8_t plain[CODEC_BATCH_PAGES_MAX * PAGE_BYTES];
};

/* As `read` in struct file_tree_ops. */
void batch_read(struct volume *volume, struct batch_reader *reader,
		struct span *spans, size_t count);

#endif
