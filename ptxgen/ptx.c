/*
 * Each value gets a fresh virtual register, and ptxas allocates and schedules.
 * The emitter optimises only enough to make counts of PTX instructions
 * meaningful. It reuses a value while its register is still valid, and it puts
 * the constant part of an index into the address.
 */
#include "ptxgen/ptx.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "ptxgen/abi.h"
#include "ptxgen/program.h"

/* $0 is the result, $1 on are operands, $m is memory's space, $a an address. */
static const char *const spellings[IR_OP_COUNT] = {
	[IR_OP_ADD] = "add.u32 $0, $1, $2",
	[IR_OP_SUB] = "sub.u32 $0, $1, $2",
	[IR_OP_MUL] = "mul.lo.u32 $0, $1, $2",
	[IR_OP_MAD] = "mad.lo.u32 $0, $1, $2, $3",
	[IR_OP_DIV] = "div.u32 $0, $1, $2",
	[IR_OP_REM] = "rem.u32 $0, $1, $2",
	[IR_OP_MIN] = "min.u32 $0, $1, $2",
	[IR_OP_MAX] = "max.u32 $0, $1, $2",
	[IR_OP_AND] = "and.b32 $0, $1, $2",
	[IR_OP_OR] = "or.b32 $0, $1, $2",
	[IR_OP_XOR] = "xor.b32 $0, $1, $2",
	[IR_OP_INVERT] = "not.b32 $0, $1",
	[IR_OP_SHL] = "shl.b32 $0, $1, $2",
	[IR_OP_SHR] = "shr.u32 $0, $1, $2",
	[IR_OP_SAR] = "shr.s32 $0, $1, $2",
	[IR_OP_FUNNEL] = "shf.r.wrap.b32 $0, $1, $2, $3",
	[IR_OP_PERMUTE] = "prmt.b32 $0, $1, $2, $3",
	[IR_OP_POPCOUNT] = "popc.b32 $0, $1",
	[IR_OP_CLZ] = "clz.b32 $0, $1",
	[IR_OP_REVERSE] = "brev.b32 $0, $1",
	[IR_OP_SELECT] = "selp.b32 $0, $2, $3, $1",
	[IR_OP_EQ] = "setp.eq.u32 $0, $1, $2",
	[IR_OP_NE] = "setp.ne.u32 $0, $1, $2",
	[IR_OP_LT] = "setp.lt.u32 $0, $1, $2",
	[IR_OP_LE] = "setp.le.u32 $0, $1, $2",
	[IR_OP_GT] = "setp.gt.u32 $0, $1, $2",
	[IR_OP_GE] = "setp.ge.u32 $0, $1, $2",
	[IR_OP_BOTH] = "and.pred $0, $1, $2",
	[IR_OP_EITHER] = "or.pred $0, $1, $2",
	[IR_OP_NOT] = "not.pred $0, $1",
	[IR_OP_LOAD8] = "ld.$m.u8 $0, $a",
	[IR_OP_LOAD16] = "ld.$m.u16 $0, $a",
	[IR_OP_LOAD32] = "ld.$m.u32 $0, $a",
	[IR_OP_LOAD128] = "ld.$m.v4.u32 {$3, $4, $5, $6}, $a",
	[IR_OP_STORE8] = "st.$m.u8 $a, $3",
	[IR_OP_STORE16] = "st.$m.u16 $a, $3",
	[IR_OP_STORE32] = "st.$m.u32 $a, $3",
	[IR_OP_STORE128] = "st.$m.v4.u32 $a, {$3, $4, $5, $6}",
	[IR_OP_ATOMIC_OR] = "red.$m.or.b32 $a, $3",
	[IR_OP_ATOMIC_ADD] = "red.$m.add.u32 $a, $3",
	[IR_OP_BARRIER] = "bar.warp.sync 0xffffffff",
	[IR_OP_BALLOT] = "vote.sync.ballot.b32 $0, $1, 0xffffffff",
	[IR_OP_ANY] = "vote.sync.any.pred $0, $1, 0xffffffff",
	[IR_OP_SHUFFLE] = "shfl.sync.idx.b32 $0, $1, $2, 31, 0xffffffff",
	[IR_OP_SHUFFLE_UP] = "shfl.sync.up.b32 $0, $1, $2, 0, 0xffffffff",
	[IR_OP_SHUFFLE_DOWN] = "shfl.sync.down.b32 $0, $1, $2, 31, 0xffffffff",
	[IR_OP_SHUFFLE_XOR] = "shfl.sync.bfly.b32 $0, $1, $2, 31, 0xffffffff",
};

