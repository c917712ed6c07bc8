/* Tokens, numbers, types and names of PTX text. */
#include <ctype.h>
#include <errno.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpusim/parser.h"

void *must_alloc(size_t count, size_t size)
{
	void *memory = calloc(MAX(count, 1), size);

	if (!memory)
		abort();
	return memory;
}

void *array_grow(void *array, size_t count, size_t size)
{
	if (count & (count - 1))
		return array;
	void *grown = reallocarray(array, MAX(2 * count, 1), size);
	if (!grown)
		abort();
	return grown;
}

void parse_fail(struct parser *p, const char *format, ...)
{
	va_list args;

	if (p->failed)
		return;
	int used = snprintf(p->message, MESSAGE_SIZE, "line %u: ", p->line);
	va_start(args, format);
	vsnprintf(p->message + used, MESSAGE_SIZE - used, format, args);
	va_end(args);
	p->failed = true;
	p->rest = "";
	p->next.text[0] = '\0';
}

static void skip_blanks(struct parser *p)
{
	for (;;) {
		if (!strncmp(p->rest, "//", 2))
			p->rest = strchrnul(p->rest, '\n');
		if (!isspace((unsigned char)*p->rest))
			return;
		p->line += *p->rest++ == '\n';
	}
}

static bool is_word_char(char c)
{
	return isalnum((unsigned char)c) || (c && strchr("_$%.", c));
}

struct token lex_take(struct parser *p)
{
	struct token taken = p->next;
	size_t size = 0;

	skip_blanks(p);
	while (is_word_char(p->rest[size]))
		size++;
	if (!size && *p->rest)
		size = 1;
	if (size >= TOKEN_SIZE) {
		parse_fail(p, "a name is too long");
		return taken;
	}
	memcpy(p->next.text, p->rest, size);
	p->next.text[size] = '\0';
	p->rest += size;
	return taken;
}

bool lex_accept(struct parser *p, const char *text)
{
	if (strcmp(p->next.text, text) != 0)
		return false;
	lex_take(p);
	return true;
}

void lex_expect(struct parser *p, const char *text)
{
	if (!lex_accept(p, text))
		parse_fail(p, "expected '%s' before '%s'", text, p->next.text);
}

bool lex_at_number(const struct parser *p)
{
	return p->next.text[0] == '-' ||
	       isdigit((unsigned char)p->next.text[0]);
}

uint64_t lex_number(struct parser *p)
{
	bool negative = lex_accept(p, "-");
	char *end;

	errno = 0;
	uint64_t value = strtoull(p->next.text, &end, 0);
	if (errno || end == p->next.text || (*end && strcmp(end, "U") != 0))
		parse_fail(p, "'%s' is not an integer", p->next.text);
	lex_take(p);
	return negative ? -value : value;
}

bool type_parse(const char *name, char *kind_out, uint8_t *bits_out)
{
	static const char *const widths[] = { "8", "16", "32", "64" };

	*kind_out = name[0];
	*bits_out = 1;
	if (!strcmp(name, "pred"))
		return true;
	if (!name[0] || !strchr("bus", name[0]))
		return false;
	for (size_t i = 0; i < ARRAY_COUNT(widths); i++) {
		*bits_out = 8 << i;
		if (!strcmp(name + 1, widths[i]))
			return true;
	}
	return false;
}

static int compare_symbols(const void *a, const void *b)
{
	return strcmp(((const struct symbol *)a)->name,
		      ((const struct symbol *)b)->name);
}

void symbol_define(struct parser *p, const char *name, enum symbol_kind kind,
		   size_t index)
{
	void **scope = p->function ? &p->function_scope : &p->module_scope;
	struct symbol *symbol = must_alloc(1, sizeof(*symbol));

	symbol->kind = kind;
	symbol->index = index;
	snprintf(symbol->name, sizeof(symbol->name), "%s", name);

	struct symbol **slot = tsearch(symbol, scope, compare_symbols);
	if (!slot)
		abort();
	if (*slot != symbol) {
		parse_fail(p, "'%s' is defined twice", name);
		free(symbol);
	}
}

const struct symbol *symbol_find(struct parser *p, const char *name)
{
	struct symbol key;

	snprintf(key.name, sizeof(key.name), "%s", name);
	struct symbol **slot = tfind(&key, &p->function_scope, compare_symbols);
	if (!slot)
		slot = tfind(&key, &p->module_scope, compare_symbols);
	return slot ? *slot : NULL;
}

uint32_t reg_add(struct parser *p, const char *name, uint8_t bits)
{
	struct function *f = p->function;

	f->regs = array_grow(f->regs, f->reg_count, sizeof(*f->regs));
	f->regs[f->reg_count] =
		(struct reg_info){ .name = strdup(name), .bits = bits };
	return f->reg_count++;
}
