#include "fs/job/channel.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/thread.h"

static_assert(sizeof(union channel_message) < 1 << _IOC_SIZEBITS,
	      "an ioctl's number holds its size");

/* The first OWNER_SLOTS are for trusted callers, and the rest for others. */
enum { OWNER_SLOTS = 32, SLOTS = OWNER_SLOTS + 8, SLOTS_PER_OTHER_USER = 2 };

struct slot {
	struct channel *channel;
	const struct job_kind *kind; /* NULL if the slot is free */
	pthread_t thread;
	uint64_t handle;
	bool closed, finished;
	struct job job;
	int err;
	char *json; /* the result */
	size_t answer_bytes;
};

struct channel {
	struct volume *volume;
	const struct job_kind *const *kinds;
	struct stat store;
	pthread_mutex_t lock;
	atomic_uint unclosed; /* slots whose file is still open */
	struct slot slots[SLOTS];
};

int channel_open(struct volume *volume, const struct job_kind *const *kinds,
		 struct channel **out)
{
	struct stat store;

	if (fstat(volume_store(volume)->dir_fd, &store))
		return -errno;

	struct channel *channel = calloc(1, sizeof(*channel));
	if (!channel)
		return -ENOMEM;
	channel->volume = volume;
	channel->kinds = kinds;
	channel->store = store;
	pthread_mutex_init(&channel->lock, NULL);
	/*
	 * Jansson seeds its hash function when the first object is made. Do
	 * that now, so that the threads of jobs do not race to do it.
	 */
	json_object_seed(0);
	*out = channel;
	return 0;
}

static void clear_slot(struct slot *slot)
{
	json_decref(slot->job.request);
	caller_release(&slot->job.caller);
	free(slot->json);
	memset(slot, 0, sizeof(*slot));
}

void channel_close(struct channel *channel)
{
	if (!channel)
		return;
	for (size_t i = 0; i < SLOTS; i++)
		channel->slots[i].job.progress.stop = true;
	for (size_t i = 0; i < SLOTS; i++) {
		if (channel->slots[i].kind)
			pthread_join(channel->slots[i].thread, NULL);
		clear_slot(&channel->slots[i]);
	}
	free(channel);
}

int channel_check_idle(struct channel *channel, struct why *why)
{
	int err = 0;

	pthread_mutex_lock(&channel->lock);
	for (struct slot *at = channel->slots; at < channel->slots + SLOTS;
	     at++)
		if (at->kind && !at->finished && err != -EBUSY)
			err = why_set(why, at->closed ? -EAGAIN : -EBUSY,
				      "%s is running on it; let that finish",
				      at->kind->name);
	pthread_mutex_unlock(&channel->lock);
	return err;
}

void channel_set_volume(struct channel *channel, struct volume *volume)
{
	channel->volume = volume;
}

static void *run_slot(void *arg)
{
	struct slot *slot = arg;
	struct job *job = &slot->job;

	bounds_act_for_user(job->caller.uid != 0);

	int err = job_run(slot->kind, job);
	char *json = err ? NULL : json_dumps(job->result, JSON_COMPACT);

	json_decref(job->result);
	if (!err && !json)
		err = why_set(&job->why, -ENOMEM, "out of memory");
	pthread_mutex_lock(&slot->channel->lock);
	slot->err = err;
	slot->json = json;
	slot->answer_bytes = strlen(json ? json : job->why.text);
	slot->finished = true;
	pthread_mutex_unlock(&slot->channel->lock);
	return NULL;
}

/*
 * This joins threads with the channel's lock held. That is safe and brief,
 * because a thread that has finished never takes the lock again.
 */
static void free_finished(struct channel *channel)
{
	for (struct slot *at = channel->slots; at < channel->slots + SLOTS;
	     at++)
		if (at->closed && at->finished) {
			pthread_join(at->thread, NULL);
			clear_slot(at);
		}
}

static struct slot *find_slot(struct channel *channel, uint64_t handle)
{
	for (struct slot *at = channel->slots; at < channel->slots + SLOTS;
	     at++)
		if (at->kind && !at->closed && at->handle == handle)
			return at;
	return NULL;
}

static void close_slot(struct slot *slot)
{
	slot->closed = true;
	slot->job.progress.stop = true;
	slot->channel->unclosed--;
}

void channel_release(struct channel *channel, uint64_t handle)
{
	if (!channel->unclosed)
		return;
	pthread_mutex_lock(&channel->lock);

	struct slot *slot = find_slot(channel, handle);
	if (slot)
		close_slot(slot);
	free_finished(channel);
	pthread_mutex_unlock(&channel->lock);
}

/*
 * Finds a free slot. It returns -EAGAIN instead of -EBUSY if the only obstacle
 * may be a job that is already stopping.
 */
static int choose_slot(struct channel *channel, const struct job_kind *kind,
		       struct job *job, struct slot **out)
{
	bool trusted = job->caller.trusted;
	struct slot *end = channel->slots + (trusted ? OWNER_SLOTS : SLOTS);
	unsigned callers_jobs = 0;
	int busy = -EBUSY;

	for (struct slot *at = channel->slots + (trusted ? 0 : OWNER_SLOTS);
	     at < end; at++) {
		if (!at->kind) {
			*out = at;
			continue;
		}
		if (kind->writes && at->kind->writes && !at->finished)
			return why_set(&job->why, at->closed ? -EAGAIN : -EBUSY,
				       "%s is already running on this store;"
				       " let it finish",
				       at->kind->name);
		callers_jobs += at->job.caller.uid == job->caller.uid;
		busy = at->closed ? -EAGAIN : busy;
	}
	if (!*out || (!trusted && callers_jobs >= SLOTS_PER_OTHER_USER))
		return why_set(&job->why, busy,
			       "too many commands are running on this mount;"
			       " let one finish");
	return 0;
}

