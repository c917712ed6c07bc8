/*
 * The IR's operations. This one table feeds the builder, the checker and every
 * emitter. All numbers are unsigned 32-bit words, and arithmetic wraps.
 */
#ifndef PTXGEN_OPS_H
#define PTXGEN_OPS_H

#include <stdbool.h>

enum ir_type { IR_NONE, IR_WORD, IR_TRUTH, IR_MEMORY, IR_ANY_VALUE };

enum ir_class {
	IR_CLASS_LEAF,	     /* an expression with no operands */
	IR_CLASS_PURE,	     /* an expression of its operands alone */
	IR_CLASS_LOAD,	     /* an expression: (memory, index) */
	IR_CLASS_ASSIGN,     /* a statement that gives results their values */
	IR_CLASS_STORE,	     /* a statement: (memory, index, values) */
	IR_CLASS_COLLECTIVE, /* a statement that all lanes run together */
	IR_CLASS_CONTROL,
};

/*
 * X(name, class, result type, operand types, bytes in a memory element).
 * Operands are w for a word, t for a truth, m for memory and v for w or t.
 * An index counts elements, so no access can be misaligned.
 */
#define IR_OPS(X)                                                              \
	X(CONST, LEAF, ANY_VALUE, "", 0)                                       \
	X(LANE, LEAF, WORD, "", 0)                                             \
	X(WARP, LEAF, WORD, "", 0) /* its number in the launch */              \
	X(PARAM, LEAF, WORD, "", 0)                                            \
	X(BUFFER, LEAF, MEMORY, "", 0)                                         \
	X(SHARED, LEAF, MEMORY, "", 0)                                         \
	X(VARIABLE, LEAF, ANY_VALUE, "", 0)                                    \
	X(RESULT, LEAF, ANY_VALUE, "", 0) /* a variable that is set once */    \
	X(ADD, PURE, WORD, "ww", 0)                                            \
	X(SUB, PURE, WORD, "ww", 0)                                            \
	X(MUL, PURE, WORD, "ww", 0)                                            \
	X(MAD, PURE, WORD, "www", 0) /* a * b + c */                           \
	X(DIV, PURE, WORD, "ww", 0)  /* b must not be 0 */                     \
	X(REM, PURE, WORD, "ww", 0)                                            \
	X(MIN, PURE, WORD, "ww", 0)                                            \
	X(MAX, PURE, WORD, "ww", 0)                                            \
	X(AND, PURE, WORD, "ww", 0)                                            \
	X(OR, PURE, WORD, "ww", 0)                                             \
	X(XOR, PURE, WORD, "ww", 0)                                            \
	X(INVERT, PURE, WORD, "w", 0)                                          \
	X(SHL, PURE, WORD, "ww", 0) /* 32 or more shifts every bit out */      \
	X(SHR, PURE, WORD, "ww", 0)                                            \
	X(SAR, PURE, WORD, "ww", 0)	 /* shifts the sign in */              \
	X(FUNNEL, PURE, WORD, "www", 0)	 /* the low word of b:a >> c % 32 */   \
	X(PERMUTE, PURE, WORD, "www", 0) /* nibbles 0-7 of c pick from b:a */  \
	X(POPCOUNT, PURE, WORD, "w", 0)                                        \
	X(CLZ, PURE, WORD, "w", 0) /* 32 for 0 */                              \
	X(REVERSE, PURE, WORD, "w", 0)                                         \
	X(SELECT, PURE, WORD, "tww", 0) /* evaluates both b and c */           \
	X(EQ, PURE, TRUTH, "ww", 0)                                            \
	X(NE, PURE, TRUTH, "ww", 0)                                            \
	X(LT, PURE, TRUTH, "ww", 0)                                            \
	X(LE, PURE, TRUTH, "ww", 0)                                            \
	X(GT, PURE, TRUTH, "ww", 0)                                            \
	X(GE, PURE, TRUTH, "ww", 0)                                            \
	X(BOTH, PURE, TRUTH, "tt", 0) /* no short circuit */                   \
	X(EITHER, PURE, TRUTH, "tt", 0)                                        \
	X(NOT, PURE, TRUTH, "t", 0)                                            \
	X(LOAD8, LOAD, WORD, "mw", 1)                                          \
	X(LOAD16, LOAD, WORD, "mw", 2)                                         \
	X(LOAD32, LOAD, WORD, "mw", 4)                                         \
	X(DECLARE, ASSIGN, ANY_VALUE, "v", 0)                                  \
	X(SET, ASSIGN, ANY_VALUE, "v", 0)                                      \
	X(LOAD128, ASSIGN, WORD, "mw", 16) /* four results */                  \
	X(STORE8, STORE, NONE, "mww", 1)                                       \
	X(STORE16, STORE, NONE, "mww", 2)                                      \
	X(STORE32, STORE, NONE, "mww", 4)                                      \
	X(STORE128, STORE, NONE, "mwwwww", 16)                                 \
	X(ATOMIC_OR, STORE, NONE, "mww", 4)                                    \
	X(ATOMIC_ADD, STORE, NONE, "mww", 4)                                   \
	X(BARRIER, COLLECTIVE, NONE, "", 0)                                    \
	X(BALLOT, COLLECTIVE, WORD, "t", 0)                                    \
	X(ANY, COLLECTIVE, TRUTH, "t", 0)                                      \
	X(SHUFFLE, COLLECTIVE, WORD, "ww", 0)	 /* a of lane b % 32 */        \
	X(SHUFFLE_UP, COLLECTIVE, WORD, "ww", 0) /* own a if there is none */  \
	X(SHUFFLE_DOWN, COLLECTIVE, WORD, "ww", 0)                             \
	X(SHUFFLE_XOR, COLLECTIVE, WORD, "ww", 0)                              \
	X(IF, CONTROL, NONE, "t", 0)                                           \
	X(ELSE, CONTROL, NONE, "", 0)                                          \
	X(END_IF, CONTROL, NONE, "", 0)                                        \
	X(DO, CONTROL, NONE, "", 0)                                            \
	X(WHILE, CONTROL, NONE, "t", 0) /* closes a DO */

#define IR_OP_ID(name, class, result, operands, bytes) IR_OP_##name,
enum ir_op { IR_OPS(IR_OP_ID) IR_OP_COUNT };
#undef IR_OP_ID

struct ir_op_info {
	const char *name;
	enum ir_class class;
	enum ir_type result;
	const char *operands;
	unsigned operand_count;
	unsigned element_bytes;
};

extern const struct ir_op_info ir_ops[IR_OP_COUNT];

static inline bool ir_op_is_atomic(enum ir_op op)
{
	return op == IR_OP_ATOMIC_OR || op == IR_OP_ATOMIC_ADD;
}

#endif
