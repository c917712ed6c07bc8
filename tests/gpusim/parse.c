/* The structure of a PTX module: its header, variables, entries and labels. */
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpusim/parser.h"

enum { MAX_REGS_IN_RANGE = 1 << 16 };

static uint8_t parse_type(struct parser *p)
{
	struct token name = lex_take(p);
	uint8_t bits = 8;
	char kind;

	if (name.text[0] != '.' || !type_parse(name.text + 1, &kind, &bits))
		parse_fail(p, "unknown type '%s'", name.text);
	return bits;
}

static void parse_initialiser(struct parser *p, struct variable *variable,
			      size_t element_size)
{
	size_t at = 0;

	variable->data = must_alloc(variable->size, 1);
	lex_expect(p, "=");
	lex_expect(p, "{");
	do {
		uint64_t value = lex_number(p);

		if (at + element_size > variable->size)
			parse_fail(p, "too many values for %s", variable->name);
		else
			memcpy(variable->data + at, &value, element_size);
		at += element_size;
	} while (lex_accept(p, ","));
	lex_expect(p, "}");
}

static void parse_variable(struct parser *p, enum space space)
{
	struct module *module = p->module;
	uint64_t align = lex_accept(p, ".align") ? lex_number(p) : 0;
	size_t element_size = parse_type(p) / 8;
	struct token name = lex_take(p);

	lex_expect(p, "[");
	uint64_t count = lex_number(p);
	lex_expect(p, "]");
	if (!element_size || !count || count > (1 << 16) ||
	    module->variable_count == MAX_VARIABLES) {
		parse_fail(p, "no room for '%s'", name.text);
		return;
	}

	struct variable *variable = &module->variables[module->variable_count];
	*variable = (struct variable){
		.name = strdup(name.text),
		.space = space,
		.size = count * element_size,
		.align = align ? align : element_size,
	};
	symbol_define(p, name.text, SYMBOL_VARIABLE, module->variable_count++);
	if (space != SPACE_SHARED)
		parse_initialiser(p, variable, element_size);
	lex_expect(p, ";");
}

static bool accept_variable(struct parser *p)
{
	if (lex_accept(p, ".shared"))
		parse_variable(p, SPACE_SHARED);
	else if (lex_accept(p, ".const"))
		parse_variable(p, SPACE_CONST);
	else if (lex_accept(p, ".global"))
		parse_variable(p, SPACE_GLOBAL);
	else
		return false;
	return true;
}

static void declare_reg(struct parser *p, const char *name, uint8_t bits)
{
	symbol_define(p, name, SYMBOL_REG, reg_add(p, name, bits));
}

static void parse_reg_range(struct parser *p, const char *stem, uint8_t bits)
{
	uint64_t count = lex_number(p);

	if (count > MAX_REGS_IN_RANGE)
		parse_fail(p, "too many registers");
	for (unsigned i = 0; i < count && !p->failed; i++) {
		char name[TOKEN_SIZE + 16];

		snprintf(name, sizeof(name), "%s%u", stem, i);
		declare_reg(p, name, bits);
	}
	lex_expect(p, ">");
}

static void parse_regs(struct parser *p)
{
	uint8_t bits = parse_type(p);

	do {
		struct token name = lex_take(p);

		if (lex_accept(p, "<"))
			parse_reg_range(p, name.text, bits);
		else
			declare_reg(p, name.text, bits);
	} while (lex_accept(p, ","));
	lex_expect(p, ";");
}

static void declare_special_regs(struct parser *p)
{
	static const char *const names[REG_FIRST_DECLARED] = {
		[REG_NONE] = "(none)",
		[REG_TID] = "%tid.x",
		[REG_NTID] = "%ntid.x",
		[REG_CTAID] = "%ctaid.x",
		[REG_NCTAID] = "%nctaid.x",
		[REG_LANEID] = "%laneid",
		[REG_LANEMASK_EQ] = "%lanemask_eq",
		[REG_LANEMASK_LT] = "%lanemask_lt",
		[REG_LANEMASK_LE] = "%lanemask_le",
		[REG_LANEMASK_GT] = "%lanemask_gt",
		[REG_LANEMASK_GE] = "%lanemask_ge",
	};

	for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
		declare_reg(p, names[i], 32);
		p->function->regs[i].constant = true;
	}
}

static void parse_params(struct parser *p)
{
	struct function *f = p->function;

	lex_expect(p, "(");
	if (lex_accept(p, ")"))
		return;
	do {
		lex_expect(p, ".param");
		uint8_t bits = parse_type(p);
		struct token name = lex_take(p);

		if (f->param_count == MAX_PARAMS || bits < 32) {
			parse_fail(p, "unsupported parameter '%s'", name.text);
			return;
		}
		uint32_t reg = reg_add(p, name.text, bits);
		f->regs[reg].constant = true;
		f->params[f->param_count++] = reg;
		symbol_define(p, name.text, SYMBOL_PARAM, reg);
	} while (lex_accept(p, ","));
	lex_expect(p, ")");
}

