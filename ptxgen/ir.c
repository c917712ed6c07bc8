/* The builder. It checks types; ptxgen/check.c checks the whole kernel. */
#include "ptxgen/ir.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptxgen/program.h"

#define OP_INFO(name, class, result, operands, bytes)                          \
	{ #name,    IR_CLASS_##class,	  IR_##result,                         \
	  operands, sizeof(operands) - 1, bytes },
const struct ir_op_info ir_ops[IR_OP_COUNT] = { IR_OPS(OP_INFO) };

struct ir *ir_create(const char *name)
{
	struct ir *k = calloc(1, sizeof(*k));

	if (k)
		k->name = name;
	return k;
}

void ir_destroy(struct ir *k)
{
	free(k);
}

void ir_fail(struct ir *k, const char *format, ...)
{
	va_list args;

	if (k->error[0])
		return;
	va_start(args, format);
	vsnprintf(k->error, sizeof(k->error), format, args);
	va_end(args);
}

static ir_val handle(struct ir *k, const struct ir_node *node)
{
	return (ir_val){ .k = k, .id = (uint32_t)(node - k->nodes) };
}

static struct ir_node *add_node(struct ir *k, struct ir_node node)
{
	if (k->node_count == IR_NODES_MAX) {
		ir_fail(k, "more than %d expressions", IR_NODES_MAX);
		k->node_count--;
	}
	k->nodes[k->node_count] = node;
	return &k->nodes[k->node_count++];
}

static struct ir_node *find_or_add_node(struct ir *k, struct ir_node node)
{
	for (unsigned i = k->node_count; i--;) {
		struct ir_node *old = &k->nodes[i];

		if (old->op == node.op && old->type == node.type &&
		    old->number == node.number &&
		    !memcmp(old->operands, node.operands,
			    sizeof(old->operands)))
			return old;
	}
	return add_node(k, node);
}

static struct ir_node *plain_leaf(struct ir *k, enum ir_op op,
				  enum ir_type type, uint32_t number)
{
	return find_or_add_node(
		k,
		(struct ir_node){ .op = op, .type = type, .number = number });
}

static struct ir_node *named_leaf(struct ir *k, enum ir_op op,
				  enum ir_type type, const char *name)
{
	return add_node(
		k, (struct ir_node){ .op = op, .type = type, .name = name });
}

static struct ir_node *node_of(struct ir *k, ir_val value)
{
	if (value.k == k)
		return &k->nodes[value.id];
	if (value.k)
		ir_fail(k, "a value belongs to another kernel");
	return plain_leaf(k, IR_OP_CONST, IR_WORD, value.id);
}

static bool type_fits(enum ir_type type, char wanted)
{
	if (wanted == 'v')
		return type != IR_MEMORY;
	return type == (wanted == 'w'	? IR_WORD
			: wanted == 't' ? IR_TRUTH
					: IR_MEMORY);
}

static void take_operands(struct ir *k, enum ir_op op, const ir_val *values,
			  struct ir_node **operands)
{
	const struct ir_op_info *info = &ir_ops[op];

	for (unsigned i = 0; i < info->operand_count; i++) {
		operands[i] = node_of(k, values[i]);
		if (!type_fits(operands[i]->type, info->operands[i]))
			ir_fail(k, "operand %u of %s has the wrong type", i + 1,
				info->name);
	}
}

ir_val ir_buffer(struct ir *k, const char *name)
{
	return handle(k, named_leaf(k, IR_OP_BUFFER, IR_MEMORY, name));
}

ir_val ir_param(struct ir *k, const char *name)
{
	return handle(k, named_leaf(k, IR_OP_PARAM, IR_WORD, name));
}

ir_val ir_shared(struct ir *k, const char *name, uint32_t bytes)
{
	struct ir_node *region = named_leaf(k, IR_OP_SHARED, IR_MEMORY, name);

	region->number = bytes;
	return handle(k, region);
}

void ir_limit_registers(struct ir *k, unsigned count)
{
	k->registers_max = count;
}

ir_val ir_lane(struct ir *k)
{
	return handle(k, plain_leaf(k, IR_OP_LANE, IR_WORD, 0));
}

ir_val ir_warp(struct ir *k)
{
	return handle(k, plain_leaf(k, IR_OP_WARP, IR_WORD, 0));
}

ir_val ir_truth(struct ir *k, bool value)
{
	return handle(k, plain_leaf(k, IR_OP_CONST, IR_TRUTH, value));
}

/*
 * Whether the operation gives back its first operand, as x + 0 does. Unrolled
 * loops make many such operations in their first round.
 */
