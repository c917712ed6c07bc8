/*
 * A volume is an open store: its life, its commits and its state.
 * fs/files/files.h has what programs do to the files in it.
 *
 * Threads: any number may call at once, between open and close.
 * Errors:  once a write or sync to the store has failed, the volume is
 *          latched: changes give -EROFS, volume_sync() -EIO, and reads go on.
 */
#ifndef FS_VOLUME_VOLUME_H
#define FS_VOLUME_VOLUME_H

#include <sys/statvfs.h>

#include "fs/codec/codec.h"
#include "fs/health/health_log.h"
#include "fs/store/store.h"
#include "fs/volume/bounds.h"
#include "meta/meta.h"

/* A crash keeps all or none of a write of up to this size. */
#define WRITE_ATOMIC_BYTES (1 * MIB)

struct volume;

/*
 * Makes an empty store with those incompatible features, which are usually
 * encoding_features(). Its root belongs to the caller.
 */
int volume_create(const char *path, uint64_t features, struct why *why);

struct volume_options {
	struct store_options store;
	struct codec_options codec;
	struct bounds bounds;
};

/* Recovers from a crash if need be. -EUCLEAN if the store needs repair. */
int volume_open(const char *path, const struct volume_options *options,
		struct volume **out, struct why *why);

/* The same for a store that is already open, which stays the caller's. */
int volume_attach(struct store *store, const struct codec_options *options,
		  struct volume **out, struct why *why);

/* Commits, tidies and frees it. Fails if any change is not durable. */
int volume_close(struct volume *volume);

/*
 * Makes a volume from volume_open() read-only or writable, as `options` say, by
 * putting a new one in its place. Holds stay, and no other writer can get in.
 * Nothing else may be using the volume. Whatever the result, `*volume` can
 * still be read, and its store says whether it can be written.
 */
int volume_reopen(struct volume **volume, const struct volume_options *options,
		  struct why *why);

/* Starts the host reading the database, if that is small enough to pay. */
void volume_prefetch_metadata(struct volume *volume);

/* Makes every change so far durable. */
int volume_sync(struct volume *volume);

/*
 * Has `watch` called now and after each commit, until it is replaced by NULL.
 * Every run below `end_run` is then committed. It is called with the volume's
 * lock held, so it must be quick, and must not call the volume.
 */
typedef void volume_commit_watch(void *arg, uint64_t end_run);
void volume_watch_commits(struct volume *volume, volume_commit_watch *watch,
			  void *arg);

/*
 * From now on, a directory keeps its mtime when its entries change. So no crash
 * can catch it with another time than the caller has given it.
 */
void volume_keep_directory_times(struct volume *volume);

const struct store *volume_store(struct volume *volume);
struct codec *volume_codec(struct volume *volume);

/*
 * Keeps the volume's errors beyond its closing. It is not writable on a
 * read-only mount.
 */
struct health_log *volume_health_log(struct volume *volume);

/* Counts an error of one file, and notes it there. `err` is negative. */
void volume_note_error(struct volume *volume, enum health_kind kind,
		       uint64_t ino, int err);

/* The same for damage that the caller has met in no particular file. */
void volume_count_errors(struct volume *volume, uint64_t count);

/* Only counts what the caller will note by itself. */
void volume_count_findings(struct volume *volume, uint64_t count);

struct volume_status {
	struct meta_counters counters; /* as of the last commit */
	uint64_t stored_bytes, dead_bytes;
	uint64_t metadata_bytes;
	uint64_t reserve_bytes; /* with the packs' preallocated space */
	uint64_t lacking_bytes; /* to be freed on the host before rm can work */
	uint64_t errors;	/* damage and failed I/O met since opening */
	bool latched;
	enum copy_state copy;
	struct codec_counts codec;
};

void volume_get_status(struct volume *volume, struct volume_status *out);

/*
 * The host's space within the volume's bounds, less what the reserve lacks.
 * `f_bavail` is what users can still add.
 */
int volume_statfs(struct volume *volume, struct statvfs *out);

/*
 * A view is a connection of the caller's own, which sees what is committed. A
 * frozen view stays at the present commit. Until it is closed the WAL grows and
 * no pack is deleted, so keep it briefly.
 */
struct volume_view {
	struct meta_db *db;
	bool frozen;
};

int volume_view_open(struct volume *volume, bool frozen,
		     struct volume_view *out);
void volume_view_close(struct volume *volume, struct volume_view *view);

/* Names one stored page. Valid until the page dies, wherever it is moved. */
struct page_ref {
	uint64_t run;
	unsigned index;
};

struct page_result {
	struct page_info info;
	int err; /* 0; -EIO for damage; -ENOENT for a page that has died */
};

/*
 * Reads stored pages into `plain`, PAGE_BYTES apart. Each page has its own
 * result, and the call fails only for a passing reason such as lack of memory.
 * The caller, who knows the files, notes damage in volume_health_log().
 */
int volume_read_refs(struct volume *volume, const struct page_ref *refs,
		     size_t count, enum codec_urgency urgency, uint8_t *plain,
		     struct page_result *results);

/* How many pages a CODEC_BULK read should ask for at once. */
size_t volume_batch_pages(struct volume *volume);

/*
 * Calls `use` with the writing connection to itself: nothing commits meanwhile.
 * It may begin and commit transactions, but must leave alone whatever the
 * volume caches: inodes, entries, extents, and runs' places and page tables.
 */
int volume_with_meta(struct volume *volume,
		     int (*use)(struct meta *meta, void *arg), void *arg);

/*
 * Remakes the metadata copy if it is not current and there is room. Commits go
 * on meanwhile. Returns -EBUSY while a view is frozen.
 */
int volume_remake_copy(struct volume *volume);

/* Commits, and returns once every pack that holds bytes is sealed for good. */
int volume_seal_packs(struct volume *volume);

/*
 * Returns dead space now, and more of it than the background would bother to.
 * Returns 1 after a bounded step with more to do, and 0 when done.
 */
int volume_reclaim(struct volume *volume);

/* The same, and it also rewrites packs that are linked elsewhere. */
int volume_reclaim_linked(struct volume *volume);

/* The same, but it moves only packs that are at least half dead. */
int volume_reclaim_emptied(struct volume *volume);

/*
 * The space that a hard link, a reflink or a snapshot of the host also holds.
 */
struct linked_space {
	uint64_t bytes;	     /* of the packs */
	uint64_t dead_bytes; /* which therefore stay where they are */
};

/* Asks the host about every pack. */
int volume_get_linked_space(struct volume *volume, struct linked_space *out);

#endif
