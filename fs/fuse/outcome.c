#include "fs/fuse/outcome.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { RECORD_OFFSET = 512 };

struct record {
	struct lock_holder holder;
	char state;
	struct why why;
};

/* This may fail, since a full copy-on-write host refuses even an overwrite. */
static void write_record(const struct outcome_writer *writer,
			 enum outcome_state state, const char *text)
{
	struct record record = { writer->holder, (char)state, { "" } };

	why_set(&record.why, 0, "%s", text);
	if (writer->fd >= 0 &&
	    pwrite(writer->fd, &record, sizeof(record), RECORD_OFFSET) < 0)
		log_line(LOG_WARNING, "cannot write the lock file: %m");
}

void outcome_begin(const struct store *store, struct outcome_writer *out)
{
	out->fd = store->read_only ? -1
				   : fcntl(store->lock_fd, F_DUPFD_CLOEXEC, 0);
	lock_read_holder(store->path, &out->holder);
	write_record(out, OUTCOME_PENDING, "");
}

void outcome_end(struct outcome_writer *writer, const struct why *failure)
{
	write_record(writer, failure ? OUTCOME_FAILED : OUTCOME_SAVED,
		     failure ? failure->text : "");
	if (writer->fd >= 0)
		close(writer->fd);
	writer->fd = -1;
}

enum outcome_state outcome_read(const char *store_path,
				const struct lock_holder *holder,
				struct why *why)
{
	int dir_fd = open(store_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	int fd = openat(dir_fd, LOCK_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct record record;
	bool is_read = fd >= 0 && pread(fd, &record, sizeof(record),
					RECORD_OFFSET) == sizeof(record);

	if (fd >= 0)
		close(fd);
	if (dir_fd >= 0)
		close(dir_fd);
	if (!is_read ||
	    strncmp(record.holder.text, holder->text, sizeof(*holder)) != 0)
		return OUTCOME_UNKNOWN;
	why_set(why, 0, "%.*s", (int)sizeof(record.why), record.why.text);
	return (enum outcome_state)record.state;
}
