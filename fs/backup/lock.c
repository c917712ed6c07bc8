#include "fs/backup/lock.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uuid/uuid.h>

#include "base/array.h"
#include "base/thread.h"

#define SHARED LOCK_FOLDER "shared-"
#define EXCLUSIVE LOCK_FOLDER "exclusive-"
#define RENEWED ".renewed"
#define PROBE ".probe"

enum {
	RENEW_SECONDS = 60,
	ABANDONED_SECONDS = 10 * 60,
	CONFIRM_SECONDS = 30,
	TRIES = 4,
	PAUSE_US_MAX = 500000,
	LOCK_BYTES_MAX = 64 * KIB,
};

struct lock_key {
	char text[96];
};

struct dest_lock {
	struct objects *objects;
	char id[UUID_STR_LEN];
	struct lock_key key;
	enum lock_purpose purpose;
	bool is_exclusive, followed_prune;
	json_t *holder; /* describes this process */
	int64_t time_s;
	_Atomic time_t confirmed_s;

	pthread_mutex_t mutex;
	pthread_cond_t wake;
	pthread_t renewer;
	bool is_renewing;
	atomic_bool stop;
};

struct listed {
	struct lock_key key;
	int64_t modified_s;
};

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static struct lock_key key_with(const char *start, const char *end)
{
	struct lock_key key;

	snprintf(key.text, sizeof(key), "%.56s%.36s", start, end);
	return key;
}

/* A process id means one process only within one boot and one namespace. */
static json_t *describe_process(enum lock_purpose purpose)
{
	char host[HOST_NAME_MAX + 1] = "", boot[UUID_STR_LEN] = "";
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	struct stat space = { 0 };

	if (file && !fgets(boot, sizeof(boot), file))
		boot[0] = '\0';
	if (file)
		fclose(file);
	gethostname(host, sizeof(host) - 1);
	stat("/proc/self/ns/pid", &space);
	return json_pack("{ss so ss sI si}", "command",
			 purpose == LOCK_TO_ADD ? "backup" : "prune", "host",
			 job_text(host), "boot", boot, "pid_namespace",
			 (json_int_t)space.st_ino, "pid", (int)getpid());
}

