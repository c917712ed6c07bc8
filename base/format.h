/*
 * The constants of the on-disk format. docs/format.md describes the bytes.
 * A value here can gain neighbours, but never changes its meaning.
 */
#ifndef BASE_FORMAT_H
#define BASE_FORMAT_H

#include <stdint.h>

enum {
	FORMAT_VERSION = 1,
	UUID_BYTES = 16,
	PAGE_BYTES = 4096,
	RUN_PAGES = 32,
	RUN_BYTES = RUN_PAGES * PAGE_BYTES,
	PACK_BYTES = 16 << 20,
	/* No extent crosses a multiple of this many pages of its file. */
	SEGMENT_PAGES = 128,
	ROOT_INO = 1,
	NAME_BYTES_MAX = 255,
	TARGET_BYTES_MAX = 4095,
	LINKS_MAX = 65000,
	XATTR_VALUE_BYTES_MAX = 64 << 10,
	XATTRS_BYTES_MAX = 128 << 10, /* all of one inode's, as stored */
};

#define FILE_BYTES_MAX (1ULL << 50)

/* The files of a store. */
#define SUPERBLOCK_FILE "superblock"
#define SUPERBLOCK_DRAFT_FILE "superblock.new"
#define SUPERBLOCK_FIRST_FILE "superblock.first"
#define LOCK_FILE "lock"
#define RESERVE_FILE "reserve"
#define HEALTH_FILE "health"
#define DATABASE_FILE "meta.db"
#define WAL_FILE "meta.db-wal"
#define COPY_FILE "meta.copy"
#define COPY_DRAFT_FILE "meta.copy.new"
#define PACKS_DIR "packs"

/* The incompatible features. */
enum { FEATURE_FILTER = 1 << 0 /* RUN_FILTERED */ };

/* Which store this is, and what it takes to read it. */
struct store_identity {
	uint8_t uuid[UUID_BYTES];
	uint32_t version;
	uint64_t compatible;   /* features that an older program may ignore */
	uint64_t incompatible; /* features that it must refuse */
};

enum codec_id {
	CODEC_ZERO = 0, /* a hole: no bytes */
	CODEC_RAW = 1,
	CODEC_LZ4 = 2,
	CODEC_RZE = 3,
	CODEC_NUMERIC = 4,
	CODEC_ZSTD = 5, /* part of a solid run; cannot be decoded alone */
	CODEC_COUNT
};

enum run_kind {
	RUN_PAGED = 0,	  /* each page is encoded alone */
	RUN_SOLID = 1,	  /* all the pages are one zstd frame */
	RUN_FILTERED = 2, /* the same, after a filter for arrays of numbers */
	RUN_KIND_COUNT
};

/* One encoded page. */
struct page_info {
	uint32_t crc; /* CRC32C of the plain page, zero-padded to PAGE_BYTES */
	uint16_t plain_bytes;	/* 1 to PAGE_BYTES */
	uint16_t encoded_bytes; /* at most plain_bytes; 0 for CODEC_ZERO */
	uint8_t codec;		/* enum codec_id */
	uint8_t param;		/* the codec's own */
};

#endif
