/*
 * WGSL lacks three things that the IR has:
 *
 *   - Lanes that act together. Shuffles and votes go through workgroup memory.
 *   - Stores narrower than a word. Memory that gets one is an array of atomics,
 *     so that lanes can write different bytes of one word.
 *   - Uniform values from memory. WGSL assumes that any loaded value differs
 *     between lanes, so the test of a block that contains a barrier goes
 *     through agree().
 */
#include "ptxgen/wgsl.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#include "ptxgen/program.h"

_Static_assert(IR_SHARED_BYTES_MAX + 512 <= 16384,
	       "a kernel and the prelude fit WebGPU's default limit");

/*
 * Collectives alternate between two halves of their memory, and so need only
 * one barrier each: a lane cannot come back to a half before every lane has
 * reached the barrier in between. Nothing counts on memory starting as zeros.
 */
static const char prelude[] =
	"var<private> lane: u32;\n"
	"var<private> half: u32;\n"
	"var<workgroup> offers: array<u32, 64>;\n"
	"var<workgroup> votes: array<atomic<u32>, 2>;\n"
	"var<workgroup> verdict: u32;\n"
	"\n"
	"fn shuffle(value: u32, source: u32) -> u32 {\n"
	"\thalf ^= 1u;\n"
	"\toffers[32u * half + lane] = value;\n"
	"\tworkgroupBarrier();\n"
	"\treturn offers[32u * half + select(lane, source, source < 32u)];\n"
	"}\n"
	"\n"
	"fn ballot(yes: bool) -> u32 {\n"
	"\thalf ^= 1u;\n"
	"\tlet old = atomicLoad(&votes[half]);\n"
	"\tatomicXor(&votes[half], change(old, u32(yes), 1u, lane));\n"
	"\tworkgroupBarrier();\n"
	"\treturn atomicLoad(&votes[half]);\n"
	"}\n"
	"\n"
	"fn agree(yes: bool) -> bool {\n"
	"\tif lane == 0u {\n"
	"\t\tverdict = u32(yes);\n"
	"\t}\n"
	"\treturn workgroupUniformLoad(&verdict) != 0u;\n"
	"}\n"
	"\n"
	"fn change(old: u32, value: u32, mask: u32, shift: u32) -> u32 {\n"
	"\treturn (old ^ (value << shift)) & (mask << shift);\n"
	"}\n"
	"\n"
	"fn shl(a: u32, bits: u32) -> u32 {\n"
	"\treturn select(0u, a << (bits & 31u), bits < 32u);\n"
	"}\n"
	"\n"
	"fn shr(a: u32, bits: u32) -> u32 {\n"
	"\treturn select(0u, a >> (bits & 31u), bits < 32u);\n"
	"}\n"
	"\n"
	"fn funnel(low: u32, high: u32, bits: u32) -> u32 {\n"
	"\treturn (low >> (bits & 31u)) | ((high << 1u) << (~bits & 31u));\n"
	"}\n"
	"\n"
	"fn permute(low: u32, high: u32, picks: u32) -> u32 {\n"
	"\tlet pick = (vec4(picks) >> vec4(0u, 4u, 8u, 12u)) & vec4(7u);\n"
	"\tlet word = select(vec4(low), vec4(high), pick >= vec4(4u));\n"
	"\tlet b = (word >> (8u * (pick & vec4(3u)))) & vec4(255u);\n"
	"\treturn b.x | (b.y << 8u) | (b.z << 16u) | (b.w << 24u);\n"
	"}\n";