static uint32_t parse_block_size(struct parser *p)
{
	uint64_t threads = lex_number(p);

	while (lex_accept(p, ","))
		if (lex_number(p) != 1)
			parse_fail(p, "blocks have one dimension here");
	return threads;
}

static void parse_tuning(struct parser *p)
{
	for (;;) {
		if (lex_accept(p, ".reqntid"))
			p->function->required_threads = parse_block_size(p);
		else if (lex_accept(p, ".maxntid"))
			p->function->max_threads = parse_block_size(p);
		else if (lex_accept(p, ".minnctapersm") ||
			 lex_accept(p, ".maxnreg"))
			lex_number(p);
		else
			return;
	}
}

static void parse_statement(struct parser *p)
{
	if (accept_variable(p))
		return;
	if (lex_accept(p, ".reg")) {
		parse_regs(p);
	} else if (lex_accept(p, ".pragma")) {
		lex_expect(p, "\"");
		lex_expect(p, "nounroll");
		lex_expect(p, "\"");
		lex_expect(p, ";");
	} else {
		struct token first = lex_take(p);

		if (lex_accept(p, ":"))
			symbol_define(p, first.text, SYMBOL_LABEL,
				      p->function->insn_count);
		else
			decode_instruction(p, first);
	}
}

static void resolve_branches(struct parser *p)
{
	struct function *f = p->function;

	for (size_t i = 0; i < f->insn_count && !p->failed; i++) {
		struct insn *insn = &f->insns[i];

		if (insn->op != OP_BRA && insn->op != OP_BRA_UNI)
			continue;
		const char *name = p->targets[insn->target].text;
		const struct symbol *label = symbol_find(p, name);
		if (label && label->kind == SYMBOL_LABEL)
			insn->target = label->index;
		else
			parse_fail(p, "unknown label '%s'", name);
	}
}

static void add_up_shared(struct parser *p)
{
	struct function *f = p->function;

	for (size_t i = 0; i < p->module->variable_count; i++) {
		const struct variable *v = &p->module->variables[i];

		if (f->uses[i] && v->space == SPACE_SHARED)
			f->shared_bytes =
				roundup(f->shared_bytes, v->align) + v->size;
	}
	if (f->shared_bytes > MAX_SHARED_BYTES)
		parse_fail(p, "%s uses too much shared memory", f->name);
}

static void parse_entry(struct parser *p)
{
	struct function *f = must_alloc(1, sizeof(*f));

	f->module = p->module;
	f->name = strdup(lex_take(p).text);
	f->max_threads = MAX_BLOCK_THREADS;
	f->next = p->module->functions;
	p->module->functions = f;
	symbol_define(p, f->name, SYMBOL_LABEL, 0);
	p->function = f;

	declare_special_regs(p);
	parse_params(p);
	parse_tuning(p);
	lex_expect(p, "{");
	while (!p->failed && !lex_accept(p, "}"))
		parse_statement(p);
	resolve_branches(p);
	add_up_shared(p);

	/* Running off the end is a return. */
	f->insns = array_grow(f->insns, f->insn_count, sizeof(*f->insns));
	f->insns[f->insn_count++] =
		(struct insn){ .op = OP_RET, .line = p->line };

	tdestroy(p->function_scope, free);
	p->function_scope = NULL;
	p->function = NULL;
}

static void parse_header(struct parser *p)
{
	lex_expect(p, ".version");
	lex_expect(p, "6.3");
	lex_expect(p, ".target");
	lex_expect(p, "sm_75");
	lex_expect(p, ".address_size");
	lex_expect(p, "64");
}

struct module *module_parse(const char *text, char message[MESSAGE_SIZE])
{
	struct parser p = { .rest = text, .line = 1, .message = message };

	p.module = must_alloc(1, sizeof(*p.module));
	lex_take(&p);
	parse_header(&p);
	while (p.next.text[0]) {
		lex_accept(&p, ".visible");
		if (accept_variable(&p))
			continue;
		lex_expect(&p, ".entry");
		parse_entry(&p);
	}
	tdestroy(p.module_scope, free);
	free(p.targets);
	if (!p.failed)
		return p.module;
	module_free(p.module);
	return NULL;
}

void module_free(struct module *module)
{
	while (module->functions) {
		struct function *f = module->functions;

		module->functions = f->next;
		for (size_t i = 0; i < f->reg_count; i++)
			free(f->regs[i].name);
		free(f->regs);
		free(f->insns);
		free(f->name);
		free(f);
	}
	for (size_t i = 0; i < module->variable_count; i++) {
		free(module->variables[i].name);
		free(module->variables[i].data);
	}
	free(module);
}
