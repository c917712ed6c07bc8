/*
 * Rejects kernels that an assembler would accept and a GPU would get wrong.
 * Races and computed indices out of bounds show only when a kernel runs, and
 * are left to tests/gpusim.
 */
#include <stdlib.h>
#include <string.h>

#include "ptxgen/program.h"

struct node_facts {
	bool used;    /* a statement needs its value, or loads from it */
	bool written; /* a region is stored to by an earlier statement */
	const struct ir_statement *declaration;
	const struct ir_statement *visitor; /* the last statement to read it */
};

struct checker {
	struct ir *k;
	struct node_facts nodes[IR_NODES_MAX];
	/* For each statement, the one that closes the block it is in. */
	const struct ir_statement *scope_end[IR_STATEMENTS_MAX];
	/* For each CONTROL statement, the test that decides its block. */
	const struct ir_node *test[IR_STATEMENTS_MAX];
};

static struct node_facts *facts(struct checker *c, const struct ir_node *node)
{
	return &c->nodes[node - c->k->nodes];
}

static bool opens(enum ir_op op)
{
	return op == IR_OP_IF || op == IR_OP_ELSE || op == IR_OP_DO;
}

static bool closes(enum ir_op op)
{
	return op == IR_OP_ELSE || op == IR_OP_END_IF || op == IR_OP_WHILE;
}

static bool pairs(enum ir_op open, enum ir_op close)
{
	if (close == IR_OP_ELSE)
		return open == IR_OP_IF;
	return (open == IR_OP_DO) == (close == IR_OP_WHILE);
}

static void close_block(struct checker *c, unsigned open, unsigned close)
{
	const struct ir_statement *s = c->k->statements;

	if (s[close].op == IR_OP_WHILE)
		c->test[open] = s[close].operands[0];
	c->test[close] = c->test[open];
	for (unsigned i = open + 1; i < close; i++)
		if (!c->scope_end[i])
			c->scope_end[i] = &s[close];
}

static void match_blocks(struct checker *c)
{
	const struct ir_statement *s = c->k->statements;
	unsigned open[IR_DEPTH_MAX], depth = 0;

	for (unsigned i = 0; i < c->k->statement_count; i++) {
		if (s[i].op == IR_OP_IF)
			c->test[i] = s[i].operands[0];
		if (closes(s[i].op)) {
			if (!depth || !pairs(s[open[depth - 1]].op, s[i].op)) {
				ir_fail(c->k, "blocks do not balance at %s",
					ir_ops[s[i].op].name);
				return;
			}
			close_block(c, open[--depth], i);
		}
		if (opens(s[i].op) && depth == IR_DEPTH_MAX) {
			ir_fail(c->k, "blocks nest too deep");
			return;
		}
		if (opens(s[i].op))
			open[depth++] = i;
	}
	if (depth)
		ir_fail(c->k, "blocks do not balance: one is left open");
}

static bool any_varies(struct ir_node *const *nodes, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		if (nodes[i]->varying)
			return true;
	return false;
}

static bool result_varies(const struct ir_statement *s)
{
	if (!s->uniform)
		return true;
	if (s->op == IR_OP_BALLOT || s->op == IR_OP_ANY)
		return false;
	if (s->op == IR_OP_SHUFFLE)
		return s->operands[0]->varying && s->operands[1]->varying;
	return any_varies(s->operands, ir_ops[s->op].operand_count);
}

/*
 * Marks as `varying` whatever depends on a value that may differ between lanes.
 * Returns true if it marked a variable, since another pass is then needed.
 */
static bool spread_varying(struct checker *c)
{
	struct ir *k = c->k;
	unsigned divergent_blocks = 0;
	bool changed = false;

	for (struct ir_node *n = k->nodes; n < k->nodes + k->node_count; n++)
		n->varying |=
			n->op == IR_OP_LANE ||
			any_varies(n->operands, ir_ops[n->op].operand_count);

	for (unsigned i = 0; i < k->statement_count; i++) {
		struct ir_statement *s = &k->statements[i];
		bool diverges = c->test[i] && c->test[i]->varying;

		divergent_blocks += diverges && opens(s->op);
		s->uniform = !divergent_blocks;
		divergent_blocks -= diverges && closes(s->op);

		for (int r = 0; r < 4 && s->results[r]; r++)
			if (!s->results[r]->varying && result_varies(s))
				changed = s->results[r]->varying = true;
	}
	return changed;
}