/* $1 and on are operands, which are always names or literals. */
static const char *const spellings[IR_OP_COUNT] = {
	[IR_OP_ADD] = "$1 + $2",
	[IR_OP_SUB] = "$1 - $2",
	[IR_OP_MUL] = "$1 * $2",
	[IR_OP_MAD] = "$1 * $2 + $3",
	[IR_OP_DIV] = "$1 / $2",
	[IR_OP_REM] = "$1 % $2",
	[IR_OP_MIN] = "min($1, $2)",
	[IR_OP_MAX] = "max($1, $2)",
	[IR_OP_AND] = "$1 & $2",
	[IR_OP_OR] = "$1 | $2",
	[IR_OP_XOR] = "$1 ^ $2",
	[IR_OP_INVERT] = "~$1",
	[IR_OP_SHL] = "shl($1, $2)",
	[IR_OP_SHR] = "shr($1, $2)",
	[IR_OP_SAR] = "bitcast<u32>(bitcast<i32>($1) >> min($2, 31u))",
	[IR_OP_FUNNEL] = "funnel($1, $2, $3)",
	[IR_OP_PERMUTE] = "permute($1, $2, $3)",
	[IR_OP_POPCOUNT] = "countOneBits($1)",
	[IR_OP_CLZ] = "countLeadingZeros($1)",
	[IR_OP_REVERSE] = "reverseBits($1)",
	[IR_OP_SELECT] = "select($3, $2, $1)",
	[IR_OP_EQ] = "$1 == $2",
	[IR_OP_NE] = "$1 != $2",
	[IR_OP_LT] = "$1 < $2",
	[IR_OP_LE] = "$1 <= $2",
	[IR_OP_GT] = "$1 > $2",
	[IR_OP_GE] = "$1 >= $2",
	[IR_OP_BOTH] = "$1 & $2",
	[IR_OP_EITHER] = "$1 | $2",
	[IR_OP_NOT] = "!$1",
	[IR_OP_LOAD8] = "(get_$1($2 >> 2u) >> (8u * ($2 & 3u))) & 0xffu",
	[IR_OP_LOAD16] = "(get_$1($2 >> 1u) >> (16u * ($2 & 1u))) & 0xffffu",
	[IR_OP_LOAD32] = "get_$1($2)",
	[IR_OP_DECLARE] = "$1",
	[IR_OP_SET] = "$1",
	[IR_OP_STORE8] = "put_part_$1($2 >> 2u, $3, 0xffu, 8u * ($2 & 3u))",
	[IR_OP_STORE16] = "put_part_$1($2 >> 1u, $3, 0xffffu, 16u * ($2 & 1u))",
	[IR_OP_STORE32] = "put_$1($2, $3)",
	[IR_OP_STORE128] =
		("put_$1(4u * $2, $3); put_$1(4u * $2 + 1u, $4); "
		 "put_$1(4u * $2 + 2u, $5); put_$1(4u * $2 + 3u, $6)"),
	[IR_OP_ATOMIC_OR] = "atomicOr(&$1[$2], $3)",
	[IR_OP_ATOMIC_ADD] = "atomicAdd(&$1[$2], $3)",
	[IR_OP_BARRIER] = "storageBarrier(); workgroupBarrier()",
	[IR_OP_BALLOT] = "ballot($1)",
	[IR_OP_ANY] = "ballot($1) != 0u",
	[IR_OP_SHUFFLE] = "shuffle($1, $2 & 31u)",
	[IR_OP_SHUFFLE_UP] = "shuffle($1, lane - ($2 & 31u))",
	[IR_OP_SHUFFLE_DOWN] = "shuffle($1, lane + ($2 & 31u))",
	[IR_OP_SHUFFLE_XOR] = "shuffle($1, lane ^ ($2 & 31u))",
};

struct value {
	char name[80];
	const struct ir_statement *computed_for;
	bool atomic; /* it is memory, declared as an array of atomics */
};

struct emitter {
	const struct ir *k;
	FILE *out;
	unsigned depth, names;
	struct value values[IR_NODES_MAX];
	/* For an IF or a WHILE: there is a collective in its blocks. */
	bool encloses_barrier[IR_STATEMENTS_MAX];
};

static struct value *value_of(struct emitter *e, const struct ir_node *node)
{
	return &e->values[node - e->k->nodes];
}

static PRINTF_LIKE(2, 3) void set_name(struct value *value, const char *format,
				       ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(value->name, sizeof(value->name), format, args);
	va_end(args);
}

static PRINTF_LIKE(2, 3) void start_line(struct emitter *e, const char *format,
					 ...)
{
	va_list args;

	for (unsigned i = 0; i < e->depth; i++)
		fputc('\t', e->out);
	va_start(args, format);
	vfprintf(e->out, format, args);
	va_end(args);
}

