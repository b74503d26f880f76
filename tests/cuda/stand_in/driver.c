/* Stands in for libcuda and for libnvrtc. The "machine code" of a program is its options and its source, and the
 * tests supply the operations that do any work. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct hooks {
    void *(*allocate)(size_t bytes, void *stream);
    void (*release)(void *memory, void *stream);
    void *(*function)(const char *source, const char *name);
    int (*launch)(void *function, const unsigned *shape, void *stream, void **params);
    /* Puts whatever `later` does from now on after all that `earlier` has done. Each is a stream, an event or the host. */
    void (*order)(void *earlier, void *later);
};

#define HOST ((void *)1)

static struct hooks hooks;
void stand_in_install(const struct hooks *own) { hooks = *own; }

#define SUCCEEDS(name) int name(void) { return 0; }
static uintptr_t handles = 16;
#define GIVES_HANDLE(name) int name(uintptr_t *handle) { *handle = __sync_fetch_and_add(&handles, 1); return 0; }

SUCCEEDS(cuInit)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuDevicePrimaryCtxRelease_v2)
SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuFuncSetAttribute)
GIVES_HANDLE(cuStreamCreate)
GIVES_HANDLE(cuEventCreate)

int cuStreamSynchronize(void *stream) { hooks.order(stream, HOST); return 0; }
int cuEventRecord(void *event, void *stream) { hooks.order(stream, event); return 0; }
int cuStreamWaitEvent(void *stream, void *event) { hooks.order(event, stream); return 0; }
int cuDeviceGetName(char *name) { strcpy(name, "a stand-in for a GPU"); return 0; }
int cuEventElapsedTime_v2(float *milliseconds) { *milliseconds = 100; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return ordinal == 0 ? 0 : 101; }
int cuDevicePrimaryCtxRetain(void **context) { *context = &hooks; return 0; }
int cuCtxGetCurrent(void **context) { *context = &hooks; return 0; }
int cuGetErrorString(int code, const char **text) { (void)code; *text = "stand-in"; return 0; }

/* An H100's answers. */
int cuDeviceGetAttribute(int *value, int attribute) {
    static const int known[][2] = {
        {1, 1024}, {2, 1024}, {3, 1024}, {4, 64}, {5, INT32_MAX}, {6, 65535}, {7, 65535},
        {75, 9}, {76, 0}, {97, 232448}, {115, 1},
    };
    for (size_t at = 0; at < sizeof known / sizeof *known; at++) {
        if (known[at][0] == attribute) return *value = known[at][1], 0;
    }
    return 1;
}

int cuMemAllocAsync(void **memory, size_t bytes, void *stream) { return (*memory = hooks.allocate(bytes, stream)) ? 0 : 2; }
int cuMemFreeAsync(void *memory, void *stream) { hooks.release(memory, stream); return 0; }
int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes) { memcpy(to, from, bytes); return 0; }
int cuMemsetD8Async(void *to, unsigned char byte, size_t count) { memset(to, byte, count); return 0; }
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes) { memcpy(to, from, bytes); return 0; }
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes) { memcpy(to, from, bytes); return 0; }

int cuModuleLoadData(char **module, const char *image) { *module = strdup(image); return 0; }
int cuModuleUnload(char *module) { free(module); return 0; }

int cuModuleGetFunction(void **function, const char *module, const char *name) {
    return (*function = hooks.function(module, name)) ? 0 : 500;
}

int cuLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared, void *stream, void **params) {
    const unsigned shape[] = {gx, gy, gz, bx, by, bz, shared};
    return hooks.launch(function, shape, stream, params);
}

static const int architectures[] = {75, 80, 86, 89, 90};
int nvrtcGetNumSupportedArchs(int *count) { *count = sizeof architectures / sizeof(int); return 0; }
int nvrtcGetSupportedArchs(int *to) { memcpy(to, architectures, sizeof architectures); return 0; }

int nvrtcCompileProgram(char **program, int count, const char **options) {
    char *image;
    size_t size;
    FILE *stream = open_memstream(&image, &size);
    fputs("//", stream);
    for (int at = 0; at < count; at++) fprintf(stream, " %s", options[at]);
    fprintf(stream, "\n%s", *program);
    fclose(stream);
    free(*program);
    *program = image;
    return 0;
}

int nvrtcCreateProgram(char ***program, const char *source) { *program = malloc(sizeof(char *)); **program = strdup(source); return 0; }
int nvrtcDestroyProgram(char ***program) { free(**program); free(*program); return 0; }

#define GIVES_SOURCE(name) \
    int name##Size(char **program, size_t *size) { *size = strlen(*program) + 1; return 0; } \
    int name(char **program, char *to) { strcpy(to, *program); return 0; }

GIVES_SOURCE(nvrtcGetCUBIN)
GIVES_SOURCE(nvrtcGetPTX)
GIVES_SOURCE(nvrtcGetProgramLog)
