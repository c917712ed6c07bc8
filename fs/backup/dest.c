#include "fs/backup/dest.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/thread.h"
#include "fs/backup/view.h"

/* The marker's name ends in the version, so damage to its text is harmless. */
#define MARKER_PREFIX "pleatfs-backups-"
#define MARKER MARKER_PREFIX "1"

enum {
	/* Each may hold a whole pack in memory. */
	TRANSFERS = 6,
	CHECK_STEP_BYTES = 4 * MIB,
};

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

int dest_put(const struct dest *dest, const char *key, const void *bytes,
	     size_t size)
{
	const struct object_body body = { .bytes = bytes, .size = size };

	return objects_put(dest->objects, key, &body, dest_call(dest));
}

bool backup_is_dest(const char *path)
{
	char marker[PATH_MAX];

	snprintf(marker, sizeof(marker), "%s/" MARKER, path);
	return objects_is_url(path) || !access(marker, F_OK);
}

/* Returns 1 if the marker is there, and 0 if it is not. */
static int has_marker(const struct dest *dest)
{
	void *bytes = NULL;
	size_t size;
	int err = objects_get(dest->objects, MARKER, MIB, &bytes, &size,
			      dest_call(dest));

	free(bytes);
	if (err && err != -ENOENT)
		return err;
	dest->why->text[0] = '\0';
	return !err;
}

struct strangers {
	unsigned count;
	bool has_newer_marker, has_manifest;
};

static int note_stranger(void *arg, const struct object_info *object)
{
	enum { ENOUGH = 1000 };
	struct strangers *found = arg;

	/* The root of a fresh ext4 filesystem counts as empty. */
	if (starts_with(object->key, "lost+found/"))
		return 0;
	found->has_newer_marker |= starts_with(object->key, MARKER_PREFIX);
	found->has_manifest |= starts_with(object->key, MANIFEST_FOLDER);
	return ++found->count == ENOUGH;
}

static int refuse_strangers(const struct dest *dest,
			    const struct strangers *found)
{
	if (found->has_newer_marker)
		return why_set(dest->why, -EPROTONOSUPPORT,
			       "%s holds backups in a newer format than this"
			       " program knows; upgrade pleatfs",
			       dest_name(dest));
	return why_set(dest->why, -EMEDIUMTYPE,
		       "%s holds something other than pleatfs backups; %s",
		       dest_name(dest),
		       found->has_manifest
			       ? "if it has only lost its file " MARKER
				 ", make an empty one"
			       : "backups need a directory or a prefix of"
				 " their own");
}

int dest_mark(const struct dest *dest)
{
	static const char text[] =
		"These are backups of pleatfs stores. 'pleatfs backups' lists"
		" them.\nThey are not encrypted, and they share the files in"
		" " DATA_FOLDER ".\n";

	return dest_put(dest, MARKER, text, strlen(text));
}

int dest_check_format(const struct dest *dest)
{
	struct strangers found = { 0 };
	int result = has_marker(dest);

	if (result)
		return result;
	result = objects_list(dest->objects, "", note_stranger, &found,
			      dest_call(dest));
	if (result < 0 || !found.count)
		return result;

	/* Another first backup may have started meanwhile. */
	result = has_marker(dest);
	return result ? result : refuse_strangers(dest, &found);
}

struct parallel {
	const struct dest *dest;
	dest_task *task;
	void *arg;
	size_t count;
	atomic_size_t next;
	atomic_int err;
};

static void *run_tasks(void *arg)
{
	struct parallel *parallel = arg;
	struct dest own = *parallel->dest;
	struct why why;
	size_t index;

	own.why = &why;
	while (!parallel->err && (index = parallel->next++) < parallel->count) {
		why.text[0] = '\0';

		int none = 0;
		int err = own.progress->stop
				  ? -EINTR
				  : parallel->task(parallel->arg, index, &own);
		if (err &&
		    atomic_compare_exchange_strong(&parallel->err, &none, err))
			*parallel->dest->why = why;
	}
	return NULL;
}