static void spell(struct emitter *e, const char *spelling,
		  struct ir_node *const *operands)
{
	assert(spelling);
	for (const char *c = spelling; *c; c++) {
		if (*c == '$')
			fputs(value_of(e, operands[*++c - '1'])->name, e->out);
		else
			fputc(*c, e->out);
	}
}

static void finish_line(struct emitter *e, enum ir_op op,
			struct ir_node *const *operands)
{
	spell(e, spellings[op], operands);
	fputs(";\n", e->out);
}

/* Each name gets a number, which makes it unique and never a reserved word. */
static void declare(struct emitter *e, const struct ir_node *node)
{
	struct value *value = value_of(e, node);

	set_name(value, "%s_%u", node->name ?: "t", e->names++);
	start_line(e, "%s %s = ", node->op == IR_OP_VARIABLE ? "var" : "let",
		   value->name);
}

static void evaluate(struct emitter *e, const struct ir_statement *s,
		     const struct ir_node *node)
{
	const struct ir_op_info *info = &ir_ops[node->op];

	if (info->class == IR_CLASS_LEAF ||
	    value_of(e, node)->computed_for == s)
		return;
	for (unsigned i = 0; i < info->operand_count; i++)
		evaluate(e, s, node->operands[i]);
	value_of(e, node)->computed_for = s;
	declare(e, node);
	finish_line(e, node->op, node->operands);
}

static void write_control(struct emitter *e, const struct ir_statement *s)
{
	const char *test =
		e->encloses_barrier[s - e->k->statements] ? "agree($1)" : "$1";

	if (s->op == IR_OP_WHILE) {
		start_line(e, "if !");
		spell(e, test, s->operands);
		fputs(" { break; }\n", e->out);
	}
	if (s->op != IR_OP_IF && s->op != IR_OP_DO) {
		e->depth--;
		start_line(e, s->op == IR_OP_ELSE ? "} else {\n" : "}\n");
	}
	if (s->op == IR_OP_IF) {
		start_line(e, "if ");
		spell(e, test, s->operands);
		fputs(" {\n", e->out);
	}
	if (s->op == IR_OP_DO)
		start_line(e, "loop {\n");
	e->depth += s->op != IR_OP_END_IF && s->op != IR_OP_WHILE;
}

static void write_vector_load(struct emitter *e, const struct ir_statement *s)
{
	for (unsigned i = 0; i < 4; i++) {
		declare(e, s->results[i]);
		spell(e, "get_$1(4u * $2", s->operands);
		fprintf(e->out, " + %uu);\n", i);
	}
}

static void write_operation(struct emitter *e, const struct ir_statement *s)
{
	if (s->op == IR_OP_SET)
		start_line(e, "%s = ", value_of(e, s->results[0])->name);
	else if (s->results[0])
		declare(e, s->results[0]);
	else
		start_line(e, "%s", "");
	finish_line(e, s->op, s->operands);
}

static void write_statement(struct emitter *e, const struct ir_statement *s)
{
	for (unsigned i = 0; i < ir_ops[s->op].operand_count; i++)
		evaluate(e, s, s->operands[i]);
	if (ir_ops[s->op].class == IR_CLASS_CONTROL)
		write_control(e, s);
	else if (s->op == IR_OP_LOAD128)
		write_vector_load(e, s);
	else
		write_operation(e, s);
}

/* Finds the memory that must be atomic, and the tests that must agree(). */
static void survey(struct emitter *e)
{
	unsigned open[IR_DEPTH_MAX] = { 0 }, depth = 0;

	for (unsigned i = 0; i < e->k->statement_count; i++) {
		const struct ir_statement *s = &e->k->statements[i];

		if (s->op == IR_OP_STORE8 || s->op == IR_OP_STORE16 ||
		    ir_op_is_atomic(s->op))
			value_of(e, s->operands[0])->atomic = true;
		if (s->op == IR_OP_IF || s->op == IR_OP_DO)
			open[depth++] = i;
		if (depth && (s->op == IR_OP_END_IF || s->op == IR_OP_WHILE))
			e->encloses_barrier[i] =
				e->encloses_barrier[open[--depth]];
		if (ir_ops[s->op].class == IR_CLASS_COLLECTIVE)
			for (unsigned outer = 0; outer < depth; outer++)
				e->encloses_barrier[open[outer]] = true;
	}
}

