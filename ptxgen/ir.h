/*
 * Builds a kernel: the program of one warp of 32 lanes. ptxgen/ops.h defines
 * each operation.
 *
 *   - Capitals (IR_IF, IR_FOR) run on the device. C's `if` and `for` run while
 *     building, and so choose and unroll.
 *   - Expressions are pure trees, evaluated at each statement that uses them.
 *     ir_let() pins a value. Only statements take `k`.
 *   - An integer serves wherever a value does, but an expression needs at least
 *     one operand that is a value.
 *   - The first mistake latches in the builder, and ir_finish() reports it.
 *   - A lane sees another's store only after ir_barrier(), and may overwrite
 *     what another has read only after one. Shuffles and votes do not count.
 */
#ifndef PTXGEN_IR_H
#define PTXGEN_IR_H

#include <stdbool.h>
#include <stdint.h>

#include "ptxgen/ops.h"

enum { IR_LANES = 32 };

struct ir;

/* A handle on an expression. If `k` is NULL, it is the literal number `id`. */
typedef struct {
	struct ir *k;
	uint32_t id;
} ir_val;

/*
 * Returns NULL if memory runs out. Every name that a builder is given must be
 * an identifier, and must outlive the builder.
 */
struct ir *ir_create(const char *name);

/* Checks the kernel. Returns NULL, or the first mistake, which `k` owns. */
const char *ir_finish(struct ir *k);

void ir_destroy(struct ir *k);

/* These declare the kernel's parameters, in the order of the calls. */
ir_val ir_buffer(struct ir *k, const char *name);
ir_val ir_param(struct ir *k, const char *name);

/* Declares uninitialised memory for each warp. `bytes` is a multiple of 16. */
ir_val ir_shared(struct ir *k, const char *name, uint32_t bytes);

/* A hint: with fewer registers for each lane, more warps run at once. */
void ir_limit_registers(struct ir *k, unsigned count);

ir_val ir_lane(struct ir *k);
ir_val ir_warp(struct ir *k);
ir_val ir_truth(struct ir *k, bool value);

/* Expressions. */
#define ir_add(a, b) IR_APPLY(ADD, a, b, 0)
#define ir_sub(a, b) IR_APPLY(SUB, a, b, 0)
#define ir_mul(a, b) IR_APPLY(MUL, a, b, 0)
#define ir_mad(a, b, c) IR_APPLY(MAD, a, b, c)
#define ir_div(a, b) IR_APPLY(DIV, a, b, 0)
#define ir_rem(a, b) IR_APPLY(REM, a, b, 0)
#define ir_min(a, b) IR_APPLY(MIN, a, b, 0)
#define ir_max(a, b) IR_APPLY(MAX, a, b, 0)
#define ir_and(a, b) IR_APPLY(AND, a, b, 0)
#define ir_or(a, b) IR_APPLY(OR, a, b, 0)
#define ir_xor(a, b) IR_APPLY(XOR, a, b, 0)
#define ir_invert(a) IR_APPLY(INVERT, a, 0, 0)
#define ir_shl(a, bits) IR_APPLY(SHL, a, bits, 0)
#define ir_shr(a, bits) IR_APPLY(SHR, a, bits, 0)
#define ir_sar(a, bits) IR_APPLY(SAR, a, bits, 0)
#define ir_funnel(low, high, bits) IR_APPLY(FUNNEL, low, high, bits)
#define ir_permute(low, high, picks) IR_APPLY(PERMUTE, low, high, picks)
#define ir_popcount(a) IR_APPLY(POPCOUNT, a, 0, 0)
#define ir_clz(a) IR_APPLY(CLZ, a, 0, 0)
#define ir_reverse(a) IR_APPLY(REVERSE, a, 0, 0)
#define ir_ctz(a) ir_clz(ir_reverse(a))
#define ir_select(truth, yes, no) IR_APPLY(SELECT, truth, yes, no)
#define ir_eq(a, b) IR_APPLY(EQ, a, b, 0)
#define ir_ne(a, b) IR_APPLY(NE, a, b, 0)
#define ir_lt(a, b) IR_APPLY(LT, a, b, 0)
#define ir_le(a, b) IR_APPLY(LE, a, b, 0)
#define ir_gt(a, b) IR_APPLY(GT, a, b, 0)
#define ir_ge(a, b) IR_APPLY(GE, a, b, 0)
#define ir_both(a, b) IR_APPLY(BOTH, a, b, 0)
#define ir_either(a, b) IR_APPLY(EITHER, a, b, 0)
#define ir_not(a) IR_APPLY(NOT, a, 0, 0)

/* Elements of memory, to read or to ir_set(). An index is below 2^31. */
#define ir_byte_at(memory, index) IR_APPLY(LOAD8, memory, index, 0)
#define ir_half_at(memory, index) IR_APPLY(LOAD16, memory, index, 0)
#define ir_at(memory, index) IR_APPLY(LOAD32, memory, index, 0)

