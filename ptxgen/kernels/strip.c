#include "ptxgen/kernels/strip.h"

enum {
	STRIP_VECTORS = STRIP_BYTES / VECTOR_BYTES,
	TILE_ROW_VECTORS = TILE_ROW_BYTES / VECTOR_BYTES,
};

/* The tile's vector for vector `i` of this lane's strip. */
static ir_val along_strip(struct ir *k, unsigned i)
{
	return ir_add(ir_mul(ir_lane(k), TILE_ROW_VECTORS), i);
}

/* The tile's vector for the page's vector (32 i + lane). */
static ir_val across_strips(struct ir *k, unsigned i)
{
	return ir_add(ir_add(ir_lane(k), ir_shr(ir_lane(k), 3)),
		      i * (IR_LANES / STRIP_VECTORS) * TILE_ROW_VECTORS);
}

void strip_from_tile(struct ir *k, ir_val *strip, ir_val tile)
{
	ir_barrier(k);
	for (unsigned i = 0; i < STRIP_VECTORS; i++)
		ir_load4(k, strip + 4 * i, tile, along_strip(k, i));
	ir_barrier(k);
}

void strip_to_tile(struct ir *k, const ir_val *strip, ir_val tile)
{
	ir_barrier(k);
	for (unsigned i = 0; i < STRIP_VECTORS; i++)
		ir_store4(k, tile, along_strip(k, i), strip + 4 * i);
	ir_barrier(k);
}

void strip_load_plain(const struct page_job *job, ir_val *strip, ir_val tile)
{
	struct ir *k = job->k;
	ir_val first = ir_mad(job->index, PAGE_VECTORS, job->lane);
	ir_val rows[STRIP_VECTORS][4];

	for (unsigned i = 0; i < STRIP_VECTORS; i++)
		ir_load4(k, rows[i], job->plain, ir_add(first, i * IR_LANES));
	for (unsigned i = 0; i < STRIP_VECTORS; i++)
		ir_store4(k, tile, across_strips(k, i), rows[i]);
	strip_from_tile(k, strip, tile);
}

void strip_to_page(struct ir *k, const ir_val *strip, ir_val tile)
{
	ir_val rows[STRIP_VECTORS][4];

	strip_to_tile(k, strip, tile);
	for (unsigned i = 0; i < STRIP_VECTORS; i++)
		ir_load4(k, rows[i], tile, across_strips(k, i));
	ir_barrier(k);
	for (unsigned i = 0; i < STRIP_VECTORS; i++)
		ir_store4(k, tile, ir_add(ir_lane(k), i * IR_LANES), rows[i]);
}
