/*
 * A PTX module, decoded once so that running it looks nothing up. Every
 * operand is a register: literals, parameters and %tid are registers that are
 * filled before a warp starts.
 */
#ifndef TESTS_GPUSIM_PROGRAM_H
#define TESTS_GPUSIM_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LANES = 32, MAX_BLOCK_THREADS = 1024, MAX_SHARED_BYTES = 48 * 1024 };

/* The operations whose result in a lane depends on that lane alone. */
/* clang-format off */
#define ALU_OPS(X) \
	X(MOV) X(CVT) X(ADD) X(SUB) X(NEG) X(ABS) X(MIN) X(MAX) X(DIV) X(REM) \
	X(MUL) X(MUL_HI) X(MAD) X(MAD_HI) X(AND) X(OR) X(XOR) X(NOT) X(SHL) \
	X(SHR) X(SHF_L_WRAP) X(SHF_R_WRAP) X(SHF_L_CLAMP) X(SHF_R_CLAMP) \
	X(PRMT) X(BFE) X(BFI) X(POPC) X(CLZ) X(BREV) X(BFIND) X(EQ) X(NE) \
	X(LT) X(LE) X(GT) X(GE) X(SELP)

enum op {
#define AS_ENUMERATOR(name) OP_##name,
	ALU_OPS(AS_ENUMERATOR)
#undef AS_ENUMERATOR
	OP_LD, OP_ST, OP_ATOM,
	OP_SHFL_IDX, OP_SHFL_UP, OP_SHFL_DOWN, OP_SHFL_BFLY,
	OP_BALLOT, OP_VOTE_ANY, OP_VOTE_ALL, OP_VOTE_UNI, OP_MATCH_ANY,
	OP_WARP_BARRIER,
	OP_ACTIVEMASK, OP_BLOCK_BARRIER, OP_BRA, OP_BRA_UNI, OP_RET, OP_TRAP,
};
/* clang-format on */

enum space { SPACE_NONE, SPACE_PARAM, SPACE_SHARED, SPACE_GLOBAL, SPACE_CONST };

/* The first registers of every function. */
enum {
	REG_NONE, /* reads as zero */
	REG_TID,
	REG_NTID,
	REG_CTAID,
	REG_NCTAID,
	REG_LANEID,
	REG_LANEMASK_EQ,
	REG_LANEMASK_LT,
	REG_LANEMASK_LE,
	REG_LANEMASK_GT,
	REG_LANEMASK_GE,
	REG_FIRST_DECLARED,
};

struct insn {
	enum op op;
	enum op combine; /* of an atomic; OP_MOV exchanges */
	enum space space;
	uint8_t bits;	  /* of the type; of the source for cvt */
	uint8_t dst_bits; /* of the result */
	uint8_t vector;	  /* elements that a load or store moves */
	bool is_signed;
	bool narrow; /* 32-bit or predicate operands only */
	bool guard_negated;
	uint8_t ways_taken; /* bit 0: fell through; bit 1: branched */
	uint32_t guard;
	uint32_t dst[4];
	uint32_t src[4];
	uint32_t base; /* the address, or a collective's member mask */
	uint32_t target;
	uint32_t line;
	int64_t offset;
	uint64_t issued;
};

struct reg_info {
	char *name;
	uint8_t bits;
	bool constant;
	uint64_t value;
};

/*
 * Variable i has the address variable_address(i). They lie far apart, so an
 * address tells which variable it was derived from even when it is outside it.
 */
enum { VARIABLE_SHIFT = 22, MAX_VARIABLES = 512, MAX_PARAMS = 32 };

static inline uint32_t variable_address(size_t index)
{
	return (uint32_t)(index + 1) << VARIABLE_SHIFT;
}

struct variable {
	char *name;
	enum space space;
	uint32_t size;
	uint32_t align;
	uint8_t *data; /* the initialiser; NULL for shared memory */
};

struct function {
	struct module *module;
	struct function *next;
	char *name;
	struct insn *insns;
	size_t insn_count;
	struct reg_info *regs;
	size_t reg_count;
	uint32_t params[MAX_PARAMS]; /* the register that holds each */
	size_t param_count;
	uint32_t required_threads; /* 0: any */
	uint32_t max_threads;
	uint32_t shared_bytes;
	bool has_block_barrier;
	bool uses[MAX_VARIABLES];
};

struct module {
	struct function *functions;
	struct variable variables[MAX_VARIABLES];
	size_t variable_count;
};

enum { MESSAGE_SIZE = 512 };

/* NULL, and a line in `message`, for any text that is not fully understood. */
struct module *module_parse(const char *text, char message[MESSAGE_SIZE]);
void module_free(struct module *module);

/* Zeroed memory. A test tool has nothing better to do than abort without. */
void *must_alloc(size_t count, size_t size);

static inline uint64_t low_bits(unsigned count)
{
	return count >= 64 ? UINT64_MAX : (1ULL << count) - 1;
}

#endif
