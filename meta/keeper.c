#include "meta/keeper.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/log.h"
#include "base/sharing.h"
#include "meta/db_page.h"

enum {
	/* How much larger than a new one the copy may grow. */
	LOOSE_PERCENT_BUSY = 200,
	LOOSE_PERCENT_IDLE = 25,
	STEP_PAGES = 4 * MIB / DB_PAGE_BYTES,
	/*
	 * A step of the draft grows with what the checkpoint wrote, up to this.
	 * Only the checkpoint after a long frozen view writes more.
	 */
	MATCHED_PAGES_MAX = 32 * MIB / DB_PAGE_BYTES,
	GUESSED_PAGE_BYTES = DB_PAGE_BYTES / 8,
	MARGIN_BYTES = 256 * KIB,
	RETRY_SECONDS_MAX = 3600,
};

void keeper_init(struct keeper *keeper, const struct meta_options *options)
{
	*keeper = (struct keeper){ .options = options,
				   .state = COPY_STALE,
				   .page_bytes = GUESSED_PAGE_BYTES };
}

void keeper_destroy(struct keeper *keeper)
{
	keeper_drop_draft(keeper);
	copy_close(keeper->copy);
	copy_close(keeper->former);
	copy_closer_wait(&keeper->closer);
}

void keeper_adopt(struct keeper *keeper, struct copy *copy)
{
	keeper->copy = copy;
	keeper->state = COPY_CURRENT;
	keeper->page_bytes = copy_page_bytes(copy);
	keeper->retry_ns = 0;
}

void keeper_distrust(struct keeper *keeper)
{
	if (!keeper->copy)
		return;
	keeper->former = keeper->copy;
	keeper->copy = NULL;
	keeper->state = COPY_STALE;
}

bool keeper_drop_draft(struct keeper *keeper)
{
	if (!keeper->draft)
		return false;
	/* If this fails, the next draft or the next mount removes it. */
	io_remove(keeper->options->dir_fd, COPY_DRAFT_FILE);
	copy_close(keeper->draft);
	keeper->draft = NULL;
	keeper->is_drafting = false;
	return true;
}

int keeper_discard(struct keeper *keeper)
{
	keeper_drop_draft(keeper);
	copy_closer_wait(&keeper->closer);
	if (keeper->state == COPY_DISCARDED)
		return 0;
	keeper_distrust(keeper);
	copy_close(keeper->former);
	keeper->former = NULL;

	int err = copy_discard(keeper->options);
	if (!err)
		keeper->state = COPY_DISCARDED;
	return err;
}

int keeper_give_up(struct keeper *keeper)
{
	int dir_fd = keeper->options->dir_fd;

	keeper_drop_draft(keeper);
	/*
	 * Discarding frees nothing if a snapshot of the host holds the copy's
	 * blocks. One block stays in any case, for the label.
	 */
	if (io_disk_bytes(dir_fd, COPY_FILE) <=
	    sharing_bytes(dir_fd, COPY_FILE) + DB_PAGE_BYTES)
		return 0;
	return keeper_discard(keeper);
}

void keeper_check_name(struct keeper *keeper)
{
	if (!keeper->copy || copy_has_name(keeper->copy, COPY_FILE))
		return;
	log_line(LOG_WARNING, COPY_FILE
		 " was replaced or removed while in use, and is made anew");
	keeper_distrust(keeper);
}

int keeper_add_page(struct keeper *keeper, uint32_t number, const uint8_t *page)
{
	int err = keeper->copy ? copy_add_page(keeper->copy, number, page) : 0;

	keeper->fed_pages++;
	if (io_is_full(err))
		return keeper_discard(keeper);
	if (!err && keeper->draft && number <= keeper->drafted_pages &&
	    copy_add_page(keeper->draft, number, page))
		keeper_drop_draft(keeper); /* E2 */
	return err;
}

int keeper_seal(struct keeper *keeper, uint64_t commit, uint32_t pages)
{
	int err = keeper->copy ? copy_seal(keeper->copy, commit, pages) : 0;

	return io_is_full(err) ? keeper_discard(keeper) : err;
}

/* Estimates how many bytes would be free on the host after a new copy. */
static int64_t slack_bytes(const struct keeper *keeper)
{
	int64_t room = (int64_t)quota_room(keeper->options->quota);
	struct statvfs host;

	if (!fstatvfs(keeper->options->dir_fd, &host) && host.f_blocks) {
		uint64_t blocks = geteuid() ? host.f_bavail : host.f_bfree;

		room = MIN(room, (int64_t)(blocks * host.f_frsize));
	} else if (room == INT64_MAX) {
		return MARGIN_BYTES;
	}
	return room - (int64_t)(keeper->database_pages * keeper->page_bytes);
}

/*
 * Whether to start a draft. On a nearly full disk, one that cannot fit would
 * only fill the disk and then fail.
 */
static bool may_fit(const struct keeper *keeper)
{
	int64_t slack = slack_bytes(keeper);

	return slack >= MARGIN_BYTES && (slack > keeper->awaited_slack_bytes ||
					 monotonic_ns() >= keeper->retry_ns);
}

/*
 * Drops a draft that ran out of space. Either its size was underestimated, or a
 * quota was in the way, which statvfs(2) does not show. The next try waits
 * until there is more room, or for one second for each page that this one
 * wrote.
 */
