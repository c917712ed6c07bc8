#include "meta/wal_frames.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/io.h"
#include "base/util.h"

enum {
	WAL_MAGIC = 0x377f0682, /* plus 1 if sums are of big-endian words */
	COUNTER_PAGE = 3,	/* the root of the first table */
	INDEX_LEAF = 10,
};

/* The integers of a WAL are big-endian. */
struct sum {
	uint32_t a, b;
};

struct wal_header {
	uint32_t magic, version, page_bytes, checkpoints;
	uint32_t salts[2];
	struct sum sum;
};

struct frame {
	uint32_t number;
	uint32_t database_pages; /* 0 except in a commit frame */
	uint32_t salts[2];
	struct sum sum;
	uint8_t page[DB_PAGE_BYTES];
};

static bool is_same(struct sum one, struct sum other)
{
	return one.a == other.a && one.b == other.b;
}

static struct sum add_words(struct sum sum, const void *bytes, size_t size,
			    bool big_endian)
{
	uint32_t a = be32toh(sum.a), b = be32toh(sum.b), pair[2];

	for (size_t at = 0; at < size; at += sizeof(pair)) {
		memcpy(pair, (const uint8_t *)bytes + at, sizeof(pair));
		a += (big_endian ? be32toh(pair[0]) : le32toh(pair[0])) + b;
		b += (big_endian ? be32toh(pair[1]) : le32toh(pair[1])) + a;
	}
	return (struct sum){ htobe32(a), htobe32(b) };
}

/* A frame's sum goes on from that of the frame before it. */
static struct sum sum_of(const struct frame *frame, struct sum before,
			 bool big_endian)
{
	before = add_words(before, frame, offsetof(struct frame, salts),
			   big_endian);
	return add_words(before, frame->page, DB_PAGE_BYTES, big_endian);
}

static bool is_big_endian(const struct wal_header *header)
{
	uint32_t magic = be32toh(header->magic);

	return (magic & ~1U) == WAL_MAGIC ? magic & 1
					  : BYTE_ORDER == BIG_ENDIAN;
}

int wal_mend_repeat(int fd, uint64_t offset, uint8_t *frame)
{
	struct wal_header header;
	struct frame repeat, next;

	if (offset < WAL_HEADER_BYTES + FRAME_BYTES)
		return 0;

	int err =
		io_read(fd, &repeat, FRAME_HEADER_BYTES, offset - FRAME_BYTES);
	if (err || !repeat.database_pages)
		return err;
	err = io_read(fd, &header, sizeof(header), 0);
	if (!err)
		err = io_read(fd, &repeat, FRAME_BYTES, offset - FRAME_BYTES);
	if (!err)
		err = io_read(fd, &next, FRAME_BYTES, offset + FRAME_BYTES);
	if (err)
		return err == -ENODATA ? 0 : err;

	bool big_endian = is_big_endian(&header);
	repeat.sum = sum_of(&repeat, repeat.sum, big_endian);
	if (is_same(next.sum, sum_of(&next, repeat.sum, big_endian)))
		memcpy(frame, &repeat, FRAME_BYTES);
	return 0;
}

static uint64_t big_endian_at(const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;

	while (size--)
		value = value << 8 | *bytes++;
	return value;
}

/* The value of the row ('commit', N) if it starts at `at`, or else 0. */
static uint64_t commit_in_cell(const uint8_t *page, size_t at)
{
	static const char name[] = "commit";
	static const uint8_t int_bytes[] = { 0, 1, 2, 3, 4, 6, 8 };
	enum { NAME_BYTES = sizeof(name) - 1, ONE_TYPE = 9 };
	struct {
		uint8_t row_bytes, header_bytes, name_type, value_type;
		uint8_t name[NAME_BYTES], value[8];
	} cell = { 0 };

	if (at >= DB_PAGE_BYTES)
		return 0;
	memcpy(&cell, page + at, MIN(sizeof(cell), DB_PAGE_BYTES - at));
	if (cell.header_bytes != 3 || cell.name_type != 13 + 2 * NAME_BYTES ||
	    memcmp(cell.name, name, NAME_BYTES) != 0)
		return 0;
	if (cell.value_type < ARRAY_COUNT(int_bytes))
		return big_endian_at(cell.value, int_bytes[cell.value_type]);
	return cell.value_type == ONE_TYPE;
}