static void check_in_scope(struct checker *c, const struct ir_statement *s,
			   const struct ir_node *variable)
{
	const struct ir_statement *first = facts(c, variable)->declaration;
	const struct ir_statement *last =
		first ? c->scope_end[first - c->k->statements] : NULL;

	if (!first || (last && s > last))
		ir_fail(c->k,
			"'%s' is used outside its block, where it may be "
			"unwritten",
			variable->name);
}

static void check_access(struct checker *c, enum ir_op op,
			 struct ir_node *const *operands)
{
	const struct ir_node *memory = operands[0], *index = operands[1];
	bool stores = ir_ops[op].class == IR_CLASS_STORE;

	if (memory->op != IR_OP_SHARED)
		return;
	if (index->op == IR_OP_CONST &&
	    index->number >= memory->number / ir_ops[op].element_bytes)
		ir_fail(c->k, "index %u is outside '%s'", index->number,
			memory->name);
	if ((!stores || ir_op_is_atomic(op)) && !facts(c, memory)->written)
		ir_fail(c->k, "'%s' is read before it is written",
			memory->name);
	facts(c, memory)->written |= stores;
}

static void check_read(struct checker *c, const struct ir_statement *s,
		       struct ir_node *node)
{
	const struct ir_op_info *info = &ir_ops[node->op];

	if (facts(c, node)->visitor == s)
		return;
	facts(c, node)->visitor = s;
	node->readers++;
	/* A variable that is read only to update itself counts as unused. */
	facts(c, node)->used |= node != s->results[0];

	if (node->op == IR_OP_VARIABLE || node->op == IR_OP_RESULT)
		check_in_scope(c, s, node);
	if (info->class == IR_CLASS_LOAD)
		check_access(c, node->op, node->operands);
	for (unsigned i = 0; i < info->operand_count; i++)
		check_read(c, s, node->operands[i]);
}

static void check_statement(struct checker *c, const struct ir_statement *s)
{
	const struct ir_op_info *info = &ir_ops[s->op];

	if (info->class == IR_CLASS_COLLECTIVE && !s->uniform)
		ir_fail(c->k, "%s is outside uniform control flow", info->name);
	for (unsigned i = info->class == IR_CLASS_STORE;
	     i < info->operand_count; i++)
		check_read(c, s, s->operands[i]);
	if (info->element_bytes)
		check_access(c, s->op, s->operands);

	if (s->op == IR_OP_SET)
		check_in_scope(c, s, s->results[0]);
	else
		for (int r = 0; r < 4 && s->results[r]; r++)
			facts(c, s->results[r])->declaration = s;
}

static void check_used(struct checker *c, const struct ir_node *node)
{
	if (facts(c, node)->used)
		return;
	if (node->op == IR_OP_VARIABLE || node->op == IR_OP_RESULT ||
	    node->op == IR_OP_SHARED)
		ir_fail(c->k, "'%s' is never used", node->name);
	else if (ir_ops[node->op].class == IR_CLASS_PURE)
		ir_fail(c->k, "the result of %s is never used",
			ir_ops[node->op].name);
}

static void check_regions(struct ir *k)
{
	const struct ir_node *end = k->nodes + k->node_count;
	uint64_t bytes = 0;

	for (const struct ir_node *n = k->nodes; n < end; n++) {
		if (n->op != IR_OP_SHARED)
			continue;
		bytes += n->number;
		if (!n->number || n->number % 16)
			ir_fail(k, "'%s' would misalign the next warp's slice",
				n->name);
		for (const struct ir_node *m = k->nodes; m < n; m++)
			if (m->op == IR_OP_SHARED && !strcmp(m->name, n->name))
				ir_fail(k, "two regions are named '%s'",
					n->name);
	}
	if (bytes > IR_SHARED_BYTES_MAX)
		ir_fail(k, "more than %d bytes of shared memory",
			IR_SHARED_BYTES_MAX);
}

static void check_kernel(struct checker *c)
{
	struct ir *k = c->k;

	check_regions(k);
	match_blocks(c);
	if (k->error[0])
		return;
	while (spread_varying(c))
		;
	for (unsigned i = 0; i < k->statement_count; i++)
		check_statement(c, &k->statements[i]);
	/* Going backwards reports an unused tree's root before its operands. */
	for (unsigned i = k->node_count; i--;)
		check_used(c, &k->nodes[i]);
}

const char *ir_finish(struct ir *k)
{
	struct checker *c = calloc(1, sizeof(*c));

	if (!c)
		return "out of memory";
	c->k = k;
	check_kernel(c);
	free(c);
	return k->error[0] ? k->error : NULL;
}
