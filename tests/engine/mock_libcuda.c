/* A stand-in for NVIDIA's driver library. It loads programs and counts launches, but runs nothing.
   Like a real driver, it refuses a program assembled by a later major version of CUDA than its own.
   MOCK_CUDA is that version. */
#define _GNU_SOURCE
#include <cuda.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>

int loaded, launched;
CUstream last_stream;

static int major(void) { return atoi(getenv("MOCK_CUDA")); }

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  const Elf64_Ehdr *header = image;
  /* The assembler names its release in a note, which CUDA 12's leaves out for Hopper. */
  const char *release = memmem(image, header->e_shoff, "release ", 8);
  if ((release ? atoi(release + 8) : 12) > major()) return CUDA_ERROR_INVALID_IMAGE;
  *module = (CUmodule)(size_t)++loaded;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *how, CUfunction f, void **values, void **extra) {
  launched++;
  last_stream = how->hStream;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
  *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? 9
           : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 0
                                                                   : 227 * 1024; /* shared memory */
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction f) {
  *value = which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult code, const char **text) {
  *text = "device kernel image is invalid";
  return CUDA_SUCCESS;
}

#define GIVES(call, answer) CUresult call { *out = answer; return CUDA_SUCCESS; }
GIVES(cuDriverGetVersion(int *out), 1000 * major())
GIVES(cuDeviceGetCount(int *out), 1)
GIVES(cuDeviceGet(CUdevice *out, int index), index)
GIVES(cuCtxGetDevice(CUdevice *out), 0)
GIVES(cuCtxGetCurrent(CUcontext *out), (CUcontext)1)
GIVES(cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device), (CUcontext)1)
GIVES(cuModuleGetFunction(CUfunction *out, CUmodule module, const char *name), (CUfunction)module)
GIVES(cuCtxGetLimit(size_t *out, CUlimit limit), 0)
GIVES(cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *out), 0)

#define SUCCEEDS(call) CUresult call { return CUDA_SUCCESS; }
SUCCEEDS(cuInit(unsigned flags))
SUCCEEDS(cuCtxSetCurrent(CUcontext context))
SUCCEEDS(cuCtxSetLimit(CUlimit limit, size_t value))
SUCCEEDS(cuModuleUnload(CUmodule module))
SUCCEEDS(cuFuncSetAttribute(CUfunction f, CUfunction_attribute which, int value))
SUCCEEDS(cuFuncSetCacheConfig(CUfunction f, CUfunc_cache config))
SUCCEEDS(cuPointerGetAttribute(void *out, CUpointer_attribute which, CUdeviceptr address))
SUCCEEDS(cuPointerGetAttributes(unsigned n, CUpointer_attribute *which, void **out, CUdeviceptr at))
