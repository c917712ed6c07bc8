#include "fs/volume/policies.h"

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

void policies_note_change(struct volume *volume)
{
	volume->epochs.open->changes_policy = true;
	volume->epochs.open->stored_policy = volume->policies.stored;
}

int volume_change_policy(struct volume *volume, const struct policy *values,
			 unsigned settings)
{
	volume_enter(volume);
	int err = space_admit(volume, NEED_TO_ALTER);
	if (!err) {
		policy_assign(&volume->policies.stored, values, settings);
		derive_base(&volume->policies);
		policies_note_change(volume);
		commit_count(volume, volume->epochs.open, 0);
	}
	return volume_leave(volume, err);
}
