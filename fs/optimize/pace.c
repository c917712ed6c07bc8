#include "fs/optimize/pace.h"

#include <errno.h>

#include "base/thread.h"
#include "base/util.h"

/* A mount counts as quiet after this long without a request. */
#define QUIET_NS (100 * MS_NS)
#define REST_MAX_NS (10 * SECOND_NS)

/* On a mount that is never quiet, the optimizer gets 2% of the time. */
enum { REST_PER_STEP = 49 };

void pace_init(struct pace *pace, uint64_t (*count_requests)(void *arg),
	       void *arg)
{
	*pace = (struct pace){ .count_requests = count_requests,
			       .arg = arg,
			       .lock = PTHREAD_MUTEX_INITIALIZER,
			       .wake = PTHREAD_COND_INITIALIZER };
}

void pace_begin_step(struct pace *pace)
{
	pace->requests = pace->count_requests(pace->arg);
	pace->begun_ns = monotonic_ns();
}

static bool has_new_requests(struct pace *pace)
{
	uint64_t before = pace->requests;

	pace->requests = pace->count_requests(pace->arg);
	return pace->requests != before;
}

int pace_step(struct pace *pace)
{
	int64_t now = monotonic_ns();
	int64_t end_ns =
		now + MIN((now - pace->begun_ns) * REST_PER_STEP, REST_MAX_NS);

	pthread_mutex_lock(&pace->lock);
	while (!pace->stop && now < end_ns && has_new_requests(pace)) {
		thread_wait_until(&pace->wake, &pace->lock,
				  MIN(end_ns, now + QUIET_NS));
		now = monotonic_ns();
	}
	pthread_mutex_unlock(&pace->lock);
	pace_begin_step(pace);
	return pace->stop ? -EINTR : 0;
}

void pace_stop(struct pace *pace)
{
	pthread_mutex_lock(&pace->lock);
	pace->stop = true;
	pthread_cond_signal(&pace->wake);
	pthread_mutex_unlock(&pace->lock);
}