/* Every transaction writes its number to the one page of the counters. */
static uint64_t commit_in(const struct frame *frame)
{
	const uint8_t *page = frame->page;
	size_t cells = MIN(big_endian_at(page + 3, 2), DB_PAGE_BYTES / 4U);
	uint64_t commit = 0;

	if (be32toh(frame->number) != COUNTER_PAGE || page[0] != INDEX_LEAF)
		return 0;
	for (size_t i = 0; !commit && i < cells; i++)
		commit = commit_in_cell(page,
					big_endian_at(page + 8 + 2 * i, 2));
	return commit;
}

struct scan {
	struct wal_header header;
	bool has_sound_header;
	struct frame last;
	bool is_last_sound;
	struct sum last_sum; /* as computed, for when the stored one is bad */
	uint64_t highest_commit; /* that a sound frame gives as its own */
	bool has_boundary;	 /* between two sound transactions */
};

/* Frames with other salts are left from before the WAL was last restarted. */
static bool is_current(const struct scan *scan, const struct frame *frame)
{
	return !scan->has_sound_header ||
	       !memcmp(frame->salts, scan->header.salts, sizeof(frame->salts));
}

static void scan_frame(struct scan *scan, const struct frame *frame)
{
	bool big_endian = is_big_endian(&scan->header);
	struct sum sum = sum_of(frame, scan->last.sum, big_endian);
	bool follows = is_same(frame->sum, sum);
	bool is_sound =
		frame->number && is_current(scan, frame) &&
		(follows || is_same(frame->sum,
				    sum_of(frame, scan->last_sum, big_endian)));

	if (is_sound)
		scan->highest_commit =
			MAX(scan->highest_commit, commit_in(frame));
	if (is_sound && follows && scan->has_sound_header &&
	    scan->is_last_sound && scan->last.database_pages &&
	    memcmp(frame->page, scan->last.page, DB_PAGE_BYTES) != 0)
		scan->has_boundary = true;
	scan->last = *frame;
	scan->is_last_sound = is_sound;
	scan->last_sum = sum;
}

/* Ends with -ENODATA at the end of the file. */
static int scan_from(struct scan *scan, int fd, uint32_t first)
{
	uint64_t at = WAL_HEADER_BYTES + (uint64_t)first * FRAME_BYTES;
	struct frame frame;
	int err = io_read(fd, &scan->header, sizeof(scan->header), 0);

	if (err)
		return err;
	scan->last.sum = scan->header.sum;
	scan->last_sum = add_words((struct sum){ 0 }, &scan->header,
				   offsetof(struct wal_header, sum),
				   is_big_endian(&scan->header));
	scan->has_sound_header =
		scan->header.magic && is_same(scan->last.sum, scan->last_sum);
	if (first)
		err = io_read(fd, &scan->last, FRAME_BYTES, at - FRAME_BYTES);
	for (; !err && !(err = io_read(fd, &frame, FRAME_BYTES, at));
	     at += FRAME_BYTES)
		scan_frame(scan, &frame);
	return err;
}

int wal_find_lost_commit(int dir_fd, uint32_t frames, uint64_t commit,
			 uint64_t *out)
{
	struct scan scan = { 0 };
	int fd = io_open(dir_fd, WAL_FILE, O_RDONLY);

	*out = 0;
	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;

	int err = scan_from(&scan, fd, frames);
	close(fd);
	if (err != -ENODATA)
		return err;

	/*
	 * If no frame has a later commit, they are leftovers that a checkpoint
	 * has already copied into the database.
	 */
	bool is_spent = scan.highest_commit && scan.highest_commit <= commit;
	if (scan.highest_commit > commit + 1)
		*out = scan.highest_commit - 1;
	else if (scan.has_boundary && !is_spent)
		*out = commit + 1;
	return 0;
}
