/* One PTX instruction, checked against the table of those that are known. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tests/gpusim/parser.h"

/*
 * `types` lists the letters that the type may start with, `widths` the sum of
 * the widths it may have. An operand is one letter, a capital if it is written:
 *
 *   T t  of the type          U u  32 bits        P p  a predicate
 *   W w  twice the type       V v  a value or a vector, maybe in wider
 * registers C c  cvt's two sides      Q    32 bits, and maybe "|predicate" a an
 * address           m    a member mask  l    a label    0  zero
 */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): reading order */
struct form {
	const char *stem; /* the opcode without its space, vector and type */
	enum op op;
	const char *types;
	unsigned widths;
	const char *operands;
	enum op combine;
};

enum { WORDS = 32 | 64, REGS = 16 | WORDS, ANY = 8 | REGS };

static const struct form forms[] = {
	{ "mov", OP_MOV, "busp", REGS | 1, "Tt", 0 },
	{ "cvta.to", OP_MOV, "u", 64, "Tt", 0 },
	{ "cvt", OP_CVT, "us", ANY, "Cc", 0 },
	{ "add", OP_ADD, "us", REGS, "Ttt", 0 },
	{ "sub", OP_SUB, "us", REGS, "Ttt", 0 },
	{ "neg", OP_NEG, "s", REGS, "Tt", 0 },
	{ "abs", OP_ABS, "s", REGS, "Tt", 0 },
	{ "min", OP_MIN, "us", REGS, "Ttt", 0 },
	{ "max", OP_MAX, "us", REGS, "Ttt", 0 },
	{ "div", OP_DIV, "us", REGS, "Ttt", 0 },
	{ "rem", OP_REM, "u", REGS, "Ttt", 0 },
	{ "mul.lo", OP_MUL, "us", REGS, "Ttt", 0 },
	{ "mul.hi", OP_MUL_HI, "us", 16 | 32, "Ttt", 0 },
	{ "mul.wide", OP_MUL, "us", 16 | 32, "Wtt", 0 },
	{ "mad.lo", OP_MAD, "us", REGS, "Tttt", 0 },
	{ "mad.hi", OP_MAD_HI, "us", 16 | 32, "Tttt", 0 },
	{ "mad.wide", OP_MAD, "us", 16 | 32, "Wttw", 0 },
	{ "and", OP_AND, "bp", REGS | 1, "Ttt", 0 },
	{ "or", OP_OR, "bp", REGS | 1, "Ttt", 0 },
	{ "xor", OP_XOR, "bp", REGS | 1, "Ttt", 0 },
	{ "not", OP_NOT, "bp", REGS | 1, "Tt", 0 },
	{ "shl", OP_SHL, "b", REGS, "Ttu", 0 },
	{ "shr", OP_SHR, "bus", REGS, "Ttu", 0 },
	{ "shf.l.wrap", OP_SHF_L_WRAP, "b", 32, "Tttu", 0 },
	{ "shf.r.wrap", OP_SHF_R_WRAP, "b", 32, "Tttu", 0 },
	{ "shf.l.clamp", OP_SHF_L_CLAMP, "b", 32, "Tttu", 0 },
	{ "shf.r.clamp", OP_SHF_R_CLAMP, "b", 32, "Tttu", 0 },
	{ "prmt", OP_PRMT, "b", 32, "Tttu", 0 },
	{ "bfe", OP_BFE, "us", 32, "Ttuu", 0 },
	{ "bfi", OP_BFI, "b", 32, "Tttuu", 0 },
	{ "popc", OP_POPC, "b", WORDS, "Ut", 0 },
	{ "clz", OP_CLZ, "b", WORDS, "Ut", 0 },
	{ "brev", OP_BREV, "b", 32, "Tt", 0 },
	{ "bfind", OP_BFIND, "u", WORDS, "Ut", 0 },
	{ "setp.eq", OP_EQ, "bus", REGS, "Ptt", 0 },
	{ "setp.ne", OP_NE, "bus", REGS, "Ptt", 0 },
	{ "setp.lt", OP_LT, "us", REGS, "Ptt", 0 },
	{ "setp.le", OP_LE, "us", REGS, "Ptt", 0 },
	{ "setp.gt", OP_GT, "us", REGS, "Ptt", 0 },
	{ "setp.ge", OP_GE, "us", REGS, "Ptt", 0 },
	{ "setp.lo", OP_LT, "u", REGS, "Ptt", 0 },
	{ "setp.ls", OP_LE, "u", REGS, "Ptt", 0 },
	{ "setp.hi", OP_GT, "u", REGS, "Ptt", 0 },
	{ "setp.hs", OP_GE, "u", REGS, "Ptt", 0 },
	{ "selp", OP_SELP, "bus", REGS, "Tttp", 0 },
	{ "ld", OP_LD, "bus", ANY, "Va", 0 },
	{ "ld.nc", OP_LD, "bus", ANY, "Va", 0 },
	{ "st", OP_ST, "bus", ANY, "av", 0 },
	{ "atom.add", OP_ATOM, "us", 32, "Tat", OP_ADD },
	{ "atom.min", OP_ATOM, "us", 32, "Tat", OP_MIN },
	{ "atom.max", OP_ATOM, "us", 32, "Tat", OP_MAX },
	{ "atom.and", OP_ATOM, "b", 32, "Tat", OP_AND },
	{ "atom.or", OP_ATOM, "b", 32, "Tat", OP_OR },
	{ "atom.xor", OP_ATOM, "b", 32, "Tat", OP_XOR },
	{ "atom.exch", OP_ATOM, "b", 32, "Tat", OP_MOV },
	{ "red.add", OP_ATOM, "us", 32, "at", OP_ADD },
	{ "red.min", OP_ATOM, "us", 32, "at", OP_MIN },
	{ "red.max", OP_ATOM, "us", 32, "at", OP_MAX },
	{ "red.and", OP_ATOM, "b", 32, "at", OP_AND },
	{ "red.or", OP_ATOM, "b", 32, "at", OP_OR },
	{ "red.xor", OP_ATOM, "b", 32, "at", OP_XOR },
	{ "shfl.sync.idx", OP_SHFL_IDX, "b", 32, "Qtuum", 0 },
	{ "shfl.sync.up", OP_SHFL_UP, "b", 32, "Qtuum", 0 },
	{ "shfl.sync.down", OP_SHFL_DOWN, "b", 32, "Qtuum", 0 },
	{ "shfl.sync.bfly", OP_SHFL_BFLY, "b", 32, "Qtuum", 0 },
	{ "vote.sync.ballot", OP_BALLOT, "b", 32, "Tpm", 0 },
	{ "vote.sync.any", OP_VOTE_ANY, "p", 1, "Ppm", 0 },
	{ "vote.sync.all", OP_VOTE_ALL, "p", 1, "Ppm", 0 },
	{ "vote.sync.uni", OP_VOTE_UNI, "p", 1, "Ppm", 0 },
	{ "match.any.sync", OP_MATCH_ANY, "b", 32, "Utm", 0 },
	{ "activemask", OP_ACTIVEMASK, "b", 32, "T", 0 },
	{ "bar.warp.sync", OP_WARP_BARRIER, "", 0, "m", 0 },
	{ "bar.sync", OP_BLOCK_BARRIER, "", 0, "0", 0 },
	{ "bra", OP_BRA, "", 0, "l", 0 },
	{ "bra.uni", OP_BRA_UNI, "", 0, "l", 0 },
	{ "ret", OP_RET, "", 0, "", 0 },
	{ "exit", OP_RET, "", 0, "", 0 },
	{ "trap", OP_TRAP, "", 0, "", 0 },
};

