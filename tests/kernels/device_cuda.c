/*
 * The kernels on whichever libcuda.so.1 the loader finds: tests/gpusim's or a
 * real one. Device buffers have exactly the size that ptxgen/abi.h asks for, so
 * that an overrun shows.
 */
#include <dlfcn.h>
#include <stdio.h>

#include "gpu/cuda_api.h"
#include "ptxgen/program.h"
#include "ptxgen/ptx.h"
#include "tests/kernels/check.h"
#include "tests/kernels/device.h"

/* One for the process, since cmocka's tests take no arguments. */
static struct {
	struct cuda_api api;
	cuda_function kernels[KERNEL_COUNT];
	void *library;
} device;

/* A function of tests/gpusim, or NULL under a real driver. */
#define SIMULATOR(name) ((__typeof__(&(name)))dlsym(device.library, #name))

#define CALL(function, ...) check(device.api.function(__VA_ARGS__), #function)

static void check(cuda_result result, const char *action)
{
	struct why why;

	if (cuda_errno(&device.api, result, action, &why))
		FAIL("%s %s", why.text,
		     device_is_simulated() ? SIMULATOR(gpusim_last_fault)()
					   : "");
}

bool device_is_simulated(void)
{
	return SIMULATOR(gpusim_counters);
}

void device_open(void)
{
	struct why why;
	cuda_context context;
	cuda_module module;
	int handle;

	if (cuda_api_load(&device.api, &why)) {
		puts(why.text);
		exit(EXIT_SKIPPED);
	}
	device.library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	CALL(device_get, &handle, 0);
	CALL(context_retain, &context, handle);
	CALL(context_use, context);
	CALL(module_load, &module, kernel_module_ptx, 0, NULL, NULL);
	for (int i = 0; i < KERNEL_COUNT; i++)
		CALL(module_function, &device.kernels[i], module,
		     kernel_entries[i].name);
}

static void launch(cuda_function function, uint32_t blocks, void **arguments)
{
	CALL(launch, function, blocks, 1, 1, KERNEL_BLOCK_THREADS, 1, 1, 0,
	     NULL, arguments, NULL);
	CALL(queue_wait, NULL);
}

/* With no `bytes`, the memory stays uninitialised. */
static cuda_address to_device(const void *bytes, size_t size)
{
	cuda_address address;

	CALL(allocate, &address, MAX(size, 1));
	if (bytes && size)
		CALL(upload, address, bytes, size, NULL);
	CALL(queue_wait, NULL);
	return address;
}

static void from_device(void *bytes, cuda_address address, size_t size)
{
	if (size)
		CALL(download, bytes, address, size, NULL);
	CALL(queue_wait, NULL);
}

void device_run(const struct ir *k, uint32_t *words, size_t count)
{
	char *ptx = emit_module(k, ptx_write_header, ptx_write_kernel);
	cuda_address address = to_device(words, count * sizeof(*words));
	cuda_module module;
	cuda_function function;

	CALL(module_load, &module, ptx, 0, NULL, NULL);
	CALL(module_function, &function, module, k->name);
	launch(function, 1, (void *[]){ &address });
	from_device(words, address, count * sizeof(*words));
	CALL(module_unload, module);
	free(ptx);
	CALL(deallocate, address);
}

/* A batch's copy on the device. */
struct job {
	cuda_address buffers[KERNEL_BUFFER_COUNT];
	uint32_t flags;
	enum codec_set codecs;
};

static void run_kernel(struct job *job, enum kernel_id id, uint32_t count,
		       struct gpusim_counters *cost)
{
	void *arguments[] = { &job->buffers[0], &job->buffers[1],
			      &job->buffers[2], &job->buffers[3],
			      &count,		&job->flags };

	if (device_is_simulated())
		SIMULATOR(gpusim_reset_counters)();
	launch(device.kernels[id], kernel_blocks(&kernel_entries[id], count),
	       arguments);
	if (device_is_simulated())
		SIMULATOR(gpusim_counters)(cost);
}