/* On success the slot owns the job's request and caller. */
static int launch(struct channel *channel, uint64_t handle,
		  const struct job_kind *kind, struct job *job)
{
	struct slot *slot = find_slot(channel, handle);

	if (slot &&
	    (!slot->finished || slot->job.caller.uid != job->caller.uid))
		return why_set(&job->why, -EBUSY,
			       "this descriptor already has a job");
	if (slot)
		close_slot(slot);
	free_finished(channel);
	slot = NULL;

	int err = choose_slot(channel, kind, job, &slot);
	if (err || !slot)
		return err;
	*slot = (struct slot){
		.channel = channel, .kind = kind, .handle = handle, .job = *job
	};
	err = thread_start(&slot->thread, kind->name, run_slot, slot);
	if (err) {
		memset(slot, 0, sizeof(*slot));
		return why_set(&job->why, -ENOMEM, "cannot start a thread: %s",
			       strerror(-err));
	}
	channel->unclosed++;
	return 0;
}

static const struct job_kind *find_kind(const struct channel *channel,
					const char *name)
{
	for (const struct job_kind *const *at = channel->kinds; *at; at++)
		if (!strcmp(name, (*at)->name))
			return *at;
	return NULL;
}

static int start_job(struct channel *channel, const struct channel_call *call,
		     const struct channel_start *start, struct job *job)
{
	const struct job_kind *kind = find_kind(channel, start->job);

	if (!kind)
		return why_set(&job->why, -EOPNOTSUPP,
			       "the daemon is too old for this command;"
			       " unmount and mount again");

	int err = job_admit(kind, job);
	if (err)
		return err;
	job->request = json_loads(start->text, 0, NULL);
	if (!json_is_object(job->request))
		return why_set(&job->why, -EINVAL, "the request is malformed");
	if (!job->caller.trusted)
		caller_find_groups(&job->caller, call->pid);
	pthread_mutex_lock(&channel->lock);
	err = launch(channel, call->handle, kind, job);
	pthread_mutex_unlock(&channel->lock);
	return err;
}

static void answer_start(struct channel *channel,
			 const struct channel_call *call,
			 struct channel_start *start)
{
	struct job job = {
		.volume = channel->volume,
		.ino = call->ino,
		.mounted = true,
		.caller = { .trusted = !call->uid || call->uid == geteuid() ||
				       call->uid == channel->store.st_uid,
			    .uid = call->uid,
			    .gid = call->gid },
	};

	start->job[sizeof(start->job) - 1] = '\0';
	start->text[sizeof(start->text) - 1] = '\0';
	start->err = start_job(channel, call, start, &job);
	if (!start->err)
		return;
	json_decref(job.request);
	caller_release(&job.caller);
	snprintf(start->text, sizeof(start->text), "%s", job.why.text);
}

static void describe(struct slot *slot, struct channel_poll *poll)
{
	struct job_progress *progress = &slot->job.progress;
	const char *step = progress->step;

	if (poll->stop)
		progress->stop = true;
	snprintf(poll->step, sizeof(poll->step), "%s", step ? step : "");
	poll->done_bytes = progress->done_bytes;
	poll->total_bytes = progress->total_bytes;
	poll->finished = slot->finished;
	poll->err = slot->err;
	poll->answer_bytes = slot->answer_bytes;
	poll->text_bytes = 0;
	if (poll->cursor >= slot->answer_bytes)
		return;
	poll->text_bytes =
		MIN(slot->answer_bytes - poll->cursor, sizeof(poll->text));
	memcpy(poll->text,
	       (slot->json ? slot->json : slot->job.why.text) + poll->cursor,
	       poll->text_bytes);
}

static int answer_poll(struct channel *channel, const struct channel_call *call,
		       struct channel_poll *poll)
{
	pthread_mutex_lock(&channel->lock);

	struct slot *slot = find_slot(channel, call->handle);
	bool is_theirs = slot && slot->job.caller.uid == call->uid;
	if (is_theirs)
		describe(slot, poll);
	pthread_mutex_unlock(&channel->lock);
	return is_theirs ? 0 : -ESRCH;
}

int channel_ioctl(struct channel *channel, const struct channel_call *call,
		  union channel_message *out)
{
	size_t size = _IOC_SIZE(call->command);
	int err = 0;

	if (call->command != CHANNEL_HELLO && call->command != CHANNEL_START &&
	    call->command != CHANNEL_POLL)
		return -ENOTTY;
	if (call->in_bytes != size)
		return -EINVAL;

	/*
	 * Start the reply as a copy of the request, so that no uninitialized
	 * memory of the daemon is sent to the caller.
	 */
	memcpy(out, call->in, size);
	if (call->command == CHANNEL_START)
		answer_start(channel, call, &out->start);
	else if (call->command == CHANNEL_POLL)
		err = answer_poll(channel, call, &out->poll);
	else
		out->hello = (struct channel_hello){
			.magic = CHANNEL_MAGIC,
			.version = CHANNEL_VERSION,
			.ino = call->ino,
			.store_device = channel->store.st_dev,
			.store_ino = channel->store.st_ino,
		};
	return err ? err : (int)size;
}
