#include "tests/gpusim/rig.h"

#include <stdio.h>

static const char kernel_format[] =
	".version 6.3\n.target sm_75\n.address_size 64\n"
	".const .align 4 .u32 primes[4] = { 2, 3, 5, 7 };\n"
	".visible .entry k(.param .u64 buffer) {\n"
	".reg .b32 %%r<8>, %%t, %%page, %%table;\n"
	".reg .b64 %%d<4>, %%out, %%mine;\n"
	".reg .pred %%p<4>, %%keep;\n"
	".shared .align 16 .b8 page[256];\n"
	".shared .align 4 .b8 table[256];\n"
	"ld.param.u64 %%out, [buffer]; cvta.to.global.u64 %%out, %%out;\n"
	"mov.u32 %%t, %%tid.x; mad.wide.u32 %%mine, %%t, 4, %%out;\n"
	"mov.u32 %%page, page; mov.u32 %%table, table;\n"
	"mov.u32 %%r0, 0; mov.pred %%keep, 1;\n"
	"%s\n"
	"@%%keep st.global.u32 [%%mine], %%r0;\n"
	"ret;\n}\n";

void rig_start(void)
{
	struct context *context;

	gpusim_reset();
	assert_int_equal(cuInit(0), SUCCESS);
	assert_int_equal(cuDevicePrimaryCtxRetain(&context, 0), SUCCESS);
	assert_int_equal(cuCtxSetCurrent(context), SUCCESS);
}

enum result rig_load(const char *body, struct module **module_out,
		     struct function **function_out)
{
	char text[4096];

	assert_true(snprintf(text, sizeof(text), kernel_format, body) <
		    (int)sizeof(text));
	enum result result =
		cuModuleLoadDataEx(module_out, text, 0, NULL, NULL);
	return result ? result
		      : cuModuleGetFunction(function_out, *module_out, "k");
}

enum result rig_run(const char *body, unsigned blocks, unsigned threads,
		    uint32_t out[RIG_WORDS])
{
	struct function *function;
	struct module *module;
	uint64_t buffer;

	rig_start();
	enum result result = rig_load(body, &module, &function);
	if (result)
		return result;
	assert_int_equal(cuMemAlloc_v2(&buffer, 4 * RIG_WORDS), SUCCESS);
	result = cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, NULL,
				(void *[]){ &buffer }, NULL);
	if (!result)
		result = cuMemcpyDtoH_v2(out, buffer, 4 * RIG_WORDS);
	cuModuleUnload(module);
	return result;
}
