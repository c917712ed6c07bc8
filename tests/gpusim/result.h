/* The values of CUresult that the simulator returns. */
#ifndef TESTS_GPUSIM_RESULT_H
#define TESTS_GPUSIM_RESULT_H

#define RESULTS(X)                                                             \
	X(SUCCESS, 0, "no error")                                              \
	X(ERROR_INVALID_VALUE, 1, "invalid argument")                          \
	X(ERROR_OUT_OF_MEMORY, 2, "out of memory")                             \
	X(ERROR_NOT_INITIALIZED, 3, "initialization error")                    \
	X(ERROR_DEVICE_UNAVAILABLE, 46, "the device is busy or unavailable")   \
	X(ERROR_NO_DEVICE, 100, "no CUDA-capable device is detected")          \
	X(ERROR_INVALID_DEVICE, 101, "invalid device ordinal")                 \
	X(ERROR_INVALID_CONTEXT, 201, "invalid device context")                \
	X(ERROR_INVALID_PTX, 218, "a PTX JIT compilation failed")              \
	X(ERROR_INVALID_HANDLE, 400, "invalid resource handle")                \
	X(ERROR_NOT_FOUND, 500, "named symbol not found")                      \
	X(ERROR_NOT_READY, 600, "device not ready")                            \
	X(ERROR_ILLEGAL_ADDRESS, 700, "an illegal memory access")              \
	X(ERROR_LAUNCH_OUT_OF_RESOURCES, 701, "too many resources requested")  \
	X(ERROR_LAUNCH_TIMEOUT, 702, "the launch timed out")                   \
	X(ERROR_ILLEGAL_INSTRUCTION, 715, "an illegal instruction")            \
	X(ERROR_MISALIGNED_ADDRESS, 716, "misaligned address")                 \
	X(ERROR_LAUNCH_FAILED, 719, "unspecified launch failure")              \
	X(ERROR_SYSTEM_DRIVER_MISMATCH, 803, "driver and module do not match") \
	X(ERROR_UNKNOWN, 999, "unknown error")

enum result {
#define AS_ENUMERATOR(name, value, text) name = (value),
	RESULTS(AS_ENUMERATOR)
#undef AS_ENUMERATOR
};

#endif