static void write_accessors(struct emitter *e, struct ir_node *memory)
{
	static const char plain[] =
		"fn get_$1(i: u32) -> u32 { return $1[i]; }\n"
		"fn put_$1(i: u32, word: u32) { $1[i] = word; }\n";
	static const char atomic[] =
		"fn get_$1(i: u32) -> u32 { return atomicLoad(&$1[i]); }\n"
		"fn put_$1(i: u32, word: u32) { atomicStore(&$1[i], word); }\n"
		"fn put_part_$1(i: u32, value: u32, mask: u32, shift: u32) {\n"
		"\tatomicXor(&$1[i], change(get_$1(i), value, mask, shift));\n"
		"}\n";

	spell(e, value_of(e, memory)->atomic ? atomic : plain, &memory);
}

/* Kernels may declare one binding with different types, under other names. */
static void write_memory(struct emitter *e, const struct ir_node *node,
			 unsigned *binding)
{
	struct value *value = value_of(e, node);
	const char *element = value->atomic ? "atomic<u32>" : "u32";

	if (node->op == IR_OP_BUFFER) {
		set_name(value, "%s_%s", e->k->name, node->name);
		fprintf(e->out,
			"\n@group(0) @binding(%u)\n"
			"var<storage, read_write> %s: array<%s>;\n",
			(*binding)++, value->name, element);
	} else {
		set_name(value, "%s_shared_%s", e->k->name, node->name);
		fprintf(e->out, "\nvar<workgroup> %s: array<%s, %u>;\n",
			value->name, element, node->number / 4);
	}
	write_accessors(e, (struct ir_node *)node);
}

static void write_parameters(struct emitter *e, unsigned binding)
{
	const struct ir *k = e->k;
	unsigned count = 0;

	for (const struct ir_node *n = k->nodes; n < k->nodes + k->node_count;
	     n++) {
		if (n->op != IR_OP_PARAM)
			continue;
		if (!count++)
			fprintf(e->out, "\nstruct %s_Params {\n", k->name);
		fprintf(e->out, "\tp_%s: u32,\n", n->name);
		set_name(value_of(e, n), "%s_params.p_%s", k->name, n->name);
	}
	if (count)
		fprintf(e->out,
			"}\n@group(0) @binding(%u)\n"
			"var<uniform> %s_params: %s_Params;\n",
			binding, k->name, k->name);
}

static void write_leaves(struct emitter *e)
{
	const struct ir *k = e->k;
	unsigned binding = 0;

	for (const struct ir_node *n = k->nodes; n < k->nodes + k->node_count;
	     n++) {
		struct value *value = value_of(e, n);

		if (n->type == IR_MEMORY)
			write_memory(e, n, &binding);
		else if (n->op == IR_OP_LANE)
			set_name(value, "lane");
		else if (n->op == IR_OP_WARP)
			set_name(value, "group.x");
		else if (n->op == IR_OP_CONST && n->type == IR_TRUTH)
			set_name(value, n->number ? "true" : "false");
		else if (n->op == IR_OP_CONST)
			set_name(value, n->number > 0xffff ? "%#xu" : "%uu",
				 n->number);
	}
	write_parameters(e, binding);
}

void wgsl_write_header(FILE *out)
{
	fputs(prelude, out);
}

int wgsl_write_kernel(FILE *out, const struct ir *k)
{
	struct emitter *e = calloc(1, sizeof(*e));

	if (!e)
		return -ENOMEM;
	e->k = k;
	e->out = out;
	e->depth = 1;
	survey(e);
	write_leaves(e);
	fprintf(out,
		"\n@compute @workgroup_size(%d)\n"
		"fn %s(@builtin(local_invocation_index) index: u32,\n"
		"\t@builtin(workgroup_id) group: vec3<u32>) {\n"
		"\tlane = index;\n",
		IR_LANES, k->name);
	for (unsigned i = 0; i < k->statement_count; i++)
		write_statement(e, &k->statements[i]);
	fputs("}\n", out);
	free(e);
	return 0;
}