/* Statements. A variable lives until the end of its block. */
#define ir_var(k, name, value) ir_declare(k, IR_OP_VARIABLE, name, IR_V(value))
#define ir_let(k, name, value) ir_declare(k, IR_OP_RESULT, name, IR_V(value))
#define ir_set(k, place, value) ir_assign(k, place, IR_V(value))
#define ir_add_to(k, place, value) ir_update(k, IR_OP_ADD, place, IR_V(value))
#define ir_or_to(k, place, value) ir_update(k, IR_OP_OR, place, IR_V(value))
#define ir_xor_to(k, place, value) ir_update(k, IR_OP_XOR, place, IR_V(value))

/* Lanes may name the same word. The index counts words. */
#define ir_atomic_or(k, memory, index, value)                                  \
	ir_store(k, IR_OP_ATOMIC_OR, memory, IR_V(index),                      \
		 (ir_val[]){ IR_V(value) })
#define ir_atomic_add(k, memory, index, value)                                 \
	ir_store(k, IR_OP_ATOMIC_ADD, memory, IR_V(index),                     \
		 (ir_val[]){ IR_V(value) })

/* These move four words at once. The index counts units of 16 bytes. */
#define ir_load4(k, words, memory, index)                                      \
	ir_load_vector(k, words, memory, IR_V(index))
#define ir_store4(k, memory, index, words)                                     \
	ir_store(k, IR_OP_STORE128, memory, IR_V(index), words)

/* Collectives, allowed only where all lanes have taken the same branches. */
void ir_barrier(struct ir *k);
#define ir_ballot(k, truth) IR_COLLECT(k, BALLOT, truth, 0)
#define ir_any(k, truth) IR_COLLECT(k, ANY, truth, 0)
#define ir_shuffle(k, a, lane) IR_COLLECT(k, SHUFFLE, a, lane)
#define ir_shuffle_up(k, a, lanes) IR_COLLECT(k, SHUFFLE_UP, a, lanes)
#define ir_shuffle_down(k, a, lanes) IR_COLLECT(k, SHUFFLE_DOWN, a, lanes)
#define ir_shuffle_xor(k, a, bits) IR_COLLECT(k, SHUFFLE_XOR, a, bits)

/*
 * Blocks. Leaving one by C's `break` or `return` is a mistake. A loop's test is
 * built again wherever it is needed, so it may contain a collective.
 */
#define IR_IF(k, truth) IR_BLOCK(ir_open_if(k, truth), ir_close_if(k))
#define IR_ELSE(k) IR_BLOCK(ir_open_else(k), ir_close_if(k))
#define IR_WHILE(k, truth)                                                     \
	IR_BLOCK((ir_open_if(k, truth), ir_open_do(k)),                        \
		 (ir_close_do(k, truth), ir_close_if(k)))
/* Runs its block once before the first test. */
#define IR_DO_WHILE(k, truth) IR_BLOCK(ir_open_do(k), ir_close_do(k, truth))
/* for (i = from; i < to; i += step) */
#define IR_FOR(k, i, from, to, step)                                           \
	for (ir_val i = ir_var(k, #i, from), i##_open = IR_V(1); i##_open.id;  \
	     i##_open.id = 0)                                                  \
	IR_BLOCK((ir_open_if(k, ir_lt(i, to)), ir_open_do(k)),                 \
		 (ir_add_to(k, i, step), ir_close_do(k, ir_lt(i, to)),         \
		  ir_close_if(k)))

/* Turns an integer into an ir_val, and leaves an ir_val as it is. */
#define IR_V(x)                                                                \
	({                                                                     \
		__auto_type ir_operand = (x);                                  \
		_Generic(ir_operand, ir_val                                    \
			 : ir_same, default                                    \
			 : ir_literal)(ir_operand);                            \
	})

/* The rest serves the macros above. */
#define IR_APPLY(op, a, b, c) ir_apply(IR_OP_##op, IR_V(a), IR_V(b), IR_V(c))
#define IR_COLLECT(k, op, a, b) ir_collect(k, IR_OP_##op, IR_V(a), IR_V(b))
#define IR_BLOCK(open, close)                                                  \
	for (bool ir_open = ((open), true); ir_open; (close), ir_open = false)

static inline ir_val ir_same(ir_val value)
{
	return value;
}

static inline ir_val ir_literal(uint32_t value)
{
	return (ir_val){ .id = value };
}

ir_val ir_apply(enum ir_op op, ir_val a, ir_val b, ir_val c);
ir_val ir_collect(struct ir *k, enum ir_op op, ir_val a, ir_val b);
ir_val ir_declare(struct ir *k, enum ir_op op, const char *name, ir_val value);
void ir_assign(struct ir *k, ir_val place, ir_val value);
void ir_update(struct ir *k, enum ir_op op, ir_val place, ir_val value);
void ir_load_vector(struct ir *k, ir_val words[4], ir_val memory, ir_val index);
void ir_store(struct ir *k, enum ir_op op, ir_val memory, ir_val index,
	      const ir_val *values);
void ir_open_if(struct ir *k, ir_val truth);
void ir_open_else(struct ir *k);
void ir_close_if(struct ir *k);
void ir_open_do(struct ir *k);
void ir_close_do(struct ir *k, ir_val truth);

#endif
