#include "gpu/webgpu_api.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/backend.h"

/* The layout of its structures changes from one release to another. */
enum { WGPU_RELEASE = 27 };

enum { PCI_VENDOR_NVIDIA = 0x10de };

#define SYMBOL(name) { "wgpu" #name, offsetof(struct webgpu_api, name) },
static const struct {
	const char *name;
	size_t offset;
} symbols[] = { WEBGPU_FUNCTIONS(SYMBOL) };

static int load(struct webgpu_api *api, struct why *why)
{
	void *library = backend_load_library("libwgpu_native.so");

	if (!library)
		return why_set(why, -ENODEV,
			       "no library (%s); install wgpu-native %d",
			       dlerror(), WGPU_RELEASE);
	for (size_t i = 0; i < ARRAY_COUNT(symbols); i++) {
		void *function = dlsym(library, symbols[i].name);

		if (!function)
			return why_set(why, -ENODEV,
				       "wgpu-native lacks %s; install "
				       "release %d",
				       symbols[i].name, WGPU_RELEASE);
		memcpy((char *)api + symbols[i].offset, &function,
		       sizeof(function));
	}

	/* A build that was not told its version reports 0. */
	uint32_t release = api->GetVersion() >> 24;
	if (release && release != WGPU_RELEASE)
		return why_set(why, -ENODEV,
			       "wgpu-native is release %u; install release %d",
			       release, WGPU_RELEASE);
	return 0;
}

static void find_adapters(struct webgpu_api *api)
{
	WGPUInstanceExtras extras = {
		.chain.sType = (WGPUSType)WGPUSType_InstanceExtras,
		.backends = WGPUInstanceBackend_Vulkan,
		/* Zero means the defaults, which may include validation. */
		.flags = WGPUInstanceFlag_DiscardHalLabels,
	};

	/*
	 * Without this, Mesa asks the display server which GPU to list first.
	 */
	setenv("NODEVICE_SELECT", "1", 0);
	api->instance = api->CreateInstance(
		&(WGPUInstanceDescriptor){ .nextInChain = &extras.chain });
	if (!api->instance)
		return;

	/*
	 * The second call has no argument for the array's size, so there must
	 * be room for adapters that were plugged in after the first.
	 */
	size_t count =
		api->InstanceEnumerateAdapters(api->instance, NULL, NULL);
	api->adapters = calloc(count + GPU_LIST_MAX, sizeof(WGPUAdapter));
	if (count && api->adapters)
		api->adapter_count = api->InstanceEnumerateAdapters(
			api->instance, NULL, api->adapters);
}

int webgpu_api_open(struct webgpu_api *api, struct why *why)
{
	*api = (struct webgpu_api){ 0 };
	int err = load(api, why);
	if (err)
		return err;

	find_adapters(api);
	if (api->adapter_count)
		return 0;
	webgpu_api_close(api);
	return why_set(why, -ENODEV,
		       "no Vulkan adapter; install your GPU's Vulkan driver "
		       "(mesa-vulkan-drivers for AMD and Intel)");
}

void webgpu_api_close(struct webgpu_api *api)
{
	for (size_t i = 0; i < api->adapter_count; i++)
		api->AdapterRelease(api->adapters[i]);
	free(api->adapters);
	if (api->instance)
		api->InstanceRelease(api->instance);
	*api = (struct webgpu_api){ 0 };
}

void webgpu_copy_text(char *to, size_t capacity, WGPUStringView text)
{
	size_t size = text.data ? strnlen(text.data, text.length) : 0, used = 0;

	for (size_t i = 0; i < size && used + 1 < capacity; i++) {
		unsigned char c = text.data[i];

		if (!iscntrl(c) && c != ' ')
			to[used++] = (char)c;
		else if (used && to[used - 1] != ' ')
			to[used++] = ' ';
	}
	to[used - (used && to[used - 1] == ' ')] = '\0';
}

void webgpu_describe(const WGPUAdapterInfo *adapter, struct gpu_info *info)
{
	const char *reason = "";
	char driver[sizeof(info->driver) - sizeof("Vulkan, ")];

	webgpu_copy_text(info->name, sizeof(info->name), adapter->device);
	webgpu_copy_text(driver, sizeof(driver), adapter->description);
	snprintf(info->driver, sizeof(info->driver), "Vulkan%s%s",
		 *driver ? ", " : "", driver);

	info->software = adapter->adapterType == WGPUAdapterType_CPU;
	if (info->software)
		reason = "it is a software adapter";
	else if (adapter->vendorID == PCI_VENDOR_NVIDIA)
		reason = "it is an NVIDIA card, which is CUDA's to use";
	else if (adapter->adapterType != WGPUAdapterType_DiscreteGPU &&
		 adapter->adapterType != WGPUAdapterType_IntegratedGPU)
		reason = "it does not say that it is hardware";
	snprintf(info->passed_over, sizeof(info->passed_over), "%s", reason);
}
