/*
 * Shared by the lexer, the parser of declarations and the decoder of
 * instructions. The first error latches, and from then on the input seems to
 * have ended, so callers need not check each step.
 */
#ifndef TESTS_GPUSIM_PARSER_H
#define TESTS_GPUSIM_PARSER_H

#include "base/util.h"
#include "tests/gpusim/program.h"

enum { TOKEN_SIZE = 128 };

struct token {
	char text[TOKEN_SIZE]; /* "" at the end */
};

enum symbol_kind { SYMBOL_REG, SYMBOL_PARAM, SYMBOL_VARIABLE, SYMBOL_LABEL };

struct symbol {
	enum symbol_kind kind;
	uint32_t index;
	char name[TOKEN_SIZE];
};

struct parser {
	const char *rest;
	struct token next;
	uint32_t line;
	char *message;
	bool failed;
	struct module *module;
	struct function *function;
	void *module_scope; /* tsearch() trees of struct symbol */
	void *function_scope;
	struct token *targets; /* the label of each branch, until resolved */
	size_t target_count;
};

PRINTF_LIKE(2, 3) void parse_fail(struct parser *p, const char *format, ...);

struct token lex_take(struct parser *p);
bool lex_accept(struct parser *p, const char *text);
void lex_expect(struct parser *p, const char *text);
bool lex_at_number(const struct parser *p);
uint64_t lex_number(struct parser *p);

/* Reads "u32" and the like. False if `name` is not an integer or "pred". */
bool type_parse(const char *name, char *kind_out, uint8_t *bits_out);

void symbol_define(struct parser *p, const char *name, enum symbol_kind kind,
		   size_t index);
const struct symbol *symbol_find(struct parser *p, const char *name);

uint32_t reg_add(struct parser *p, const char *name, uint8_t bits);

/* Makes room for element `count` of an array that grows one at a time. */
void *array_grow(void *array, size_t count, size_t size);

/* Appends the instruction whose first token, already taken, is `first`. */
void decode_instruction(struct parser *p, struct token first);

#endif