static void drop_failed_draft(struct keeper *keeper)
{
	uint64_t bytes = copy_file_bytes(keeper->draft);
	int64_t seconds = (int64_t)(bytes / DB_PAGE_BYTES);

	if (keeper->drafted_pages >= STEP_PAGES)
		keeper->page_bytes = MIN(bytes / keeper->drafted_pages,
					 (uint64_t)DB_PAGE_BYTES);
	keeper_drop_draft(keeper);
	keeper->awaited_slack_bytes = slack_bytes(keeper) + (int64_t)bytes / 8;
	keeper->retry_ns =
		monotonic_ns() + MIN(seconds, RETRY_SECONDS_MAX) * SECOND_NS;
}

static int begin_draft(struct keeper *keeper)
{
	int err = copy_draft_begin(keeper->options, &keeper->draft);

	keeper->drafted_pages = 0;
	keeper->is_drafting = !err;
	return err;
}

static int draft_pages(struct keeper *keeper, int database_fd, uint64_t last)
{
	uint8_t page[DB_PAGE_BYTES];

	while (keeper->drafted_pages < last) {
		uint32_t number = keeper->drafted_pages + 1;
		int err = io_read(database_fd, page, sizeof(page),
				  (number - 1ULL) * DB_PAGE_BYTES);

		if (!err && !db_page_is_sound(keeper->options->identity.uuid,
					      number, page))
			err = -EIO; /* K2 */
		if (!err)
			err = copy_add_page(keeper->draft, number, page);
		if (err)
			return err;
		keeper->drafted_pages = number;
	}
	return 0;
}

static int finish_draft(struct keeper *keeper, uint64_t commit, uint32_t pages)
{
	int dir_fd = keeper->options->dir_fd;

	if (!copy_has_name(keeper->draft, COPY_DRAFT_FILE)) {
		keeper_drop_draft(keeper);
		return 0;
	}

	int err = copy_seal(keeper->draft, commit, pages);
	if (!err)
		err = io_rename(dir_fd, COPY_DRAFT_FILE, COPY_FILE);
	if (err)
		return err;
	copy_close_later(&keeper->closer,
			 keeper->copy ? keeper->copy : keeper->former);
	keeper->former = NULL;
	keeper_adopt(keeper, keeper->draft);
	keeper->draft = NULL;
	keeper->is_drafting = false;
	return io_sync(dir_fd);
}

static int advance(struct keeper *keeper, int database_fd, uint64_t commit,
		   enum meta_checkpoint how)
{
	bool in_one_go = how == CHECKPOINT_TIDY;
	uint64_t bytes = 0;
	int err = io_size(database_fd, &bytes);
	uint64_t pages = bytes / DB_PAGE_BYTES;

	keeper->database_pages = pages;
	if (!err && !keeper->draft)
		err = in_one_go || may_fit(keeper) ? begin_draft(keeper)
						   : -ENOSPC;
	if (err)
		return err;

	/* The draft must outrun a database that grows with each checkpoint. */
	uint64_t matched = MIN(keeper->fed_pages, (uint64_t)MATCHED_PAGES_MAX);
	uint64_t reach = keeper->drafted_pages + 2 * matched + STEP_PAGES;
	if (in_one_go || reach > pages)
		reach = pages;
	err = draft_pages(keeper, database_fd, reach);
	if (err)
		return err;
	/* Sync each step, so that the final seal has little to wait for. */
	return reach < pages ? copy_sync(keeper->draft)
			     : finish_draft(keeper, commit, pages);
}

static int go_without_draft(struct keeper *keeper)
{
	if (keeper->draft)
		drop_failed_draft(keeper);
	if (keeper->copy && !copy_is_loose(keeper->copy, LOOSE_PERCENT_BUSY))
		return 0;
	return keeper_discard(keeper);
}

static int take_step(struct keeper *keeper, uint64_t commit,
		     enum meta_checkpoint how)
{
	int fd = io_open(keeper->options->dir_fd, DATABASE_FILE, O_RDONLY);

	if (fd < 0)
		return fd;

	int err = advance(keeper, fd, commit, how);
	close(fd);
	if (io_is_full(err))
		return go_without_draft(keeper);
	if (err)
		keeper_drop_draft(keeper);
	return err;
}

/*
 * A copy also counts as loose when the database has grown. Making that one anew
 * frees little, so it waits while space is short.
 */
static bool is_draft_due(const struct keeper *keeper, enum meta_checkpoint how)
{
	const struct meta_options *options = keeper->options;
	unsigned percent = how == CHECKPOINT_BUSY ? LOOSE_PERCENT_BUSY
						  : LOOSE_PERCENT_IDLE;

	if (!keeper->copy || !copy_is_loose(keeper->copy, percent))
		return !keeper->copy;

	uint64_t bytes = copy_file_bytes(keeper->copy);
	return bytes > 2 * copy_database_bytes(keeper->copy) ||
	       !options->can_spare ||
	       options->can_spare(options->room.arg, bytes);
}

int keeper_tend(struct keeper *keeper, uint64_t commit,
		enum meta_checkpoint how)
{
	bool had_file = keeper->state != COPY_DISCARDED;
	int err = 0;

	if (keeper->draft || is_draft_due(keeper, how))
		err = take_step(keeper, commit, how);
	/* If the old copy was just discarded, the new one may now fit. */
	if (!err && had_file && keeper->state == COPY_DISCARDED)
		err = take_step(keeper, commit, how);
	keeper->fed_pages = 0;
	return err;
}