enum bank { BANK_WORD, BANK_TRUTH, BANK_POINTER, BANK_COUNT };

/* What ends the life of a computed value, besides the end of its block. */
enum lifetime { UNTIL_BLOCK_END, UNTIL_A_SET, UNTIL_NEXT_STATEMENT };

struct operand {
	char text[24];
	enum lifetime lifetime;
};

/*
 * A value that is already in a register. It is `node` itself, or if `memory` is
 * set, the address of the element whose index is `node`.
 */
struct known {
	const struct ir_node *node, *memory;
	unsigned element_bytes, depth;
	struct operand operand;
};

struct instruction {
	struct operand operands[7];
	const char *guard; /* a predicate, or NULL */
	const char *space;
	struct operand address;
	int32_t address_offset;
};

struct emitter {
	const struct ir *k;
	FILE *out;
	unsigned registers[BANK_COUNT], labels;
	unsigned depth, block_label[IR_DEPTH_MAX];

	unsigned known_count;
	struct known known[IR_NODES_MAX];
	struct operand leaves[IR_NODES_MAX];
};

static PRINTF_LIKE(2, 3) void line(struct emitter *e, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fputc('\t', e->out);
	vfprintf(e->out, format, args);
	fputs(";\n", e->out);
	va_end(args);
}

static void write_instruction(struct emitter *e, enum ir_op op,
			      const struct instruction *in)
{
	assert(spellings[op]);
	fputc('\t', e->out);
	if (in->guard)
		fprintf(e->out, "@%s ", in->guard);
	for (const char *c = spellings[op]; *c; c++) {
		if (*c != '$')
			fputc(*c, e->out);
		else if (*++c == 'm')
			fputs(in->space, e->out);
		else if (*c == 'a')
			fprintf(e->out, "[%s+%d]", in->address.text,
				in->address_offset);
		else
			fputs(in->operands[*c - '0'].text, e->out);
	}
	fputs(";\n", e->out);
}

static struct operand new_register(struct emitter *e, enum bank bank)
{
	static const char *const prefixes[] = { "r", "p", "rd" };
	struct operand operand = { 0 };

	snprintf(operand.text, sizeof(operand.text), "%%%s%u", prefixes[bank],
		 e->registers[bank]++);
	return operand;
}

static struct operand register_for(struct emitter *e, const struct ir_node *n)
{
	return new_register(e, n->type == IR_TRUTH ? BANK_TRUTH : BANK_WORD);
}

static struct operand *leaf(struct emitter *e, const struct ir_node *node)
{
	return &e->leaves[node - e->k->nodes];
}

static const struct known *recall(const struct emitter *e, struct known key)
{
	for (unsigned i = e->known_count; i--;)
		if (e->known[i].node == key.node &&
		    e->known[i].memory == key.memory &&
		    e->known[i].element_bytes == key.element_bytes)
			return &e->known[i];
	return NULL;
}

static void remember(struct emitter *e, struct known known)
{
	known.depth = e->depth;
	if (e->known_count < IR_NODES_MAX)
		e->known[e->known_count++] = known;
}

/* Forgets values from closed blocks, and those whose lifetime has `ended`. */
static void forget(struct emitter *e, enum lifetime ended)
{
	unsigned kept = 0;

	for (unsigned i = 0; i < e->known_count; i++)
		if (e->known[i].depth <= e->depth &&
		    e->known[i].operand.lifetime < ended)
			e->known[kept++] = e->known[i];
	e->known_count = kept;
}

static struct operand evaluate(struct emitter *e, const struct ir_node *node);

/*
 * Adds the constant terms of an index to `constant`. Returns the part that must
 * be computed at run time, or NULL if there is none.
 */
static const struct ir_node *split_index(const struct ir_node *index,
					 uint32_t *constant)
{
	while ((index->op == IR_OP_ADD || index->op == IR_OP_SUB) &&
	       index->operands[1]->op == IR_OP_CONST) {
		uint32_t term = index->operands[1]->number;

		*constant += index->op == IR_OP_ADD ? term : -term;
		index = index->operands[0];
	}
	if (index->op != IR_OP_CONST)
		return index;
	*constant += index->number;
	return NULL;
}

static struct operand element_address(struct emitter *e, struct known key)
{
	const struct known *known = recall(e, key);

