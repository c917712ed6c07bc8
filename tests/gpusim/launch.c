/* Loading modules and launching their kernels. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/gpusim/driver.h"

static void write_error_log(unsigned count, const int *options, void **values)
{
	char *buffer = NULL;
	size_t capacity = 0;

	for (unsigned i = 0; i < count; i++) {
		if (options[i] == JIT_ERROR_LOG_BUFFER)
			buffer = values[i];
		if (options[i] == JIT_ERROR_LOG_BUFFER_SIZE)
			capacity = (uint32_t)(uintptr_t)values[i];
	}
	if (buffer)
		snprintf(buffer, capacity, "%s", driver.message);
}

enum result cuModuleLoadDataEx(struct module **out, const void *image,
			       unsigned count, int *options, void **values)
{
	char message[MESSAGE_SIZE] = "an injected compiler failure";

	ENTER(NEED_CONTEXT);
	*out = fault_strikes(FAULT_JIT) ? NULL : module_parse(image, message);
	if (*out)
		return SUCCESS;
	driver_fail(ERROR_INVALID_PTX, "%s", message);
	write_error_log(count, options, values);
	return ERROR_INVALID_PTX;
}

static void write_profile(const struct module *module, const char *path)
{
	FILE *file = fopen(path, "ae");

	if (!file)
		return;
	for (const struct function *f = module->functions; f; f = f->next)
		for (size_t i = 0; i < f->insn_count; i++)
			fprintf(file, "%s %u %" PRIu64 "\n", f->name,
				f->insns[i].line, f->insns[i].issued);
	fclose(file);
}

enum result cuModuleUnload(struct module *module)
{
	ENTER(NEED_INIT);
	enum result result = streams_drain();

	if (driver.settings.profile_path)
		write_profile(module, driver.settings.profile_path);
	module_free(module);
	return result;
}

enum result cuModuleGetFunction(struct function **out, struct module *module,
				const char *name)
{
	ENTER(NEED_CONTEXT);
	for (struct function *f = module->functions; f; f = f->next) {
		if (!strcmp(f->name, name)) {
			*out = f;
			return SUCCESS;
		}
	}
	return ERROR_NOT_FOUND;
}

void gpusim_branch_coverage(void *function, unsigned *taken_out,
			    unsigned *total_out)
{
	const struct function *f = function;

	*taken_out = *total_out = 0;
	for (size_t i = 0; i < f->insn_count; i++) {
		const struct insn *insn = &f->insns[i];

		if (insn->guard &&
		    (insn->op == OP_BRA || insn->op == OP_BRA_UNI)) {
			*taken_out += __builtin_popcount(insn->ways_taken);
			*total_out += 2;
		}
	}
}

enum result cuLaunchKernel(struct function *function, unsigned grid_x,
			   unsigned grid_y, unsigned grid_z, unsigned block_x,
			   unsigned block_y, unsigned block_z,
			   unsigned shared_bytes, struct stream *stream,
			   void **params, void **extra)
{
	struct work work = {
		.kind = WORK_LAUNCH,
		.launch = { .function = function,
			    .blocks = grid_x,
			    .threads = block_x },
	};

	ENTER(NEED_CONTEXT);
	if (grid_y != 1 || grid_z != 1 || block_y != 1 || block_z != 1 ||
	    shared_bytes || extra)
		return driver_fail(ERROR_INVALID_VALUE,
				   "only plain one-dimensional launches are "
				   "modelled");
	if (!grid_x || grid_x > INT32_MAX || !block_x ||
	    block_x > function->max_threads ||
	    (function->required_threads &&
	     function->required_threads != block_x))
		return driver_fail(ERROR_INVALID_VALUE,
				   "%s cannot run as %u blocks of %u",
				   function->name, grid_x, block_x);
	if (fault_strikes(FAULT_LAUNCH))
		return ERROR_LAUNCH_OUT_OF_RESOURCES;

	for (size_t i = 0; i < function->param_count; i++)
		memcpy(&work.launch.params[i], params[i],
		       function->regs[function->params[i]].bits / 8);
	return stream_submit(stream, &work);
}

enum result launch_perform(const struct launch *queued)
{
	struct launch launch = *queued;
	char message[MESSAGE_SIZE];

	trace("launch %s %u", launch.function->name, launch.blocks);
	if (fault_strikes(FAULT_STICKY))
		return ERROR_ILLEGAL_ADDRESS;
	if (fault_strikes(FAULT_LOST))
		return SUCCESS;
	if (fault_strikes(FAULT_CRASH))
		raise(SIGKILL); /* a sanitizer would report SIGSEGV as a bug */
	if (fault_strikes(FAULT_HANG))
		for (;;)
			pause();
	if (driver.settings.delay_us)
		usleep(driver.settings.delay_us);

	launch.step_budget = driver.settings.step_budget;
	launch.highest_first = driver.settings.highest_first;
	launch.corrupt = fault_strikes(FAULT_WRONG);
	enum result result = grid_run(&launch, driver.allocations,
				      &driver.counters, message);
	return result ? driver_fail(result, "%s", message) : SUCCESS;
}
