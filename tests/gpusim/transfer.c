/* Device memory, pinned host memory, and copies between them. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/gpusim/driver.h"

enum result cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
	ENTER(NEED_CONTEXT);
	*free_bytes = driver_context()->free_bytes;
	*total_bytes = DEVICE_BYTES;
	return SUCCESS;
}

/* Goes round the table, so that a freed address stays invalid for long. */
static struct region *next_free_region(void)
{
	for (size_t tries = 0; tries < MAX_ALLOCATIONS; tries++) {
		size_t index = driver.last_allocation++ % MAX_ALLOCATIONS;

		if (!driver.allocations[index].data)
			return &driver.allocations[index];
	}
	return NULL;
}

enum result cuMemAlloc_v2(uint64_t *out, size_t size)
{
	ENTER(NEED_CONTEXT);
	struct context *context = driver_context();
	struct region *region = next_free_region();
	char name[32];

	if (!size)
		return ERROR_INVALID_VALUE;
	if (fault_strikes(FAULT_OOM) || size > context->free_bytes || !region)
		return ERROR_OUT_OF_MEMORY;

	size_t index = region - driver.allocations;
	snprintf(name, sizeof(name), "allocation%zu", index);
	*region = (struct region){ .name = strdup(name),
				   .size = size,
				   .data = must_map(size),
				   .valid = must_map(size) };
	driver.owners[index] = context;
	context->free_bytes -= size;
	trace("alloc %zu", size);
	*out = (uint64_t)(index + 1) << ALLOCATION_SHIFT;
	return SUCCESS;
}

static void release(struct region *region)
{
	driver.owners[region - driver.allocations]->free_bytes += region->size;
	munmap(region->data, region->size);
	munmap(region->valid, region->size);
	free((char *)region->name);
	*region = (struct region){ 0 };
}

void allocations_discard(const struct context *owner)
{
	for (size_t i = 0; i < MAX_ALLOCATIONS; i++)
		if (driver.allocations[i].data && driver.owners[i] == owner)
			release(&driver.allocations[i]);
}

static size_t offset_of(uint64_t address)
{
	return address & low_bits(ALLOCATION_SHIFT);
}

/* The allocation that holds the whole range, or NULL after saying so. */
static struct region *find_range(uint64_t address, size_t size)
{
	uint64_t index = (address >> ALLOCATION_SHIFT) - 1;

	if (index < MAX_ALLOCATIONS) {
		struct region *region = &driver.allocations[index];

		if (region->data && size <= region->size &&
		    offset_of(address) <= region->size - size)
			return region;
	}
	driver_fail(ERROR_INVALID_VALUE,
		    "out of bounds: no allocation holds %zu bytes at %#" PRIx64,
		    size, address);
	return NULL;
}

enum result cuMemFree_v2(uint64_t address)
{
	ENTER(NEED_CONTEXT);
	struct region *region = find_range(address, 0);

	if (!region || offset_of(address))
		return ERROR_INVALID_VALUE;
	enum result result = streams_drain();
	release(region);
	return result;
}

static struct pinned *pinned_overlapping(const uint8_t *host, size_t size)
{
	for (struct pinned *p = driver.pinned; p < driver.pinned + MAX_PINNED;
	     p++)
		if (p->size && host < p->start + p->size &&
		    p->start < host + size)
			return p;
	return NULL;
}

enum result cuMemHostRegister_v2(void *host, size_t size, unsigned flags)
{
	ENTER(NEED_CONTEXT);
	if (!size || flags > 0xf || pinned_overlapping(host, size))
		return ERROR_INVALID_VALUE;
	for (size_t i = 0; i < MAX_PINNED; i++) {
		if (!driver.pinned[i].size) {
			driver.pinned[i] = (struct pinned){ host, size };
			return SUCCESS;
		}
	}
	return ERROR_OUT_OF_MEMORY;
}

enum result cuMemHostUnregister(void *host)
{
	ENTER(NEED_CONTEXT);
	struct pinned *pinned = pinned_overlapping(host, 1);

	if (!pinned || pinned->start != host)
		return ERROR_INVALID_VALUE;
	pinned->size = 0;
	return streams_drain();
}

static void download(uint8_t *to, const struct region *region, size_t offset,
		     size_t size)
{
	const uint8_t *data = region->data + offset;
	const uint8_t *valid = region->valid + offset;
	size_t unwritten = 0;

	for (size_t i = 0; i < size; i++) {
		to[i] = (data[i] & valid[i]) | (UNWRITTEN_BYTE & ~valid[i]);
		unwritten += !valid[i];
	}
	driver.counters.unwritten_bytes_copied += unwritten;
}

enum result transfer_perform(const struct work *work)
{
	struct region *region = find_range(work->device, work->size);
	size_t offset = offset_of(work->device);

	if (!region)
		return ERROR_ILLEGAL_ADDRESS;
	if (work->kind == WORK_DOWNLOAD) {
		download(work->host, region, offset, work->size);
		return SUCCESS;
	}
	if (work->kind == WORK_UPLOAD)
		memcpy(region->data + offset, work->host, work->size);
	else
		memset(region->data + offset, work->value, work->size);
	memset(region->valid + offset, 0xff, work->size);
	return SUCCESS;
}

static enum result submit(struct stream *stream, struct work work)
{
	ENTER(NEED_CONTEXT);
	if (!work.size)
		return SUCCESS;
	if (!find_range(work.device, work.size))
		return ERROR_INVALID_VALUE;
	if (work.kind == WORK_SET)
		return stream_submit(stream, &work);

	const uint8_t *host = work.host;
	const struct pinned *pinned = pinned_overlapping(host, work.size);
	if (pinned && (host < pinned->start ||
		       host + work.size > pinned->start + pinned->size))
		return driver_fail(ERROR_INVALID_VALUE,
				   "a copy crosses the edge of pinned memory");

	/* The caller has pageable memory back as soon as the call returns. */
	enum result result = stream_submit(stream, &work);
	return result || pinned || !stream ? result : stream_drain(stream);
}

enum result cuMemsetD8Async(uint64_t to, unsigned char value, size_t size,
			    struct stream *stream)
{
	return submit(stream, (struct work){ .kind = WORK_SET,
					     .device = to,
					     .size = size,
					     .value = value });
}

enum result cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t size,
				 struct stream *stream)
{
	return submit(stream, (struct work){ .kind = WORK_UPLOAD,
					     .device = to,
					     .host = (void *)from,
					     .size = size });
}

enum result cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t size,
				 struct stream *stream)
{
	return submit(stream, (struct work){ .kind = WORK_DOWNLOAD,
					     .device = from,
					     .host = to,
					     .size = size });
}

enum result cuMemsetD8_v2(uint64_t to, unsigned char value, size_t size)
{
	return cuMemsetD8Async(to, value, size, NULL);
}

enum result cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t size)
{
	return cuMemcpyHtoDAsync_v2(to, from, size, NULL);
}

enum result cuMemcpyDtoH_v2(void *to, uint64_t from, size_t size)
{
	return cuMemcpyDtoHAsync_v2(to, from, size, NULL);
}
