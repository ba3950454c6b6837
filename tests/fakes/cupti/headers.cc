// Checks the tracer's own declarations against NVIDIA's, and opens ranges through the real NVTX.
#include <cupti.h>
#include <nvtx3/nvToolsExt.h>

#include "cupti_tracer/abi.h"

#define SAME_PLACE(ours, field, theirs, their_field)                                               \
    static_assert(offsetof(ours, field) == offsetof(theirs, their_field), #field)
#define SAME_VALUE(ours, theirs) static_assert(int(ours) == int(theirs), #ours)

SAME_PLACE(callback_data, params, CUpti_CallbackData, functionParams);
SAME_PLACE(callback_data, result, CUpti_CallbackData, functionReturnValue);
SAME_PLACE(callback_data, symbol, CUpti_CallbackData, symbolName);
SAME_PLACE(kernel_record, start, CUpti_ActivityKernel10, start);
SAME_PLACE(kernel_record, end, CUpti_ActivityKernel10, end);
SAME_PLACE(kernel_record, device, CUpti_ActivityKernel10, deviceId);
SAME_PLACE(kernel_record, stream, CUpti_ActivityKernel10, streamId);
SAME_PLACE(kernel_record, name, CUpti_ActivityKernel10, name);
SAME_PLACE(kernel_record, name, CUpti_ActivityKernel5, name);
SAME_PLACE(range_attributes, message, nvtxEventAttributes_t, message);
SAME_VALUE(DOMAIN_RUNTIME, CUPTI_CB_DOMAIN_RUNTIME_API);
SAME_VALUE(SITE_ENTER, CUPTI_API_ENTER);
SAME_VALUE(ACTIVITY_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME_VALUE(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);

int main()
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("domain");
    nvtxEventAttributes_t attributes = {};
    attributes.version = NVTX_VERSION;
    attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
    attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    attributes.message.registered = nvtxDomainRegisterStringA(domain, "registered");

    nvtxRangeStartA("started");
    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &attributes));
    nvtxRangePushA("plain");
    nvtxRangePushW(L"wide");
    nvtxRangePushEx(&attributes);
    nvtxDomainRangePushEx(domain, &attributes);
    nvtxDomainRangePop(domain);
    return cudaSetDevice(9) != 0;
}