static bool changes_nothing(const struct ir_node *node)
{
	const struct ir_node *right = node->operands[1];

	switch (node->op) {
	case IR_OP_ADD:
	case IR_OP_SUB:
	case IR_OP_OR:
	case IR_OP_XOR:
	case IR_OP_SHL:
	case IR_OP_SHR:
		return right->op == IR_OP_CONST && right->number == 0;
	case IR_OP_MUL:
		return right->op == IR_OP_CONST && right->number == 1;
	default:
		return false;
	}
}

ir_val ir_apply(enum ir_op op, ir_val a, ir_val b, ir_val c)
{
	struct ir *k = a.k ? a.k : b.k ? b.k : c.k;
	struct ir_node node = { .op = op, .type = ir_ops[op].result };

	assert(k && "an expression of literals alone belongs in C");
	take_operands(k, op, (ir_val[]){ a, b, c }, node.operands);
	if (changes_nothing(&node))
		return handle(k, node.operands[0]);
	return handle(k, find_or_add_node(k, node));
}

static struct ir_statement *append(struct ir *k, enum ir_op op,
				   const ir_val *values)
{
	if (k->statement_count == IR_STATEMENTS_MAX) {
		ir_fail(k, "more than %d statements", IR_STATEMENTS_MAX);
		k->statement_count--;
	}
	struct ir_statement *s = &k->statements[k->statement_count++];

	*s = (struct ir_statement){ .op = op };
	if (values)
		take_operands(k, op, values, s->operands);
	return s;
}

ir_val ir_declare(struct ir *k, enum ir_op op, const char *name, ir_val value)
{
	struct ir_statement *s = append(k, IR_OP_DECLARE, &value);

	s->results[0] = named_leaf(k, op, node_of(k, value)->type, name);
	return handle(k, s->results[0]);
}

void ir_store(struct ir *k, enum ir_op op, ir_val memory, ir_val index,
	      const ir_val *values)
{
	ir_val operands[6] = { memory, index };

	for (unsigned i = 2; i < ir_ops[op].operand_count; i++)
		operands[i] = values[i - 2];
	append(k, op, operands);
}

void ir_assign(struct ir *k, ir_val place, ir_val value)
{
	static const enum ir_op store_of_bytes[] = {
		[1] = IR_OP_STORE8, [2] = IR_OP_STORE16, [4] = IR_OP_STORE32
	};
	struct ir_node *target = node_of(k, place);

	if (ir_ops[target->op].class == IR_CLASS_LOAD)
		ir_store(k, store_of_bytes[ir_ops[target->op].element_bytes],
			 handle(k, target->operands[0]),
			 handle(k, target->operands[1]), &value);
	else if (target->op != IR_OP_VARIABLE)
		ir_fail(k, "only a variable or memory can be set");
	else if (target->type != node_of(k, value)->type)
		ir_fail(k, "'%s' is set to the wrong type", target->name);
	else
		append(k, IR_OP_SET, &value)->results[0] = target;
}

void ir_update(struct ir *k, enum ir_op op, ir_val place, ir_val value)
{
	ir_assign(k, place, ir_apply(op, place, value, ir_literal(0)));
}

void ir_load_vector(struct ir *k, ir_val words[4], ir_val memory, ir_val index)
{
	struct ir_statement *s =
		append(k, IR_OP_LOAD128, (ir_val[]){ memory, index });

	for (int i = 0; i < 4; i++) {
		s->results[i] = named_leaf(k, IR_OP_RESULT, IR_WORD, "word");
		words[i] = handle(k, s->results[i]);
	}
}

ir_val ir_collect(struct ir *k, enum ir_op op, ir_val a, ir_val b)
{
	struct ir_statement *s = append(k, op, (ir_val[]){ a, b });

	s->results[0] =
		named_leaf(k, IR_OP_RESULT, ir_ops[op].result, ir_ops[op].name);
	return handle(k, s->results[0]);
}

void ir_barrier(struct ir *k)
{
	append(k, IR_OP_BARRIER, NULL);
}

void ir_open_if(struct ir *k, ir_val truth)
{
	append(k, IR_OP_IF, &truth);
}

void ir_open_else(struct ir *k)
{
	unsigned count = k->statement_count;

	if (count && k->statements[count - 1].op == IR_OP_END_IF)
		k->statements[count - 1].op = IR_OP_ELSE;
	else
		ir_fail(k, "IR_ELSE does not follow an IR_IF");
}

void ir_close_if(struct ir *k)
{
	append(k, IR_OP_END_IF, NULL);
}

void ir_open_do(struct ir *k)
{
	append(k, IR_OP_DO, NULL);
}

void ir_close_do(struct ir *k, ir_val truth)
{
	append(k, IR_OP_WHILE, &truth);
}
