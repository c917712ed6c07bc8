#include "fs/fuse/readahead.h"

#include <errno.h>
#include <stdlib.h>

#include "base/blocking.h"

enum {
	PREFETCH_PAGES = 1024,
	WINDOW_PAGES = 128,
	/* A read must have gone this far before anything is decoded for it. */
	PROVEN_PAGES = 256,
	/* This bounds the memory of all windows to 32 MiB. */
	MOUNT_WINDOWS_MAX = 64,
};

void readahead_init(struct readahead *ahead, atomic_uint *mount_windows)
{
	*ahead = (struct readahead){ .lock = PTHREAD_MUTEX_INITIALIZER,
				     .changed = PTHREAD_COND_INITIALIZER,
				     .mount_windows = mount_windows };
}

static void free_window(struct readahead *ahead, struct window *window)
{
	if (!window->plain)
		return;
	free(window->plain);
	window->plain = NULL;
	--*ahead->mount_windows;
}

void readahead_destroy(struct readahead *ahead)
{
	pthread_mutex_lock(&ahead->lock);
	for (size_t i = 0; i < READAHEAD_WINDOWS; i++) {
		while (ahead->windows[i].users)
			pthread_cond_wait(&ahead->changed, &ahead->lock);
		free_window(ahead, &ahead->windows[i]);
	}
	pthread_mutex_unlock(&ahead->lock);
}

/* Notes a request, and returns whether it continues a sequential read. */
static bool follow(struct readahead *ahead, const struct page_read *read)
{
	uint64_t first = read->first_page, end = first + read->count;
	/* The requests of one reader may overtake each other. */
	uint64_t slack = 4 * read->count;
	bool is_near = first + slack >= ahead->next_page &&
		       first <= ahead->next_page + slack;

	if (!is_near) {
		ahead->start_page = first;
		ahead->next_page = ahead->prefetched_page = end;
		ahead->decoded_page = end;
	}
	ahead->next_page = MAX(ahead->next_page, end);
	ahead->prefetched_page = MAX(ahead->prefetched_page, ahead->next_page);
	ahead->decoded_page = MAX(ahead->decoded_page, ahead->next_page);
	return is_near;
}

static uint64_t claim_prefetch(struct readahead *ahead)
{
	uint64_t from = ahead->prefetched_page;

	if (from >= ahead->next_page + PREFETCH_PAGES)
		return 0;
	ahead->prefetched_page += PREFETCH_PAGES;
	return from;
}

/* Finds the window that holds the request, and frees those of no more use. */
static struct window *find_source(struct readahead *ahead,
				  const struct page_read *read,
				  uint64_t version)
{
	struct window *source = NULL;

	for (size_t i = 0; i < READAHEAD_WINDOWS; i++) {
		struct window *window = &ahead->windows[i];
		uint64_t end = window->first_page + WINDOW_PAGES;
		bool is_wanted = window->plain && window->version == version &&
				 end > read->first_page &&
				 end <= ahead->decoded_page;

		if (is_wanted && window->first_page <= read->first_page &&
		    read->first_page + read->count <= end)
			source = window;
		else if (!is_wanted && !window->users)
			free_window(ahead, window);
	}
	if (source)
		source->users++;
	return source;
}

static struct window *claim_window(struct readahead *ahead, uint64_t version)
{
	struct window *window = ahead->windows;

	while (window < ahead->windows + READAHEAD_WINDOWS && window->plain)
		window++;
	if (window == ahead->windows + READAHEAD_WINDOWS)
		return NULL;

	bool is_allowed = ++*ahead->mount_windows <= MOUNT_WINDOWS_MAX;
	uint8_t *plain =
		is_allowed ? malloc((size_t)WINDOW_PAGES * PAGE_BYTES) : NULL;
	if (!plain) {
		--*ahead->mount_windows;
		return NULL;
	}
	*window = (struct window){ .plain = plain,
				   .first_page = ahead->decoded_page,
				   .version = version,
				   .is_decoding = true,
				   .users = 1 };
	ahead->decoded_page += WINDOW_PAGES;
	return window;
}

struct readahead_plan readahead_plan(struct readahead *ahead,
				     const struct page_read *read,
				     uint64_t version)
{
	struct readahead_plan plan = { 0 };
	bool is_large = read->count >= LARGE_READ_PAGES;

	pthread_mutex_lock(&ahead->lock);
	bool is_sequential = is_large && follow(ahead, read);

	plan.source = find_source(ahead, read, version);
	if (is_sequential)
		plan.prefetch_page = claim_prefetch(ahead);
	if (is_sequential && version && read->count <= WINDOW_PAGES &&
	    ahead->next_page - ahead->start_page >= PROVEN_PAGES)
		plan.to_decode = claim_window(ahead, version);
	pthread_mutex_unlock(&ahead->lock);
	return plan;
}

ssize_t readahead_take(struct readahead *ahead,
		       const struct readahead_plan *plan,
		       struct page_read *read)
{
	const struct window *window = plan->source;

	if (!window)
		return -ENODATA;
	pthread_mutex_lock(&ahead->lock);
	while (window->is_decoding) {
		blocking_before_wait();
		pthread_cond_wait(&ahead->changed, &ahead->lock);
	}
	pthread_mutex_unlock(&ahead->lock);

	/* The page that failed may be one that this request does not need. */
	if (window->bytes < 0)
		return -ENODATA;

	ssize_t skipped =
		(ssize_t)(read->first_page - window->first_page) * PAGE_BYTES;
	read->plain = window->plain + skipped;
	return MIN(MAX(window->bytes - skipped, 0),
		   (ssize_t)read->count * PAGE_BYTES);
}

static void leave(struct readahead *ahead, struct window *window,
		  bool has_decoded)
{
	pthread_mutex_lock(&ahead->lock);
	if (has_decoded)
		window->is_decoding = false;
	window->users--;
	pthread_cond_broadcast(&ahead->changed);
	pthread_mutex_unlock(&ahead->lock);
}

void readahead_finish(struct readahead *ahead,
		      const struct readahead_plan *plan, struct volume *volume,
		      uint64_t ino)
{
	struct window *window = plan->to_decode;

	if (plan->source)
		leave(ahead, plan->source, false);
	if (window) {
		struct page_read read = { .ino = ino,
					  .first_page = window->first_page,
					  .count = WINDOW_PAGES,
					  .urgency = CODEC_URGENT,
					  .plain = window->plain };

		window->bytes = files_read(volume, &read);
		leave(ahead, window, true);
	}
	if (plan->prefetch_page)
		files_prefetch(volume, ino, plan->prefetch_page,
			       PREFETCH_PAGES);
}