struct opcode {
	char stem[TOKEN_SIZE];
	unsigned type_count;
	char first_kind, kind; /* they differ for cvt alone */
};

static enum space space_named(const char *name)
{
	static const char *const names[] = {
		[SPACE_PARAM] = "param",
		[SPACE_SHARED] = "shared",
		[SPACE_GLOBAL] = "global",
		[SPACE_CONST] = "const",
	};

	for (size_t i = SPACE_PARAM; i < ARRAY_COUNT(names); i++)
		if (!strcmp(name, names[i]))
			return (enum space)i;
	return SPACE_NONE;
}

static struct opcode split_opcode(struct token name, struct insn *insn)
{
	struct opcode opcode = { 0 };
	char *rest = name.text, *end = opcode.stem, *part;

	while ((part = strsep(&rest, "."))) {
		uint8_t bits;
		char kind;

		if (type_parse(part, &kind, &bits)) {
			if (!opcode.type_count++) {
				opcode.first_kind = kind;
				insn->dst_bits = bits;
			}
			opcode.kind = kind;
			insn->bits = bits;
		} else if (space_named(part)) {
			insn->space = space_named(part);
		} else if (!strcmp(part, "v2") || !strcmp(part, "v4")) {
			insn->vector = part[1] - '0';
		} else {
			end += sprintf(end, end == opcode.stem ? "%s" : ".%s",
				       part);
		}
	}
	insn->is_signed = opcode.kind == 's';
	return opcode;
}

