/*
 * Transposes a strip, seen as 32 rows of 32 bits. At width 4 it is one square
 * matrix. At the other widths it is four matrices of 16 x 16 bits: two side by
 * side in the first 16 rows (h = 0), and two in the last 16 (h = 1).
 *
 *   width  row 16 h + i, before            row 16 h + b, after
 *   2      numbers 32 h + i and + 16 + i   bit b of numbers 32 h to 32 h + 31
 *   8      half h of number i              bits 32 h + b and + 16 + b of all
 */
#include "ptxgen/kernels/planes.h"

enum {
	HALF_ROWS = STRIP_WORDS / 2,
	PICK_HIGH_HALVES = 0x7632,
	PICK_EVEN_BYTES = 0x6240,
	PICK_ODD_BYTES = 0x7351,
};

/* Swaps the blocks of `step` bits that are off the diagonal of two rows. */
static void swap_blocks(struct ir *k, ir_val *top, ir_val *bottom,
			unsigned step)
{
	ir_val a = *top, b = *bottom;

	if (step >= 8) {
		*top = ir_let(k, "row",
			      ir_permute(a, b,
					 step == 8 ? PICK_EVEN_BYTES
						   : PICK_LOW_HALVES));
		*bottom = ir_let(k, "row",
				 ir_permute(a, b,
					    step == 8 ? PICK_ODD_BYTES
						      : PICK_HIGH_HALVES));
		return;
	}

	uint32_t low_blocks = UINT32_MAX / ((1u << step) + 1);
	ir_val change = ir_let(k, "change",
			       ir_and(ir_xor(ir_shr(a, step), b), low_blocks));

	*top = ir_let(k, "row", ir_xor(a, ir_shl(change, step)));
	*bottom = ir_let(k, "row", ir_xor(b, change));
}

static void transpose(struct ir *k, ir_val *rows, unsigned width)
{
	for (unsigned step = width == 4 ? 16 : 8; step; step /= 2)
		for (unsigned i = 0; i < STRIP_WORDS; i++)
			if (!(i & step))
				swap_blocks(k, &rows[i], &rows[i + step], step);
}

/* Where a plane starts in the tile, in bytes. The top bit's plane is first. */
static unsigned plane_start(unsigned width, unsigned bit)
{
	unsigned byte = (8 * width - 1 - bit) * (PAGE_BYTES / 8 / width);

	return byte / STRIP_BYTES * TILE_ROW_BYTES + byte % STRIP_BYTES;
}

/* This lane's word for a transposed row, at widths 2 and 4. */
static ir_val word_place(struct ir *k, ir_val tile, unsigned width,
			 unsigned row)
{
	ir_val lane = ir_lane(k);

	if (width == 4)
		return ir_at(tile, ir_add(lane, plane_start(4, row) / 4));

	/*
	 * At width 2 a plane takes two rows of the tile, with padding between
	 * them.
	 */
	ir_val column =
		ir_mad(ir_shr(lane, 4), VECTOR_BYTES / 4, ir_shl(lane, 1));
	return ir_at(tile, ir_add(column, plane_start(2, row % HALF_ROWS) / 4 +
						  row / HALF_ROWS));
}

/* This lane's place for one half of a transposed row, at width 8. */
static ir_val half_place(struct ir *k, ir_val tile, unsigned row, unsigned half)
{
	unsigned bit = row / HALF_ROWS * 32 + half * 16 + row % HALF_ROWS;

	return ir_half_at(tile, ir_add(ir_lane(k), plane_start(8, bit) / 2));
}

static ir_val row_of(struct ir *k, const struct number *numbers, unsigned width,
		     unsigned row)
{
	unsigned h = row / HALF_ROWS, i = row % HALF_ROWS;

	if (width == 4)
		return numbers[row].low;
	if (width == 8)
		return h ? numbers[i].high : numbers[i].low;
	return ir_let(k, "row",
		      ir_permute(numbers[32 * h + i].low,
				 numbers[32 * h + 16 + i].low,
				 PICK_LOW_HALVES));
}

void planes_store(struct ir *k, ir_val tile, const struct number *numbers,
		  unsigned width)
{
	ir_val rows[STRIP_WORDS];

	for (unsigned r = 0; r < STRIP_WORDS; r++)
		rows[r] = row_of(k, numbers, width, r);
	transpose(k, rows, width);
	for (unsigned r = 0; r < STRIP_WORDS; r++) {
		if (width == 8) {
			ir_set(k, half_place(k, tile, r, 0), rows[r]);
			ir_set(k, half_place(k, tile, r, 1),
			       ir_shr(rows[r], 16));
		} else {
			ir_set(k, word_place(k, tile, width, r), rows[r]);
		}
	}
}

static struct number number_of(const ir_val *rows, unsigned width, unsigned i)
{
	if (width == 4)
		return (struct number){ .width = 4, .low = rows[i] };
	if (width == 8)
		return (struct number){ 8, rows[i], rows[HALF_ROWS + i] };

	ir_val row = rows[i / 32 * HALF_ROWS + i % HALF_ROWS];
	return (struct number){ .width = 2,
				.low = i & 16 ? ir_shr(row, 16) : row };
}

void planes_load(struct ir *k, ir_val tile, struct number *numbers,
		 unsigned width)
{
	ir_val rows[STRIP_WORDS];

	for (unsigned r = 0; r < STRIP_WORDS; r++)
		rows[r] = ir_let(k, "row",
				 width == 8
					 ? ir_permute(half_place(k, tile, r, 0),
						      half_place(k, tile, r, 1),
						      PICK_LOW_HALVES)
					 : word_place(k, tile, width, r));
	transpose(k, rows, width);
	for (unsigned i = 0; i < STRIP_BYTES / width; i++)
		numbers[i] = number_of(rows, width, i);
}
