/*
 * Keeps the files of one commit's packs while the volume goes on changing, for
 * work that copies them elsewhere. Unlike a frozen view, pins delay neither
 * checkpoints nor the deletion of other packs.
 *
 * A pinned pack is neither moved nor deleted, and its first `bytes` do not
 * change. Pins are held in memory only.
 *
 * Threads: each set of pins belongs to one thread.
 */
#ifndef FS_VOLUME_PINS_H
#define FS_VOLUME_PINS_H

#include "fs/volume/volume.h"

struct pack_pins;

/*
 * Pins every pack that has live bytes in `frozen`, which can then be closed.
 * Close the pins before the volume.
 */
int pins_open(struct volume *volume, const struct volume_view *frozen,
	      struct pack_pins **out);

/*
 * Unpins the pack that the last call gave, and gives the next one in order of
 * id, with its row as the view had it. NULL at the end.
 */
const struct meta_pack *pins_next(struct pack_pins *pins);

/* Unpins the rest. Accepts NULL. */
void pins_close(struct pack_pins *pins);

/* Private to fs/volume. Needs the volume's lock. */
bool pack_is_pinned(const struct volume *volume, uint64_t id);

#endif
