/* Streams and events: work waits in a queue until something waits for it. */
#include <stdlib.h>

#include "tests/gpusim/driver.h"

struct event {
	bool timed;
	struct stream *stream; /* that holds its latest mark, while pending */
	unsigned pending;
	int64_t reached_ns; /* 0 until then */
};

/* After a fault the device does nothing more, and every wait reports it. */
static void perform(const struct work *work)
{
	if (work->kind == WORK_MARK) {
		work->event->pending--;
		work->event->reached_ns = monotonic_ns();
	} else if (!driver.sticky) {
		driver.sticky = work->kind == WORK_LAUNCH
					? launch_perform(&work->launch)
					: transfer_perform(work);
	}
}

static bool perform_next(struct stream *stream)
{
	struct work *work = STAILQ_FIRST(&stream->queue);

	if (!work)
		return false;
	STAILQ_REMOVE_HEAD(&stream->queue, link);
	perform(work);
	free(work);
	return true;
}

/* Waiting for the default stream waits for every blocking one. */
enum result stream_drain(struct stream *stream)
{
	for (struct stream *s = LIST_FIRST(&driver.streams); s;
	     s = LIST_NEXT(s, link))
		while ((stream ? s == stream : s->blocking) && perform_next(s))
			;
	return driver.sticky;
}

enum result streams_drain(void)
{
	for (struct stream *s = LIST_FIRST(&driver.streams); s;
	     s = LIST_NEXT(s, link))
		stream_drain(s);
	return driver.sticky;
}

static bool exists(const struct stream *stream)
{
	for (struct stream *s = LIST_FIRST(&driver.streams); s;
	     s = LIST_NEXT(s, link))
		if (s == stream)
			return true;
	return false;
}

enum result stream_submit(struct stream *stream, const struct work *work)
{
	if (!stream) {
		stream_drain(NULL);
		perform(work);
		/* A kernel's fault is for the next call to report. */
		return work->kind == WORK_LAUNCH ? SUCCESS : driver.sticky;
	}
	if (!exists(stream))
		return ERROR_INVALID_HANDLE;

	struct work *queued = must_alloc(1, sizeof(*queued));
	*queued = *work;
	STAILQ_INSERT_TAIL(&stream->queue, queued, link);
	return SUCCESS;
}

void streams_discard(void)
{
	struct stream *next = LIST_FIRST(&driver.streams);

	driver.sticky = ERROR_UNKNOWN; /* empties the queues without running */
	streams_drain();
	for (struct stream *stream; (stream = next); free(stream))
		next = LIST_NEXT(stream, link);
	LIST_INIT(&driver.streams);
}

enum result cuStreamCreate(struct stream **out, unsigned flags)
{
	ENTER(NEED_CONTEXT);
	struct stream *stream = must_alloc(1, sizeof(*stream));

	stream->blocking = !(flags & STREAM_NON_BLOCKING);
	STAILQ_INIT(&stream->queue);
	LIST_INSERT_HEAD(&driver.streams, stream, link);
	*out = stream;
	return SUCCESS;
}

enum result cuStreamDestroy_v2(struct stream *stream)
{
	ENTER(NEED_INIT);
	if (!stream || !exists(stream))
		return ERROR_INVALID_HANDLE;
	enum result result = stream_drain(stream);
	LIST_REMOVE(stream, link);
	free(stream);
	return result;
}

enum result cuStreamSynchronize(struct stream *stream)
{
	ENTER(NEED_CONTEXT);
	return stream && !exists(stream) ? ERROR_INVALID_HANDLE
					 : stream_drain(stream);
}

enum result cuEventCreate(struct event **out, unsigned flags)
{
	ENTER(NEED_CONTEXT);
	*out = must_alloc(1, sizeof(**out));
	(*out)->timed = !(flags & EVENT_DISABLE_TIMING);
	return SUCCESS;
}

enum result cuEventDestroy_v2(struct event *event)
{
	ENTER(NEED_INIT);
	if (event->pending)
		streams_drain();
	free(event);
	return driver.sticky;
}

enum result cuEventRecord(struct event *event, struct stream *stream)
{
	ENTER(NEED_CONTEXT);
	if (stream && !exists(stream))
		return ERROR_INVALID_HANDLE;
	if (event->pending && event->stream != stream)
		stream_drain(event->stream);
	event->stream = stream;
	event->pending++;
	return stream_submit(
		stream, &(struct work){ .kind = WORK_MARK, .event = event });
}

enum result cuEventSynchronize(struct event *event)
{
	ENTER(NEED_CONTEXT);
	while (event->pending)
		perform_next(event->stream);
	return driver.sticky;
}

enum result cuEventElapsedTime(float *ms, struct event *start,
			       struct event *end)
{
	ENTER(NEED_CONTEXT);
	if (start->pending || end->pending)
		return ERROR_NOT_READY;
	if (!start->timed || !end->timed || !start->reached_ns ||
	    !end->reached_ns)
		return ERROR_INVALID_HANDLE;
	*ms = (float)(end->reached_ns - start->reached_ns) / MS_NS;
	return SUCCESS;
}
