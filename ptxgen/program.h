/*
 * A built kernel, as the checker and the emitters see it.
 *
 * Expressions are a graph in which equal trees are one node and operands come
 * before their users. Statements are a flat list, in which IF..ELSE..END_IF
 * and DO..WHILE nest. The order of nodes depends on the C compiler's order of
 * evaluation, so an emitter numbers things as it meets them in statements.
 */
#ifndef PTXGEN_PROGRAM_H
#define PTXGEN_PROGRAM_H

#include "base/util.h"
#include "ptxgen/ir.h"

enum {
	IR_NODES_MAX = 1 << 15,
	IR_STATEMENTS_MAX = 1 << 14,
	IR_DEPTH_MAX = 32,
	/* A quarter of a CUDA block's static limit, and within WebGPU's. */
	IR_SHARED_BYTES_MAX = 12 * 1024,
};

struct ir_node {
	enum ir_op op;
	enum ir_type type;
	struct ir_node *operands[3];
	uint32_t number;  /* a CONST's value, or a SHARED's bytes */
	const char *name; /* of a leaf; variables' names need not be unique */
	unsigned readers; /* statements that read it; set by the checker */
	bool varying;	  /* may differ between lanes; set by the checker */
};

struct ir_statement {
	enum ir_op op;
	struct ir_node *results[4]; /* SET assigns to one, others declare */
	struct ir_node *operands[6];
	/*
	 * All lanes run it together. For a CONTROL statement, all lanes run
	 * its block together. Set by the checker.
	 */
	bool uniform;
};

struct ir {
	const char *name;
	char error[200];
	unsigned registers_max; /* 0 leaves it to the device's compiler */
	unsigned node_count, statement_count;
	struct ir_node nodes[IR_NODES_MAX];
	struct ir_statement statements[IR_STATEMENTS_MAX];
};

/* Latches a mistake, unless there is one already. */
void ir_fail(struct ir *k, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
