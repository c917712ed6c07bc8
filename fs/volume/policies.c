#include "fs/volume/policies.h"

#include <string.h>

#include "fs/volume/commit.h"
#include "fs/volume/space.h"

void volume_get_policies(struct volume *volume, struct volume_policies *out)
{
	volume_enter(volume);
	*out = volume->policies;
	out->changes = commit_last(volume)->counters.of[COUNTER_POLICY_CHANGES];
	volume_leave(volume, 0);
}

static void derive_base(struct volume_policies *policies)
{
	policies->base = policy_over(&policies->mount, &policies->stored);
}

void volume_override_policy(struct volume *volume, const struct policy *mount)
{
	volume_enter(volume);
	volume->policies.mount = *mount;
	derive_base(&volume->policies);
	volume_leave(volume, 0);
}

static void note_change(struct volume *volume)
{
	volume->epochs.open->changes_policy = true;
	volume->epochs.open->stored_policy = volume->policies.stored;
}

static struct policy_text own_text(const struct blob *xattrs)
{
	const struct meta_inode inode = { .xattrs = *xattrs };
	struct policy own = policy_of_inode(&inode, &(struct policy){ 0 });

	return policy_format(&own);
}

/*
 * A change that is counted sends the background optimizer back to the first
 * run. Editors, `cp -a` and overlayfs set the attribute all the time, mostly to
 * what the file has inherited, so only a change for stored pages counts. The
 * first one always does, since it tells that files may have policies at all.
 */
void policies_note_file(struct volume *volume, const struct meta_inode *inode,
			const struct blob *xattrs)
{
	bool is_first =
		!commit_last(volume)->counters.of[COUNTER_POLICY_CHANGES];

	if (is_first || (inode->pages && strcmp(own_text(&inode->xattrs).text,
						own_text(xattrs).text) != 0))
		note_change(volume);
}

int volume_change_policy(struct volume *volume, const struct policy *values,
			 unsigned settings)
{
	volume_enter(volume);
	int err = space_admit(volume, NEED_TO_ALTER);
	if (!err) {
		policy_assign(&volume->policies.stored, values, settings);
		derive_base(&volume->policies);
		note_change(volume);
		commit_count(volume, volume->epochs.open, 0);
	}
	return volume_leave(volume, err);
}