	if (known)
		return known->operand;

	bool shared = key.memory->op == IR_OP_SHARED;
	struct operand index = evaluate(e, key.node);

	/*
	 * Without its constant part the index may be negative, so it is signed.
	 */
	key.operand = new_register(e, shared ? BANK_WORD : BANK_POINTER);
	key.operand.lifetime = index.lifetime;
	line(e, "mad.%s %s, %s, %u, %s", shared ? "lo.u32" : "wide.s32",
	     key.operand.text, index.text, key.element_bytes,
	     leaf(e, key.memory)->text);
	remember(e, key);
	return key.operand;
}

static void evaluate_address(struct emitter *e, enum ir_op op,
			     struct ir_node *const *operands,
			     struct instruction *in)
{
	uint32_t constant = 0;
	struct known key = { .node = split_index(operands[1], &constant),
			     .memory = operands[0],
			     .element_bytes = ir_ops[op].element_bytes };

	in->space = key.memory->op == IR_OP_SHARED ? "shared" : "global";
	in->address = key.node ? element_address(e, key) : *leaf(e, key.memory);
	in->address_offset = (int32_t)(constant * key.element_bytes);
}

/* Returns how long a result computed from these operands stays valid. */
static enum lifetime evaluate_operands(struct emitter *e, enum ir_op op,
				       struct ir_node *const *operands,
				       struct instruction *in)
{
	enum lifetime lifetime = UNTIL_BLOCK_END;
	unsigned i = 0;

	if (ir_ops[op].element_bytes) {
		evaluate_address(e, op, operands, in);
		lifetime = UNTIL_NEXT_STATEMENT;
		i = 2;
	}
	for (; i < ir_ops[op].operand_count; i++) {
		in->operands[i + 1] = evaluate(e, operands[i]);
		lifetime = MAX(lifetime, in->operands[i + 1].lifetime);
	}
	return lifetime;
}

/* Computes `node` into `target`, or into a new register if that is NULL. */
static struct operand compute(struct emitter *e, const struct ir_node *node,
			      const struct operand *target)
{
	struct instruction in = { 0 };
	enum lifetime lifetime =
		evaluate_operands(e, node->op, node->operands, &in);

	in.operands[0] = target ? *target : register_for(e, node);
	in.operands[0].lifetime = lifetime;
	write_instruction(e, node->op, &in);
	return in.operands[0];
}

static struct operand evaluate(struct emitter *e, const struct ir_node *node)
{
	struct known key = { .node = node };

	if (ir_ops[node->op].class == IR_CLASS_LEAF)
		return *leaf(e, node);

	const struct known *known = recall(e, key);

	if (known)
		return known->operand;
	key.operand = compute(e, node, NULL);
	remember(e, key);
	return key.operand;
}

static void write_set(struct emitter *e, const struct ir_node *variable,
		      const struct ir_node *value)
{
	const struct operand *target = leaf(e, variable);

	if (ir_ops[value->op].class != IR_CLASS_LEAF)
		compute(e, value, target);
	else if (strcmp(target->text, leaf(e, value)->text) != 0)
		line(e, "mov.%s %s, %s",
		     value->type == IR_TRUTH ? "pred" : "u32", target->text,
		     leaf(e, value)->text);
}

static void write_declare(struct emitter *e, const struct ir_node *variable,
			  const struct ir_node *value)
{
	bool changes = variable->op == IR_OP_VARIABLE;

	if (changes || value->op == IR_OP_VARIABLE) {
		*leaf(e, variable) = register_for(e, variable);
		write_set(e, variable, value);
	} else {
		*leaf(e, variable) = evaluate(e, value);
	}
	leaf(e, variable)->lifetime = changes ? UNTIL_A_SET : UNTIL_BLOCK_END;
}

/* A result that only feeds the SET after it takes that variable's register. */
static struct operand result_register(struct emitter *e,
				      const struct ir_statement *s, unsigned r)
{
	const struct ir_statement *next = s + 1;

	if (s->results[r]->readers == 1 && next->op == IR_OP_SET &&
	    next->operands[0] == s->results[r])
		return *leaf(e, next->results[0]);
	return register_for(e, s->results[r]);
}

static void write_operation(struct emitter *e, const struct ir_statement *s)
{
	struct instruction in = { 0 };
	unsigned first_result = s->op == IR_OP_LOAD128 ? 3 : 0;

	evaluate_operands(e, s->op, s->operands, &in);
	for (unsigned r = 0; r < 4 && s->results[r]; r++)
		in.operands[first_result + r] = *leaf(e, s->results[r]) =
			result_register(e, s, r);
	write_instruction(e, s->op, &in);
}