static bool space_fits(const struct form *form, enum space space)
{
	if (!strcmp(form->stem, "cvta.to") || !strcmp(form->stem, "ld.nc"))
		return space == SPACE_GLOBAL;
	if (form->op == OP_LD)
		return space != SPACE_NONE;
	if (form->op == OP_ST || form->op == OP_ATOM)
		return space == SPACE_SHARED || space == SPACE_GLOBAL;
	return space == SPACE_NONE;
}

static bool form_fits(const struct form *form, const struct opcode *opcode,
		      const struct insn *insn)
{
	unsigned types = form->op == OP_CVT ? 2 : form->widths != 0;

	if (opcode->type_count != types || !space_fits(form, insn->space))
		return false;
	if (insn->vector > 1 &&
	    (!strpbrk(form->operands, "Vv") || insn->vector * insn->bits > 128))
		return false;
	return !types || (strchr(form->types, opcode->kind) &&
			  strchr(form->types, opcode->first_kind) &&
			  (form->widths & insn->bits));
}

static uint32_t literal(struct parser *p, uint64_t value, uint8_t bits)
{
	char name[32];

	value &= low_bits(bits);
	snprintf(name, sizeof(name), "#%" PRIx64, value);
	const struct symbol *known = symbol_find(p, name);
	if (known)
		return known->index;

	uint32_t reg = reg_add(p, name, 64);
	p->function->regs[reg].constant = true;
	p->function->regs[reg].value = value;
	symbol_define(p, name, SYMBOL_REG, reg);
	return reg;
}

static uint32_t take_reg(struct parser *p, uint8_t min_bits, uint8_t max_bits)
{
	struct token name = lex_take(p);
	const struct symbol *symbol = symbol_find(p, name.text);

	if (!symbol || symbol->kind != SYMBOL_REG) {
		parse_fail(p, "'%s' is not a declared register", name.text);
		return REG_NONE;
	}
	uint8_t bits = p->function->regs[symbol->index].bits;
	if (bits < min_bits || bits > max_bits)
		parse_fail(p, "%s has %u bits, not %u", name.text, bits,
			   min_bits);
	return symbol->index;
}

static uint32_t take_dst(struct parser *p, uint8_t min_bits, uint8_t max_bits)
{
	uint32_t reg = take_reg(p, min_bits, max_bits);

	if (p->function->regs[reg].constant)
		parse_fail(p, "%s is read-only", p->function->regs[reg].name);
	return reg;
}

static uint32_t take_src(struct parser *p, uint8_t min_bits, uint8_t max_bits)
{
	if (lex_at_number(p))
		return literal(p, lex_number(p), min_bits);

	const struct symbol *symbol = symbol_find(p, p->next.text);
	if (!symbol || symbol->kind != SYMBOL_VARIABLE)
		return take_reg(p, min_bits, max_bits);
	lex_take(p);
	p->function->uses[symbol->index] = true;
	return literal(p, variable_address(symbol->index), 64);
}

/* A parameter is a register here, so loading it is a move. */
static void take_param(struct parser *p, struct insn *insn)
{
	struct token name = lex_take(p);
	const struct symbol *symbol = symbol_find(p, name.text);

	if (!symbol || symbol->kind != SYMBOL_PARAM || insn->vector > 1 ||
	    p->function->regs[symbol->index].bits != insn->bits) {
		parse_fail(p, "'%s' is not a parameter of this type",
			   name.text);
		return;
	}
	insn->op = OP_MOV;
	insn->src[0] = symbol->index;
}