static void run_stage(struct batch *batch, struct job *job,
		      enum kernel_stage stage)
{
	for (int i = 0; i < KERNEL_COUNT; i++) {
		const struct kernel_entry *entry = &kernel_entries[i];

		if (entry->stage != stage ||
		    (job->codecs == CODECS_LZ4 && entry->codec != CODEC_LZ4))
			continue;
		run_kernel(job, i, batch->count, &batch->cost[i]);
	}
}

static void end_job(struct job *job)
{
	for (int i = 0; i < KERNEL_BUFFER_COUNT; i++)
		CALL(deallocate, job->buffers[i]);
}

void device_encode(struct batch *batch, enum codec_set codecs)
{
	struct job job = { .flags = KERNEL_CHECK_ONLY, .codecs = codecs };
	cuda_address *on = job.buffers;

	on[KERNEL_BUFFER_PAGES] = to_device(batch->pages, table_bytes(batch));
	on[KERNEL_BUFFER_PLAIN] = to_device(batch->plain, plain_bytes(batch));
	on[KERNEL_BUFFER_SLOTS] = to_device(NULL, plain_bytes(batch));
	on[KERNEL_BUFFER_PACKED] = to_device(NULL, plain_bytes(batch));
	run_stage(batch, &job, KERNEL_STAGE_ENCODE);
	run_stage(batch, &job, KERNEL_STAGE_PACK);

	/* The self-check must need no plain pages, and write none. */
	CALL(deallocate, on[KERNEL_BUFFER_PLAIN]);
	on[KERNEL_BUFFER_PLAIN] = to_device(NULL, 0);
	run_stage(batch, &job, KERNEL_STAGE_DECODE);

	from_device(batch->pages, on[KERNEL_BUFFER_PAGES], table_bytes(batch));
	measure_packed(batch);
	from_device(batch->packed, on[KERNEL_BUFFER_PACKED],
		    batch->packed_bytes);
	end_job(&job);
}

void device_decode(struct batch *batch)
{
	struct job job = { .codecs = CODECS_AUTO };
	cuda_address *on = job.buffers;

	on[KERNEL_BUFFER_PAGES] = to_device(batch->pages, table_bytes(batch));
	on[KERNEL_BUFFER_PLAIN] = to_device(batch->plain, plain_bytes(batch));
	on[KERNEL_BUFFER_SLOTS] = to_device(NULL, 0);
	on[KERNEL_BUFFER_PACKED] =
		to_device(batch->packed, batch->packed_bytes);
	run_stage(batch, &job, KERNEL_STAGE_DECODE);
	from_device(batch->pages, on[KERNEL_BUFFER_PAGES], table_bytes(batch));
	from_device(batch->plain, on[KERNEL_BUFFER_PLAIN], plain_bytes(batch));
	end_job(&job);
}

void runs_launch(struct runs *runs, enum kernel_id first, enum kernel_id last)
{
	struct job job = { 0 };
	cuda_address *on = job.buffers;

	for (int b = 0; b < KERNEL_BUFFER_COUNT; b++) {
		bool is_input = b == KERNEL_BUFFER_PAGES ||
				b == KERNEL_BUFFER_PLAIN ||
				(b == KERNEL_BUFFER_SLOTS &&
				 first != KERNEL_zstd_filter);

		on[b] = to_device(is_input ? runs_buffer(runs, b) : NULL,
				  kernel_run_buffer_bytes(b, runs->count));
	}
	for (enum kernel_id id = first; id <= last; id++)
		run_kernel(&job, id, runs->count, &runs->cost[id]);
	for (int b = 0; b < KERNEL_BUFFER_COUNT; b++)
		from_device(runs_buffer(runs, b), on[b],
			    kernel_run_buffer_bytes(b, runs->count));
	end_job(&job);
}