static void write_branch(struct emitter *e, const struct ir_statement *s,
			 bool when, unsigned label)
{
	struct operand test = evaluate(e, s->operands[0]);

	line(e, "@%s%s bra%s L%u", when ? "" : "!", test.text,
	     s->uniform ? ".uni" : "", label);
}

static unsigned open_block(struct emitter *e)
{
	return e->block_label[e->depth++] = e->labels++;
}

static unsigned close_block(struct emitter *e)
{
	e->depth--;
	forget(e, UNTIL_NEXT_STATEMENT);
	return e->block_label[e->depth];
}

static void write_control(struct emitter *e, const struct ir_statement *s)
{
	unsigned label;

	switch (s->op) {
	case IR_OP_IF:
		write_branch(e, s, false, e->labels);
		open_block(e);
		break;
	case IR_OP_ELSE:
		label = close_block(e);
		line(e, "bra%s L%u", s->uniform ? ".uni" : "", open_block(e));
		fprintf(e->out, "L%u:\n", label);
		break;
	case IR_OP_END_IF:
		fprintf(e->out, "L%u:\n", close_block(e));
		break;
	case IR_OP_DO:
		/* The body may set variables before it runs again. */
		forget(e, UNTIL_A_SET);
		fprintf(e->out, "L%u:\n", open_block(e));
		break;
	default:
		write_branch(e, s, true, e->block_label[e->depth - 1]);
		close_block(e);
	}
}

/* Whether lanes that do not need these values can compute them harmlessly. */
static bool cannot_fault(enum ir_op op, struct ir_node *const *operands)
{
	for (unsigned i = 0; i < ir_ops[op].operand_count; i++) {
		const struct ir_node *n = operands[i];

		if (ir_ops[n->op].class == IR_CLASS_LOAD ||
		    n->op == IR_OP_DIV || n->op == IR_OP_REM ||
		    !cannot_fault(n->op, n->operands))
			return false;
	}
	return true;
}

/* An IF around one store needs a predicate on the store, and no branch. */
static bool is_guarded_store(const struct ir_statement *s)
{
	return s[0].op == IR_OP_IF && ir_ops[s[1].op].class == IR_CLASS_STORE &&
	       s[2].op == IR_OP_END_IF && cannot_fault(s[1].op, s[1].operands);
}

static void write_guarded_store(struct emitter *e, const struct ir_statement *s)
{
	struct operand test = evaluate(e, s[0].operands[0]);
	struct instruction in = { .guard = test.text };

	evaluate_operands(e, s[1].op, s[1].operands, &in);
	write_instruction(e, s[1].op, &in);
	forget(e, UNTIL_NEXT_STATEMENT);
}

static void write_statement(struct emitter *e, const struct ir_statement *s)
{
	if (ir_ops[s->op].class == IR_CLASS_CONTROL)
		write_control(e, s);
	else if (s->op == IR_OP_DECLARE)
		write_declare(e, s->results[0], s->operands[0]);
	else if (s->op == IR_OP_SET)
		write_set(e, s->results[0], s->operands[0]);
	else
		write_operation(e, s);
	forget(e, s->op == IR_OP_SET ? UNTIL_A_SET : UNTIL_NEXT_STATEMENT);
}

/* Registers that write_prologue() fills. */
#define LANE "%r0"
#define WARP_IN_BLOCK "%r1"
#define WARP "%r2"
#define ALWAYS "%p0"
#define NEVER "%p1"

static void write_leaf(struct emitter *e, const struct ir_node *n)
{
	struct operand *to = leaf(e, n);

	switch (n->op) {
	case IR_OP_CONST:
		if (n->type == IR_TRUTH)
			snprintf(to->text, sizeof(to->text), "%s",
				 n->number ? ALWAYS : NEVER);
		else
			snprintf(to->text, sizeof(to->text),
				 n->number > 0xffff ? "%#x" : "%u", n->number);
		break;
	case IR_OP_LANE:
		*to = (struct operand){ .text = LANE };
		break;
	case IR_OP_WARP:
		*to = (struct operand){ .text = WARP };
		break;
	case IR_OP_PARAM:
		*to = new_register(e, BANK_WORD);
		line(e, "ld.param.u32 %s, [%s]", to->text, n->name);
		break;
	case IR_OP_BUFFER:
		*to = new_register(e, BANK_POINTER);
		line(e, "ld.param.u64 %s, [%s]", to->text, n->name);
		line(e, "cvta.to.global.u64 %s, %s", to->text, to->text);
		break;
	case IR_OP_SHARED:
		*to = new_register(e, BANK_WORD);
		line(e, "mov.u32 %s, warp_%s", to->text, n->name);
		line(e, "mad.lo.u32 %s, %s, %u, %s", to->text, WARP_IN_BLOCK,
		     n->number, to->text);
		break;
	default:
		break;
	}
}