static void take_address(struct parser *p, struct insn *insn)
{
	lex_expect(p, "[");
	if (insn->space == SPACE_PARAM) {
		take_param(p, insn);
	} else {
		insn->base =
			take_src(p, insn->space == SPACE_GLOBAL ? 64 : 32, 64);
		if (lex_accept(p, "+"))
			insn->offset = (int32_t)lex_number(p);
	}
	lex_expect(p, "]");
}

static void take_vector(struct parser *p, struct insn *insn, bool written)
{
	if (insn->vector > 1)
		lex_expect(p, "{");
	for (unsigned i = 0; i < insn->vector; i++) {
		if (i)
			lex_expect(p, ",");
		if (written)
			insn->dst[i] = take_dst(p, insn->bits, 64);
		else
			insn->src[i] = take_src(p, insn->bits, 64);
	}
	if (insn->vector > 1)
		lex_expect(p, "}");
	if (written)
		insn->dst_bits = p->function->regs[insn->dst[0]].bits;
}

static void take_label(struct parser *p, struct insn *insn)
{
	p->targets =
		array_grow(p->targets, p->target_count, sizeof(*p->targets));
	p->targets[p->target_count] = lex_take(p);
	insn->target = p->target_count++;
}

static uint8_t operand_bits(char letter, const struct insn *insn)
{
	if (strchr("UuQ", letter))
		return 32;
	if (strchr("Pp", letter))
		return 1;
	if (strchr("Ww", letter))
		return 2 * insn->bits;
	return letter == 'C' ? insn->dst_bits : insn->bits;
}

static void take_operand(struct parser *p, struct insn *insn, char letter,
			 unsigned *sources)
{
	uint8_t bits = operand_bits(letter, insn);

	if (strchr("TUPWCQ", letter)) {
		insn->dst_bits = bits;
		insn->dst[0] = take_dst(p, bits, bits);
		if (letter == 'Q' && lex_accept(p, "|"))
			insn->dst[1] = take_dst(p, 1, 1);
	} else if (strchr("tupwc", letter)) {
		insn->src[(*sources)++] =
			take_src(p, bits, letter == 'c' ? 64 : bits);
	} else if (letter == 'V' || letter == 'v') {
		take_vector(p, insn, letter == 'V');
	} else if (letter == 'a') {
		take_address(p, insn);
	} else if (letter == 'm') {
		insn->base = take_src(p, 32, 32);
	} else if (letter == 'l') {
		take_label(p, insn);
	} else {
		lex_expect(p, "0");
	}
}

static const struct form *find_form(const struct opcode *opcode,
				    const struct insn *insn)
{
	for (size_t i = 0; i < ARRAY_COUNT(forms); i++)
		if (!strcmp(forms[i].stem, opcode->stem))
			return form_fits(&forms[i], opcode, insn) ? &forms[i]
								  : NULL;
	return NULL;
}

void decode_instruction(struct parser *p, struct token first)
{
	struct insn insn = { .vector = 1, .line = p->line };
	struct function *f = p->function;
	unsigned sources = 0;

	if (!strcmp(first.text, "@")) {
		insn.guard_negated = lex_accept(p, "!");
		insn.guard = take_reg(p, 1, 1);
		first = lex_take(p);
	}
	struct opcode opcode = split_opcode(first, &insn);
	const struct form *form = find_form(&opcode, &insn);
	if (!form) {
		parse_fail(p, "unknown instruction '%s'", first.text);
		return;
	}
	insn.op = form->op;
	insn.combine = form->combine;
	for (const char *letter = form->operands; *letter; letter++) {
		if (letter != form->operands)
			lex_expect(p, ",");
		take_operand(p, &insn, *letter, &sources);
	}
	lex_expect(p, ";");
	f->has_block_barrier |= insn.op == OP_BLOCK_BARRIER;
	insn.narrow = (insn.bits == 32 || insn.bits == 1) && insn.dst_bits < 64;

	f->insns = array_grow(f->insns, f->insn_count, sizeof(*f->insns));
	f->insns[f->insn_count++] = insn;
}
