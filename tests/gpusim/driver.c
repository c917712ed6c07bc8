/* Starting the driver, its devices and contexts, and the hooks for tests. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/gpusim/driver.h"

struct driver driver;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread struct context *current;

enum result driver_enter(enum need need)
{
	pthread_mutex_lock(&lock);
	if (need == NEED_NOTHING)
		return SUCCESS;
	/* A forked child cannot use its parent's driver either. */
	if (driver.pid != getpid())
		return ERROR_NOT_INITIALIZED;
	if (fault_strikes(FAULT_CALL))
		return ERROR_UNKNOWN;
	if (need == NEED_INIT)
		return SUCCESS;
	return current && current->retained ? driver.sticky
					    : ERROR_INVALID_CONTEXT;
}

void driver_leave(const enum result *unused)
{
	(void)unused;
	pthread_mutex_unlock(&lock);
}

struct context *driver_context(void)
{
	return current;
}

enum result driver_fail(enum result result, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(driver.message, sizeof(driver.message), format, args);
	va_end(args);
	fprintf(stderr, "gpusim: %s\n", driver.message);
	trace("error %s", driver.message);
	return result;
}

enum result cuInit(unsigned flags)
{
	ENTER(NEED_NOTHING);
	if (flags)
		return ERROR_INVALID_VALUE;
	if (driver.pid)
		return driver.pid == getpid() ? SUCCESS : ERROR_NOT_INITIALIZED;
	if (!settings_read())
		return driver_fail(ERROR_UNKNOWN, "cannot read GPUSIM_FAULT=%s",
				   getenv("GPUSIM_FAULT"));
	trace("init");
	if (fault_strikes(FAULT_INIT))
		return ERROR_SYSTEM_DRIVER_MISMATCH;
	if (fault_strikes(FAULT_NO_DEVICE) || !driver.device_count)
		return ERROR_NO_DEVICE;
	driver.pid = getpid();
	return SUCCESS;
}

enum result cuDriverGetVersion(int *version)
{
	*version = 13000;
	return SUCCESS;
}

static enum result describe(enum result error, const char **name,
			    const char **text)
{
	switch (error) {
#define AS_CASE(symbol, value, sentence)                                       \
	case symbol:                                                           \
		*name = "CUDA_" #symbol;                                       \
		*text = sentence;                                              \
		return SUCCESS;
		RESULTS(AS_CASE)
	}
	*name = *text = NULL;
	return ERROR_INVALID_VALUE;
}

enum result cuGetErrorName(enum result error, const char **name)
{
	const char *text;

	return describe(error, name, &text);
}

enum result cuGetErrorString(enum result error, const char **text)
{
	const char *name;

	return describe(error, &name, text);
}

static enum result check_device(int device)
{
	return device >= 0 && device < driver.device_count
		       ? SUCCESS
		       : ERROR_INVALID_DEVICE;
}

enum result cuDeviceGetCount(int *count)
{
	ENTER(NEED_INIT);
	*count = driver.device_count;
	return SUCCESS;
}

enum result cuDeviceGet(int *device, int ordinal)
{
	ENTER(NEED_INIT);
	*device = ordinal;
	return check_device(ordinal);
}

enum result cuDeviceGetName(char *name, int capacity, int device)
{
	ENTER(NEED_INIT);
	if (check_device(device))
		return ERROR_INVALID_DEVICE;
	snprintf(name, capacity, "gpusim card %d", driver.devices[device].card);
	return SUCCESS;
}

enum result cuDeviceTotalMem_v2(size_t *bytes, int device)
{
	ENTER(NEED_INIT);
	*bytes = DEVICE_BYTES;
	return check_device(device);
}

enum result cuDeviceGetAttribute(int *value, int attribute, int device)
{
	ENTER(NEED_INIT);
	if (check_device(device))
		return ERROR_INVALID_DEVICE;
	switch (attribute) {
	case ATTRIBUTE_MULTIPROCESSORS:
		*value = 1;
		return SUCCESS;
	case ATTRIBUTE_COMPUTE_MODE:
		*value = driver.devices[device].compute_mode;
		return SUCCESS;
	case ATTRIBUTE_L2_BYTES:
		*value = 16 * KIB;
		return SUCCESS;
	case ATTRIBUTE_MAJOR:
		*value = 7;
		return SUCCESS;
	case ATTRIBUTE_MINOR:
		*value = 5;
		return SUCCESS;
	default:
		return driver_fail(ERROR_INVALID_VALUE,
				   "attribute %d is not modelled", attribute);
	}
}

enum result cuDevicePrimaryCtxSetFlags_v2(int device, unsigned flags)
{
	ENTER(NEED_INIT);
	return flags > 0xff ? ERROR_INVALID_VALUE : check_device(device);
}

enum result cuDevicePrimaryCtxRetain(struct context **out, int device)
{
	ENTER(NEED_INIT);
	if (check_device(device))
		return ERROR_INVALID_DEVICE;

	struct context *context = &driver.devices[device];
	if (context->compute_mode == COMPUTE_MODE_PROHIBITED)
		return ERROR_DEVICE_UNAVAILABLE;
	if (!context->retained++)
		trace("context %d", context->card);
	*out = context;
	return SUCCESS;
}

enum result cuDevicePrimaryCtxRelease_v2(int device)
{
	ENTER(NEED_INIT);
	if (check_device(device))
		return ERROR_INVALID_DEVICE;

	struct context *context = &driver.devices[device];
	if (!context->retained)
		return ERROR_INVALID_CONTEXT;
	if (!--context->retained) {
		allocations_discard(context);
		trace("release %d", context->card);
	}
	return SUCCESS;
}

enum result cuCtxSetCurrent(struct context *context)
{
	ENTER(NEED_INIT);
	current = context;
	return SUCCESS;
}

enum result cuCtxSynchronize(void)
{
	ENTER(NEED_CONTEXT);
	return streams_drain();
}

void gpusim_counters(struct gpusim_counters *out)
{
	pthread_mutex_lock(&lock);
	*out = driver.counters;
	pthread_mutex_unlock(&lock);
}

void gpusim_reset_counters(void)
{
	pthread_mutex_lock(&lock);
	driver.counters = (struct gpusim_counters){ 0 };
	pthread_mutex_unlock(&lock);
}

const char *gpusim_last_fault(void)
{
	return driver.message;
}

void gpusim_reset(void)
{
	pthread_mutex_lock(&lock);
	streams_discard();
	for (int i = 0; i < driver.device_count; i++)
		allocations_discard(&driver.devices[i]);
	memset(&driver, 0, sizeof(driver));
	pthread_mutex_unlock(&lock);
}