static bool have_same(const json_t *a, const json_t *b, const char *key)
{
	return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static bool has_exited(const json_t *holder, const json_t *self)
{
	json_int_t pid = job_number(holder, "pid");

	return job_number(self, "pid_namespace") &&
	       have_same(holder, self, "boot") &&
	       have_same(holder, self, "pid_namespace") && pid > 0 &&
	       pid <= INT_MAX && kill((pid_t)pid, 0) && errno == ESRCH;
}

static bool has_rebooted(const json_t *holder, const json_t *self)
{
	return have_same(holder, self, "host") &&
	       !have_same(holder, self, "boot");
}

static int add_listed(void *list, const struct object_info *object)
{
	struct listed listed = { .modified_s = object->modified_s };

	if ((!starts_with(object->key, SHARED) &&
	     !starts_with(object->key, EXCLUSIVE)) ||
	    strlen(object->key) >= sizeof(listed.key))
		return 0;
	snprintf(listed.key.text, sizeof(listed.key), "%s", object->key);
	return array_add(list, &listed, sizeof(listed));
}

/* Returns when the lock was taken or last renewed, or 0 if it is not listed. */
static int64_t last_sign_s(const struct array *list, const char *key)
{
	const struct listed *items = list->items;
	int64_t latest_s = 0;

	for (size_t i = 0; i < list->count; i++)
		if (starts_with(items[i].key.text, key))
			latest_s = MAX(latest_s, items[i].modified_s);
	return latest_s;
}

static int remove_lock(struct objects *objects, const char *key,
		       struct object_call call)
{
	int err = objects_remove(objects, key, call);

	return err ? err
		   : objects_remove(objects, key_with(key, RENEWED).text, call);
}

/* Gives NULL for a lock that has been released meanwhile. */
static int read_holder(const struct dest *dest, const char *key, json_t **out)
{
	void *text = NULL;
	size_t size = 0;
	int err = objects_get(dest->objects, key, LOCK_BYTES_MAX, &text, &size,
			      dest_call(dest));

	if (err)
		*out = NULL;
	else if (!size)
		*out = json_pack("{ss ss}", "command", "prune", "host", "?");
	else
		*out = json_loadb(text, size, 0, NULL);
	free(text);
	if (err == -ENOENT)
		dest->why->text[0] = '\0';
	if (err)
		return err == -ENOENT ? 0 : err;
	if (job_string(*out, "command") && job_string(*out, "host"))
		return 0;
	return why_set(dest->why, -EUCLEAN,
		       "cannot understand the lock %s/%s; delete it if no"
		       " backup or prune is running",
		       dest_name(dest), key);
}

static int refuse(const struct dest *dest, const json_t *holder)
{
	return why_set(dest->why, -EBUSY,
		       "%s is in use by a %s (process %lld on host %s); let"
		       " that finish, or if it was killed, wait %d minutes",
		       dest_name(dest), job_string(holder, "command"),
		       job_number(holder, "pid"), job_string(holder, "host"),
		       ABANDONED_SECONDS / 60);
}

/* Breaks another lock if it is abandoned. Fails if it stays in our way. */
static int judge(struct dest_lock *lock, const struct dest *dest,
		 const char *key, bool is_old)
{
	bool is_prune = starts_with(key, EXCLUSIVE);
	bool conflicts = lock->is_exclusive || is_prune;
	json_t *holder = NULL;
	int err = read_holder(dest, key, &holder);

	if (!err && holder) {
		if (is_old || has_exited(holder, lock->holder) ||
		    (conflicts && has_rebooted(holder, lock->holder))) {
			err = remove_lock(dest->objects, key, dest_call(dest));
			lock->followed_prune |= is_prune;
		} else {
			err = refuse(dest, holder);
		}
	}
	json_decref(holder);
	if (conflicts)
		return err;
	dest->why->text[0] = '\0';
	return 0;
}

static int judge_others(struct dest_lock *lock, const struct dest *dest)
{
	struct array list = { 0 };
	int err = objects_list(dest->objects, LOCK_FOLDER, add_listed, &list,
			       dest_call(dest));
	const struct listed *items = list.items;

	/* Ages are measured by DEST's clock, which is the same for everyone. */
	lock->time_s = last_sign_s(&list, lock->key.text);
	if (!err && !lock->time_s)
		err = why_set(dest->why, -EIO,
			      "%s does not list what was just written to it,"
			      " so it cannot hold backups safely",
			      dest_name(dest));
	for (size_t i = 0; !err && i < list.count; i++) {
		const char *key = items[i].key.text;
		bool is_lock = !strchr(key, '.');
		bool is_old = lock->time_s - last_sign_s(&list, key) >
			      ABANDONED_SECONDS;

		if (is_lock && strcmp(key, lock->key.text) != 0)
			err = judge(lock, dest, key, is_old);
		else if (!is_lock && is_old)
			err = objects_remove(dest->objects, key,
					     dest_call(dest));
	}
	free(list.items);
	return err;
}

/* Each try has a new key, in case the removal of the last one arrives late. */
static int try_once(struct dest_lock *lock, const struct dest *dest)
{
	char *text = json_dumps(lock->holder, 0);
	uuid_t id;

	if (!text)
		return -ENOMEM;
	uuid_generate_random(id);
	uuid_unparse_lower(id, lock->id);
	lock->key = key_with(lock->is_exclusive ? EXCLUSIVE : SHARED, lock->id);
	dest->why->text[0] = '\0';

	int err = dest_put(dest, lock->key.text, text, strlen(text));
	free(text);
	/*
	 * A full DEST must still be pruned, and an empty file needs no block.
	 */
	if (io_is_full(err) && lock->purpose == LOCK_TO_REMOVE)
		err = dest_put(dest, lock->key.text, "", 0);
	if (err)
		return err;
	dest->why->text[0] = '\0';
	err = judge_others(lock, dest);
	if (err)
		objects_remove(dest->objects, lock->key.text,
			       (struct object_call){ 0 });
	return err;
}

static void *renew(void *arg)
{
	struct dest_lock *lock = arg;
	const struct object_body empty = { .bytes = "" };
	const struct object_call call = { .stop = &lock->stop };

	pthread_mutex_lock(&lock->mutex);
	while (!lock->stop) {
		thread_wait_until(&lock->wake, &lock->mutex,
				  monotonic_ns() + RENEW_SECONDS * SECOND_NS);
		if (lock->stop)
			break;
		pthread_mutex_unlock(&lock->mutex);
		/* If this keeps failing, the lock may be broken (L2). */
		objects_put(lock->objects,
			    key_with(lock->key.text, RENEWED).text, &empty,
			    call);
		pthread_mutex_lock(&lock->mutex);
	}
	pthread_mutex_unlock(&lock->mutex);
	return NULL;
}

/* Two backups may share DEST only if it refuses the second of one name. */
static int choose_mode(struct dest_lock *lock, const struct dest *dest)
{
	bool can_share = false;
	char name[UUID_STR_LEN];
	uuid_t id;
	int err = 0;

	uuid_generate_random(id);
	uuid_unparse_lower(id, name);
	if (lock->purpose == LOCK_TO_ADD)
		err = objects_probe_create(
			dest->objects,
			key_with(key_with(SHARED, name).text, PROBE).text,
			&can_share, dest_call(dest));
	lock->is_exclusive = !can_share;
	return err;
}

int dest_lock_take(const struct dest *dest, enum lock_purpose purpose,
		   struct dest_lock **out)
{
	struct dest_lock *lock = malloc(sizeof(*lock));

	if (!lock)
		return -ENOMEM;
	*lock = (struct dest_lock){ .objects = dest->objects,
				    .purpose = purpose,
				    .holder = describe_process(purpose),
				    .mutex = PTHREAD_MUTEX_INITIALIZER,
				    .wake = PTHREAD_COND_INITIALIZER };

	int err = lock->holder ? choose_mode(lock, dest) : -ENOMEM;
	if (!err)
		err = try_once(lock, dest);
	/* Two that started together have both given way, and one should win. */
	for (int tries = 1; err == -EBUSY && tries < TRIES; tries++) {
		usleep(arc4random_uniform(PAUSE_US_MAX));
		err = try_once(lock, dest);
	}
	if (err) {
		json_decref(lock->holder);
		free(lock);
		return err;
	}
	lock->is_renewing = !thread_start(&lock->renewer, "lock", renew, lock);
	*out = lock;
	return 0;
}

void dest_lock_stop_renewing(struct dest_lock *lock)
{
	pthread_mutex_lock(&lock->mutex);
	lock->stop = true;
	pthread_cond_signal(&lock->wake);
	pthread_mutex_unlock(&lock->mutex);
	if (lock->is_renewing)
		pthread_join(lock->renewer, NULL);
	lock->is_renewing = false;
}

void dest_lock_release(struct dest_lock *lock)
{
	if (!lock)
		return;
	dest_lock_stop_renewing(lock);
	/* If this fails, the next command finds the lock abandoned. */
	remove_lock(lock->objects, lock->key.text, (struct object_call){ 0 });
	json_decref(lock->holder);
	free(lock);
}

/* Unlike CLOCK_MONOTONIC, this goes on while the machine is suspended. */
static time_t seconds_since_boot(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec;
}

int dest_lock_confirm(struct dest_lock *lock, const struct dest *dest)
{
	time_t asked_s = seconds_since_boot();
	json_t *holder = NULL;
	int err = read_holder(dest, lock->key.text, &holder);

	if (!err && !holder)
		err = why_set(dest->why, -ENOLCK,
			      "another command took this one for dead and broke"
			      " its lock on %s; run it again",
			      dest_name(dest));
	if (!err)
		lock->confirmed_s = asked_s;
	json_decref(holder);
	return err;
}

int dest_lock_confirm_lately(struct dest_lock *lock, const struct dest *dest)
{
	if (seconds_since_boot() - lock->confirmed_s < CONFIRM_SECONDS)
		return 0;
	return dest_lock_confirm(lock, dest);
}

const char *dest_lock_id(const struct dest_lock *lock)
{
	return lock->id;
}

int64_t dest_lock_time_s(const struct dest_lock *lock)
{
	return lock->time_s;
}

bool dest_lock_followed_prune(const struct dest_lock *lock)
{
	return lock->followed_prune;
}
