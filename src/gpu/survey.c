/* Asks the CUDA driver for its version and its devices. It makes no context. */
#include "gpu/survey.h"

#ifdef WITHOUT_GPUS
void gpu_survey(void (*tell)(enum gpu_finding finding, const char *text))
{
    tell(GPU_FACT, "this build takes no GPU memory");
}
#else
#include "base/memory.h"
#include "gpu/cuda.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

static void *driver;

#define CALL(name, parameters, ...) \
    (dlsym(driver, name) ? ((int(*) parameters)dlsym(driver, name))(__VA_ARGS__) : CUDA_MISSING)

static char *describe_device(int ordinal)
{
    char name[128] = "a GPU", address[32] = "";
    int device = ordinal;
    size_t bytes = 0;
    CALL("cuDeviceGet", (int *, int), &device, ordinal);
    CALL("cuDeviceGetName", (char *, int, int), name, sizeof name - 1, device);
    char *text = format_text("device %d: %s", ordinal, name);
    if (CALL("cuDeviceTotalMem_v2", (size_t *, int), &bytes, device) == 0)
        append_text(&text, ", %zu MiB", bytes >> 20);
    if (CALL("cuDeviceGetPCIBusId", (char *, int, int), address, sizeof address - 1, device) == 0)
        append_text(&text, ", at %s", address);
    return text;
}

static void tell_of_absence(void (*tell)(enum gpu_finding, const char *))
{
    char *text = format_text("the kernel has NVIDIA's driver, but its library cannot be loaded (%s); install it, or "
                             "give the container its GPUs",
                             dlerror());
    if (access("/proc/driver/nvidia/gpus", F_OK) == 0)
        tell(GPU_PROBLEM, text);
    else
        tell(GPU_FACT, "no CUDA driver (libcuda.so.1) is installed");
    free(text);
}

void gpu_survey(void (*tell)(enum gpu_finding finding, const char *text))
{
    if (!(driver = dlopen("libcuda.so.1", RTLD_NOW))) {
        tell_of_absence(tell);
        return;
    }
    int version = 0, count = 0;
    char *text = duplicate_text("CUDA driver");
    if (CALL("cuDriverGetVersion", (int *), &version) == 0)
        append_text(&text, " %d.%d", version / 1000, version % 1000 / 10);
    int start_error = CALL("cuInit", (unsigned), 0);
    int error = start_error ? start_error : CALL("cuDeviceGetCount", (int *), &count);
    bool works = !error || error == CUDA_NO_DEVICE;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES"), *name = "an error";
    if (works) {
        append_text(&text, ", with %d device%s", count, count == 1 ? "" : "s");
        if (visible)
            append_text(&text, " under CUDA_VISIBLE_DEVICES=%s", visible);
    } else if (error == CUDA_STUB_LIBRARY) {
        append_text(&text, ": libcuda.so.1 is the toolkit's stub; take its folder out of LD_LIBRARY_PATH");
    } else {
        CALL("cuGetErrorName", (int, const char **), error, &name);
        append_text(&text, ": %s fails with %s (%d); see whether nvidia-smi works",
                    start_error ? "cuInit" : "cuDeviceGetCount", name ? name : "an error", error);
    }
    tell(works ? GPU_FACT : GPU_PROBLEM, text);
    free(text);
    for (int ordinal = 0; !error && ordinal < count; ordinal++) {
        tell(GPU_FACT, text = describe_device(ordinal));
        free(text);
    }
}
#endif
