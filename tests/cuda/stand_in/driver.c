/* Stands in for libcuda and for libnvrtc. The "machine code" of a program is its source, and the
 * tests supply the four operations that do any work. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct hooks {
    void *(*allocate)(size_t bytes);
    void (*release)(void *memory);
    void *(*function)(const char *source, const char *name);
    int (*launch)(void *function, const unsigned *shape, void **params);
};

static struct hooks hooks;
void stand_in_install(const struct hooks *own) { hooks = *own; }

#define SUCCEEDS(name) int name(void) { return 0; }
#define GIVES_HANDLE(name) int name(void **handle) { *handle = malloc(1); return 0; }

SUCCEEDS(cuInit)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuDevicePrimaryCtxRelease_v2)
SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamWaitEvent)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuFuncSetAttribute)
GIVES_HANDLE(cuStreamCreate)
GIVES_HANDLE(cuEventCreate)

int cuStreamDestroy_v2(void *stream) { free(stream); return 0; }
int cuEventDestroy_v2(void *event) { free(event); return 0; }
int cuEventElapsedTime_v2(float *milliseconds) { *milliseconds = 1; return 0; }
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

int cuMemAllocAsync(void **memory, size_t bytes) { return (*memory = hooks.allocate(bytes)) ? 0 : 2; }
int cuMemFreeAsync(void *memory) { hooks.release(memory); return 0; }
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
    (void)stream;
    const unsigned shape[] = {gx, gy, gz, bx, by, bz, shared};
    return hooks.launch(function, shape, params);
}

SUCCEEDS(nvrtcCompileProgram)
int nvrtcCreateProgram(char **program, const char *source) { *program = strdup(source); return 0; }
int nvrtcDestroyProgram(char **program) { free(*program); return 0; }

#define GIVES_SOURCE(name) \
    int name##Size(const char *program, size_t *size) { *size = strlen(program) + 1; return 0; } \
    int name(const char *program, char *to) { strcpy(to, program); return 0; }

GIVES_SOURCE(nvrtcGetCUBIN)
GIVES_SOURCE(nvrtcGetPTX)
GIVES_SOURCE(nvrtcGetProgramLog)
