/* A GPU that has memory and computes nothing. cuda_stand_in.py makes libraries of it.
 * Only the calls whose answers are read are here. Every other call succeeds and does nothing. */
#include <driver_types.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, KIB = 1024, MULTIPROCESSORS = 132, WARP = 32, CUDA_VERSION = 13000 };
static const size_t DEVICE_BYTES = (size_t)80 * KIB * KIB * KIB;
static const char NAME[] = "stand-in";

/* The device: Hopper, or the compute capability in STAND_IN_SM, such as 89. */

static int capability(void) {
    const char *chosen = getenv("STAND_IN_SM");
    return chosen ? atoi(chosen) : 90;
}

static int attribute(enum cudaDeviceAttr which) {
    switch (which) {
    case cudaDevAttrComputeCapabilityMajor: return capability() / 10;
    case cudaDevAttrComputeCapabilityMinor: return capability() % 10;
    case cudaDevAttrMultiProcessorCount: return MULTIPROCESSORS;
    case cudaDevAttrWarpSize: return WARP;
    case cudaDevAttrMaxThreadsPerBlock: return 32 * WARP;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return 64 * WARP;
    case cudaDevAttrMaxSharedMemoryPerBlock: return 48 * KIB;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return 227 * KIB;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return 228 * KIB;
    case cudaDevAttrMaxGridDimX: return 0x7fffffff;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ: return 0xffff;
    default: return 1;
    }
}

int cudaGetDeviceProperties(struct cudaDeviceProp *device) {
    memset(device, 0, sizeof *device);
    strcpy(device->name, NAME);
    device->totalGlobalMem = DEVICE_BYTES;
    device->major = attribute(cudaDevAttrComputeCapabilityMajor);
    device->minor = attribute(cudaDevAttrComputeCapabilityMinor);
    device->multiProcessorCount = MULTIPROCESSORS;
    device->warpSize = WARP;
    device->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
    device->maxThreadsPerMultiProcessor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
    device->sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock);
    device->sharedMemPerBlockOptin = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    device->sharedMemPerMultiprocessor = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
    device->regsPerBlock = device->regsPerMultiprocessor = 64 * KIB;
    device->l2CacheSize = 50 * KIB * KIB;
    for (int axis = 0; axis < 3; axis++) {
        device->maxThreadsDim[axis] = axis < 2 ? device->maxThreadsPerBlock : 64;
        device->maxGridSize[axis] = attribute(cudaDevAttrMaxGridDimX + axis);
    }
    return OK;
}

#define ANSWER(call, type, value) int call(type *answer) { *answer = value; return OK; }

ANSWER(cudaGetDeviceCount, int, 1)
ANSWER(cudaGetDevice, int, 0)
ANSWER(cuDeviceGet, int, 0)
ANSWER(cudaDriverGetVersion, int, CUDA_VERSION)
ANSWER(cudaRuntimeGetVersion, int, CUDA_VERSION)
ANSWER(cuDeviceTotalMem_v2, size_t, DEVICE_BYTES)
ANSWER(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, int, 1)

int cudaDeviceGetAttribute(int *answer, int which) { *answer = attribute(which); return OK; }
int cuDeviceGetAttribute(int *answer, int which) { *answer = attribute(which); return OK; }
int cuDeviceGetName(char *answer, int room) { snprintf(answer, room, "%s", NAME); return OK; }
int cuInit(void) { return OK; }

/* Too old for fused attention, whose graphs cannot be made here, unless STAND_IN_CUDNN is set. */
size_t cudnnGetVersion(void) { return getenv("STAND_IN_CUDNN") ? 91500 : 90000; }

/* Handles need only differ from each other and from null. */

#define NEW_HANDLE(call) ANSWER(call, void *, calloc(1, sizeof(int)))

NEW_HANDLE(cublasCreate_v2)
NEW_HANDLE(cublasLtCreate)
NEW_HANDLE(cudnnCreate)
NEW_HANDLE(cudaEventCreate)
NEW_HANDLE(cudaEventCreateWithFlags)
NEW_HANDLE(cudaStreamCreate)
NEW_HANDLE(cudaStreamCreateWithFlags)
NEW_HANDLE(cudaStreamCreateWithPriority)
NEW_HANDLE(__cudaGetKernel)

void *__cudaRegisterFatBinary(void *image) { return image; }
int cublasGetMathMode(void *handle, int *mode) { *mode = 0; return OK; }
int cudaStreamIsCapturing(void *stream, int *status) { *status = 0; return OK; }

/* The device's memory is the host's. */

#define ALLOCATE(call) \
    int call(void **block, size_t bytes) { \
        if (posix_memalign(block, 512, bytes)) return cudaErrorMemoryAllocation; \
        memset(*block, 0, bytes); \
        return OK; \
    }
#define RELEASE(call) int call(void *block) { free(block); return OK; }
#define COPY(call) int call(void *to, void *from, size_t bytes) { memmove(to, from, bytes); return OK; }
#define FILL(call) int call(void *to, int byte, size_t bytes) { memset(to, byte, bytes); return OK; }
#define ROOM(call) int call(size_t *spare, size_t *all) { *spare = *all = DEVICE_BYTES; return OK; }

ALLOCATE(cudaMalloc) ALLOCATE(cudaMallocHost) ALLOCATE(cudaHostAlloc)
RELEASE(cudaFree) RELEASE(cudaFreeHost)
COPY(cudaMemcpy) COPY(cudaMemcpyAsync)
FILL(cudaMemset) FILL(cudaMemsetAsync)
ROOM(cudaMemGetInfo) ROOM(cuMemGetInfo_v2)

/* Kernels are said to suit the device, and are never run. */

int cudaFuncGetAttributes(struct cudaFuncAttributes *kernel) {
    memset(kernel, 0, sizeof *kernel);
    kernel->binaryVersion = kernel->ptxVersion = capability();
    kernel->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
    return OK;
}

int cudaLaunchHostFunc(void *stream, cudaHostFn_t call, void *argument) {
    call(argument);
    return OK;
}

int cudaGetDriverEntryPointByVersion(void) { return cudaErrorSymbolNotFound; }

/* The first process to find the file that STAND_IN_FAULT names takes it, and faults for good. */

static int fault(void) {
    static int status = OK;
    const char *trigger = getenv("STAND_IN_FAULT");
    if (trigger && remove(trigger) == 0) status = cudaErrorIllegalAddress;
    return status;
}

int cudaStreamSynchronize(void) { return fault(); }

const char *cudaGetErrorName(int status) { return NAME; }
const char *cudaGetErrorString(int status) { return NAME; }
