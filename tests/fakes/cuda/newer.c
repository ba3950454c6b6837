/* Entry points that the headers of CUDA 13.0 lack. */
#include "tests/fakes/cuda/api.h"

/* It makes a new graph, where the real one records into `graph`. */
API_SINCE(13030, cuStreamBeginRecaptureToGraph, CUstream stream, CUstreamCaptureMode mode,
          CUgraph graph, void *callback, void *data)
{
    (void)graph, (void)callback, (void)data;
    return cuStreamBeginCapture(stream, mode);
}

/* No header knows this one, and nothing in its name or first argument says that it captures. */
API(cuFutureRecord, unsigned flags, CUstream stream)
{
    (void)flags;
    return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}