static void write_prologue(struct emitter *e)
{
	e->registers[BANK_WORD] = 3;
	e->registers[BANK_TRUTH] = 2;
	line(e, "mov.u32 %s, %%tid.x", LANE);
	line(e, "shr.u32 %s, %s, 5", WARP_IN_BLOCK, LANE);
	line(e, "and.b32 %s, %s, 31", LANE, LANE);
	/* This changes nothing, but shows ptxas that the value is uniform. */
	line(e, "shfl.sync.idx.b32 %s, %s, 0, 31, 0xffffffff", WARP_IN_BLOCK,
	     WARP_IN_BLOCK);
	line(e, "mov.u32 %s, %%ctaid.x", WARP);
	line(e, "mad.lo.u32 %s, %s, %d, %s", WARP, WARP, KERNEL_BLOCK_WARPS,
	     WARP_IN_BLOCK);
	line(e, "mov.pred %s, 1", ALWAYS);
	line(e, "mov.pred %s, 0", NEVER);
	for (unsigned i = 0; i < e->k->node_count; i++)
		write_leaf(e, &e->k->nodes[i]);
}

static void write_declarations(struct emitter *e)
{
	const struct ir_node *nodes = e->k->nodes;
	const struct ir_node *end = nodes + e->k->node_count;
	const char *comma = "";

	fprintf(e->out, "\n.visible .entry %s(", e->k->name);
	for (const struct ir_node *n = nodes; n < end; n++) {
		if (n->op != IR_OP_BUFFER && n->op != IR_OP_PARAM)
			continue;
		fprintf(e->out, "%s\n\t.param .u%d %s", comma,
			n->op == IR_OP_BUFFER ? 64 : 32, n->name);
		comma = ",";
	}
	fprintf(e->out, ")\n.reqntid %d, 1, 1\n", KERNEL_BLOCK_THREADS);
	if (e->k->registers_max)
		fprintf(e->out, ".maxnreg %u\n", e->k->registers_max);
	fputs("{\n", e->out);
	line(e, ".reg .b32 %%r<%u>", e->registers[BANK_WORD]);
	line(e, ".reg .pred %%p<%u>", e->registers[BANK_TRUTH]);
	line(e, ".reg .b64 %%rd<%u>", MAX(e->registers[BANK_POINTER], 1));
	for (const struct ir_node *n = nodes; n < end; n++)
		if (n->op == IR_OP_SHARED)
			line(e, ".shared .align 16 .b8 warp_%s[%u]", n->name,
			     n->number * KERNEL_BLOCK_WARPS);
}

void ptx_write_header(FILE *out)
{
	fputs(".version 6.3\n.target sm_75\n.address_size 64\n", out);
}

/*
 * Writes the body to a string. The declarations come before it, but need to
 * know how many registers it uses.
 */
static int write_body(struct emitter *e, char **body)
{
	size_t size;

	e->out = open_memstream(body, &size);
	if (!e->out)
		return -ENOMEM;
	write_prologue(e);
	for (unsigned i = 0; i < e->k->statement_count; i++) {
		const struct ir_statement *s = &e->k->statements[i];

		if (is_guarded_store(s)) {
			write_guarded_store(e, s);
			i += 2;
		} else {
			write_statement(e, s);
		}
	}
	line(e, "ret");
	return fclose(e->out) ? -ENOMEM : 0;
}

int ptx_write_kernel(FILE *out, const struct ir *k)
{
	struct emitter *e = calloc(1, sizeof(*e));
	char *body = NULL;

	if (!e)
		return -ENOMEM;
	e->k = k;

	int err = write_body(e, &body);

	if (!err) {
		e->out = out;
		write_declarations(e);
		fprintf(out, "%s}\n", body);
	}
	free(body);
	free(e);
	return err;
}