int dest_parallel(const struct dest *dest, size_t count, dest_task *task,
		  void *arg)
{
	struct parallel parallel = {
		.dest = dest, .task = task, .arg = arg, .count = count
	};

	thread_run_many(MIN(count, TRANSFERS), run_tasks, &parallel);
	return parallel.err;
}

int dest_explain(struct why *why, int err, const char *what)
{
	if (err == -EINTR)
		return why_set(why, err,
			       "interrupted; run the same command to carry on");
	if (!err || why->text[0])
		return err;
	return why_set(why, err, "cannot %s: %s", what, strerror(-err));
}

struct data_key data_key(const struct data_ref *ref)
{
	struct data_key key;
	int size = snprintf(key.text, sizeof(key), DATA_FOLDER "%s",
			    sha256_hex(ref->hash).text);

	if (ref->generation)
		snprintf(key.text + size, sizeof(key) - size, ".%" PRIu32,
			 ref->generation);
	return key;
}

bool data_parse_key(const char *key, struct data_ref *out)
{
	const size_t hash_at = strlen(DATA_FOLDER);
	const size_t hash_end = hash_at + 2 * sizeof(out->hash);

	if (strlen(key) < hash_end)
		return false;
	*out = (struct data_ref){ 0 };
	for (size_t i = 0; i < sizeof(out->hash); i++) {
		const char *digits = key + hash_at + 2 * i;

		out->hash.bytes[i] = strtoul(
			(const char[]){ digits[0], digits[1], '\0' }, NULL, 16);
	}
	if (key[hash_end])
		out->generation = strtoul(key + hash_end + 1, NULL, 10);
	/* Only the one spelling that we write is ours. */
	return !strcmp(key, data_key(out).text);
}

bool data_has_hash(const void *bytes, size_t size, const struct sha256 *hash)
{
	struct sha256 actual = sha256(bytes, size);

	return !memcmp(&actual, hash, sizeof(actual));
}

/* EIO from a directory is a bad sector, but from S3 it is a failing server. */
bool data_is_damage(const struct dest *dest, int err)
{
	return err == -ENOENT || err == -ENODATA || err == -EFBIG ||
	       (err == -EIO && !objects_is_url(dest_name(dest)));
}

static int pass_over_damage(const struct dest *dest, int err)
{
	if (!data_is_damage(dest, err))
		return err;
	dest->why->text[0] = '\0';
	return 0;
}

int data_fetch(const struct dest *dest, const struct data_ref *ref,
	       struct data *out)
{
	void *bytes = NULL;
	size_t size = 0;
	int err = objects_get(dest->objects, data_key(ref).text,
			      MAX(ref->size, (size_t)PACK_BYTES), &bytes, &size,
			      dest_call(dest));

	*out = (struct data){ 0 };
	if (err)
		return pass_over_damage(dest, err);
	*out = (struct data){ .bytes = bytes, .size = MIN(size, ref->size) };
	out->is_sound = data_has_hash(bytes, size, &ref->hash);
	return 0;
}

int data_write(const struct data *data, int dir_fd, const char *name)
{
	int err = io_remove(dir_fd, name);
	int fd = err ? err : io_open(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL);

	if (fd < 0)
		return fd;
	err = io_write(fd, data->bytes, data->size, 0);
	if (!err)
		err = io_sync(fd);
	close(fd);
	return err;
}

int data_check(const struct dest *dest, const struct data_ref *ref)
{
	uint8_t *buffer = malloc(CHECK_STEP_BYTES);
	struct sha256_stream *stream = buffer ? sha256_begin() : NULL;
	int err = 0;

	if (!stream) {
		free(buffer);
		return -ENOMEM;
	}
	for (uint64_t at = 0; !err && at < ref->size; at += CHECK_STEP_BYTES) {
		size_t step = MIN(ref->size - at, CHECK_STEP_BYTES);

		err = objects_read(dest->objects, data_key(ref).text, buffer,
				   step, at, dest_call(dest));
		if (!err)
			sha256_add(stream, buffer, step);
	}
	free(buffer);

	struct sha256 hash = sha256_end(stream);
	if (err)
		return pass_over_damage(dest, err);
	return !memcmp(&hash, &ref->hash, sizeof(hash));
}
