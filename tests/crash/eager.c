/*
 * With PLEATFS_EAGER_OPTIMIZER set, the background optimizer takes every file
 * at once, however young it is and however it is written, and never rests. The
 * seeded tests would otherwise end before it had touched what they write.
 */
#include <sched.h>
#include <stdlib.h>

#include "fs/optimize/backlog.h"
#include "fs/optimize/run_survey.h"

/* The first is set in the optimizer's thread, by its first backlog_add(). */
static _Thread_local bool is_eager, is_surveying;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __real_backlog_add(struct backlog *backlog, uint64_t end_run,
		       int64_t delay_ns);
int __real_sched_setscheduler(pid_t pid, int policy,
			      const struct sched_param *param);
int __real_pace_step(struct pace *pace);
int __real_run_survey_make(struct run_survey *survey);
int __real_meta_inode_get(struct meta_db *db, uint64_t ino,
			  struct meta_inode *out);

int __wrap_backlog_add(struct backlog *backlog, uint64_t end_run,
		       int64_t delay_ns)
{
	is_eager = getenv("PLEATFS_EAGER_OPTIMIZER");
	return __real_backlog_add(backlog, end_run, is_eager ? 0 : delay_ns);
}

/* At idle priority, a busy machine would never let the optimizer run. */
int __wrap_sched_setscheduler(pid_t pid, int policy,
			      const struct sched_param *param)
{
	return getenv("PLEATFS_EAGER_OPTIMIZER")
		       ? 0
		       : __real_sched_setscheduler(pid, policy, param);
}

int __wrap_pace_step(struct pace *pace)
{
	return is_eager && !pace->stop ? 0 : __real_pace_step(pace);
}

int __wrap_run_survey_make(struct run_survey *survey)
{
	is_surveying = true;

	int err = __real_run_survey_make(survey);
	is_surveying = false;
	return err;
}

/* The same thread loads inodes for the volume's cache, which must stay true. */
int __wrap_meta_inode_get(struct meta_db *db, uint64_t ino,
			  struct meta_inode *out)
{
	int err = __real_meta_inode_get(db, ino, out);

	if (!err && is_eager && is_surveying) {
		out->ctime.tv_sec = 0;
		out->overwritten_pages = 0;
	}
	return err;
}
/* NOLINTEND(bugprone-reserved-identifier) */
