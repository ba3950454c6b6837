/* Older forms of entry points, which the driver still exports and cuda.h hides behind macros. */
#include "tests/fakes/cuda/api.h"

#undef cuGetProcAddress
#undef cuCtxCreate
#undef cuDeviceGetUuid
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset
#undef cuEventElapsedTime
#undef cuStreamWriteValue32
#undef cuStreamWaitValue32
#undef cuStreamGetCaptureInfo
#undef cuGraphGetEdges

API_SINCE(11030, cuGetProcAddress, const char *name, void **function, int version, cuuint64_t flags)
{
    TRY(cuGetProcAddress_v2(name, function, version, flags, NULL));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

API_SINCE(3020, cuCtxCreate_v2, CUcontext *context, unsigned flags, CUdevice device)
{
    return cuCtxCreate_v4(context, NULL, flags, device);
}

API_SINCE(11040, cuCtxCreate_v3, CUcontext *context, CUexecAffinityParam *affinity, int count,
          unsigned flags, CUdevice device)
{
    return cuCtxCreate_v4(context, &(CUctxCreateParams){affinity, count, NULL}, flags, device);
}

API(cuDeviceGetUuid, CUuuid *uuid, CUdevice device)
{
    return cuDeviceGetUuid_v2(uuid, device);
}

API(cuDevicePrimaryCtxRelease, CUdevice device)
{
    return cuDevicePrimaryCtxRelease_v2(device);
}

API(cuDevicePrimaryCtxReset, CUdevice device)
{
    return cuDevicePrimaryCtxReset_v2(device);
}

API(cuEventElapsedTime, float *milliseconds, CUevent start, CUevent end)
{
    return cuEventElapsedTime_v2(milliseconds, start, end);
}

STREAM_API(cuStreamWriteValue32, CUstream stream, CUdeviceptr address, cuuint32_t value,
           unsigned flags)
{
    return cuStreamWriteValue32_v2(stream, address, value, flags);
}

STREAM_API(cuStreamWaitValue32, CUstream stream, CUdeviceptr address, cuuint32_t value,
           unsigned flags)
{
    return cuStreamWaitValue32_v2(stream, address, value, flags);
}

STREAM_API(cuStreamGetCaptureInfo, CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id)
{
    return cuStreamGetCaptureInfo_v3(stream, status, id, NULL, NULL, NULL, NULL);
}

STREAM_API_SINCE(11030, cuStreamGetCaptureInfo_v2, _ptsz, CUstream stream,
                 CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                 const CUgraphNode **frontier, size_t *count)
{
    return cuStreamGetCaptureInfo_v3(stream, status, id, graph, frontier, NULL, count);
}

API(cuGraphGetEdges, CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count)
{
    return cuGraphGetEdges_v2(graph, from, to, NULL, count);
}
