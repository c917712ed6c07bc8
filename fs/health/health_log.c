#include "fs/health/health_log.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/blocking.h"
#include "base/thread.h"
#include "base/util.h"

struct health_log {
	int dir_fd;
	const struct io_room *room;
	bool is_writable;

	/* Held across I/O on the file, and taken before `lock`. */
	pthread_mutex_t saving;
	struct health_record writing; /* what is being saved */

	/* A brief lock, for the rest. */
	pthread_mutex_t lock;
	pthread_cond_t wake;
	bool is_dirty, has_ended;
	atomic_bool has_news; /* may be read without the lock */
	/*
	 * An error that has been saved stays here with a count of 0, so that it
	 * is no news when it happens again.
	 */
	struct health_record waiting;
};

struct health_log *health_log_new(int dir_fd, bool is_writable,
				  const struct io_room *room)
{
	struct health_log *log = calloc(1, sizeof(*log));

	if (!log)
		return NULL;
	log->dir_fd = dir_fd;
	log->is_writable = is_writable;
	log->room = room;
	pthread_mutex_init(&log->saving, NULL);
	pthread_mutex_init(&log->lock, NULL);
	pthread_cond_init(&log->wake, NULL);
	return log;
}

void health_log_free(struct health_log *log)
{
	free(log);
}

static void begin_saving(struct health_log *log)
{
	blocking_before_wait();
	pthread_mutex_lock(&log->saving);
}

bool health_log_is_writable(const struct health_log *log)
{
	return log->is_writable;
}

static void mark_dirty(struct health_log *log)
{
	if (!log->is_dirty)
		pthread_cond_signal(&log->wake);
	log->is_dirty = true;
}

static void note(struct health_log *log, enum health_kind kind, uint64_t ino,
		 int code)
{
	if (health_note(&log->waiting, kind, ino, code, NULL))
		log->has_news = true;
	mark_dirty(log);
}

void health_log_note(struct health_log *log, enum health_kind kind,
		     uint64_t ino, int code)
{
	brief_lock(&log->lock);
	note(log, kind, ino, code);
	brief_unlock(&log->lock);
}

void health_log_note_request(struct health_log *log, uint64_t ino)
{
	const struct health_record *waiting = &log->waiting;
	bool is_explained = false;

	brief_lock(&log->lock);
	for (size_t i = 0; i < waiting->error_count; i++)
		is_explained |= waiting->errors[i].ino == ino &&
				waiting->errors[i].kind != HEALTH_REQUEST;
	if (!is_explained)
		note(log, HEALTH_REQUEST, ino, EIO);
	brief_unlock(&log->lock);
}

/* Errors may have been counted or appended since `saved` was copied. */
static void deduct(struct health_record *waiting,
		   const struct health_record *saved)
{
	waiting->verify_s = waiting->backup_s = 0;
	waiting->clears = false;
	waiting->unlisted -= saved->unlisted;
	for (size_t i = 0; i < saved->error_count; i++)
		waiting->errors[i].count -= saved->errors[i].count;
}

/* Needs `saving`. */
static int save(struct health_log *log)
{
	brief_lock(&log->lock);
	bool is_due = log->is_dirty && log->is_writable;

	if (is_due) {
		log->writing = log->waiting;
		log->is_dirty = false;
	}
	log->has_news = false;
	brief_unlock(&log->lock);
	if (!is_due)
		return 0;

	int err = health_file_update(log->dir_fd, &log->writing, log->room);
	brief_lock(&log->lock);
	if (err)
		mark_dirty(log);
	else
		deduct(&log->waiting, &log->writing);
	brief_unlock(&log->lock);
	return err;
}

int health_log_save(struct health_log *log)
{
	begin_saving(log);
	int err = save(log);
	pthread_mutex_unlock(&log->saving);
	return err;
}

/* Another thread may have taken the news, and still be writing it. */
void health_log_save_news(struct health_log *log)
{
	if (!log->is_writable)
		return;
	begin_saving(log);
	if (log->has_news)
		save(log);
	pthread_mutex_unlock(&log->saving);
}

int health_log_add(struct health_log *log, const struct health_record *changes)
{
	begin_saving(log);
	brief_lock(&log->lock);
	health_merge(&log->waiting, changes);
	mark_dirty(log);
	brief_unlock(&log->lock);

	int err = save(log);
	pthread_mutex_unlock(&log->saving);
	return err;
}

void health_log_hand_over(struct health_log *from, struct health_log *to)
{
	health_log_save(from);
	if (from->is_dirty)
		health_log_add(to, &from->waiting);
	from->is_dirty = false;
}

int health_log_add_paths(struct health_log *log, struct health_record *record)
{
	deduct(record, record);
	return health_log_add(log, record);
}

static bool lacks_paths(const struct health_record *record)
{
	for (size_t i = 0; i < record->error_count; i++)
		if (record->errors[i].ino && !record->errors[i].is_searched)
			return true;
	return false;
}

bool health_log_lacks_paths(struct health_log *log)
{
	brief_lock(&log->lock);
	bool lacks = lacks_paths(&log->waiting);
	brief_unlock(&log->lock);
	return lacks;
}

int health_log_read(struct health_log *log, struct health_record *out)
{
	begin_saving(log);

	int err = health_file_read(log->dir_fd, out);
	brief_lock(&log->lock);
	if (!err)
		health_merge(out, &log->waiting);
	brief_unlock(&log->lock);
	pthread_mutex_unlock(&log->saving);
	return err;
}

void health_log_prepare(struct health_log *log)
{
	struct health_record *stored = &log->writing;

	begin_saving(log);
	log->has_ended = false;
	/* If this fails, the first save makes the file. */
	health_file_prepare(log->dir_fd, log->room);
	if (!health_file_read(log->dir_fd, stored)) {
		deduct(stored, stored);
		brief_lock(&log->lock);
		health_merge(stored, &log->waiting);
		log->waiting = *stored;
		log->is_dirty |= lacks_paths(stored);
		brief_unlock(&log->lock);
	}
	pthread_mutex_unlock(&log->saving);
}

bool health_log_await(struct health_log *log, int64_t pause_ns)
{
	int64_t earliest_ns = monotonic_ns() + pause_ns;

	pthread_mutex_lock(&log->lock);
	while (!log->has_ended && monotonic_ns() < earliest_ns)
		thread_wait_until(&log->wake, &log->lock, earliest_ns);
	while (!log->has_ended && !log->is_dirty)
		pthread_cond_wait(&log->wake, &log->lock);

	bool goes_on = !log->has_ended;
	pthread_mutex_unlock(&log->lock);
	return goes_on;
}

void health_log_end_waiting(struct health_log *log)
{
	brief_lock(&log->lock);
	log->has_ended = true;
	pthread_cond_signal(&log->wake);
	brief_unlock(&log->lock);
}
