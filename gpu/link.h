/*
 * The parent's end of a helper process.
 *
 * Invariants:
 *   L1  No call waits for the helper past its deadline.
 *   L2  The helper inherits no descriptor but its own, and exits with us,
 *       even if it is stopped.
 *   L3  Messages are checked here. A slot's memory is not: the helper can
 *       write it at any moment, so copy from it first and check the copy.
 *
 * Threads: one at a time for each slot. gpu_link_cut() from any.
 */
#ifndef GPU_LINK_H
#define GPU_LINK_H

#include "gpu/protocol.h"

struct gpu_link;

/*
 * Starts a helper, and does not wait for it. The helper is killed when the
 * calling thread ends, so that thread must outlive the link.
 */
int gpu_link_open(const struct gpu_order *order, struct gpu_link **out,
		  struct why *why);

/* Waits until the order is carried out. Slots exist only after this. */
int gpu_link_greet(struct gpu_link *link, int64_t deadline_ns,
		   struct gpu_greeting *out, struct why *why);

struct gpu_slot *gpu_link_slot(struct gpu_link *link, unsigned slot);

int gpu_link_submit(struct gpu_link *link, unsigned slot,
		    const struct gpu_job *job, struct why *why);

/* The outcome of the slot's job. After -ETIMEDOUT it can be awaited again. */
int gpu_link_await(struct gpu_link *link, unsigned slot, int64_t deadline_ns,
		   struct why *why);

/* Tells the helper to exit, and makes every wait fail at once. */
void gpu_link_cut(struct gpu_link *link);

/* Ends the helper, by force if need be. Accepts NULL. */
void gpu_link_close(struct gpu_link *link);

#endif
