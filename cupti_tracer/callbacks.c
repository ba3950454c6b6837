/* Subscribes to the runtime's calls, but for those that are frequent and tell nothing. */
#include <string.h>

#include "cupti_tracer/tracer.h"

static struct runtime_function functions[RUNTIME_FUNCTIONS];
static void *subscriber;

/* Frameworks make many of these for each launch. Their failures are answers, or the driver's. */
static bool is_left_out(const char *name)
{
    static const char *const whole[] = {"cudaGetDevice", "cudaGetKernel"};
    static const char *const parts[] = {
        "LastError",      "GetError",       "GetDeviceCount",    "GetDeviceFlags",
        "GetAttribute",   "GetVersion",     "DriverEntryPoint",  "GetExportTable",
        "GetProcAddress", "IsCapturing",    "GetCaptureInfo",    "StreamCaptureMode",
        "Query",          "Occupancy",      "CallConfiguration", "cudaRegister",
        "cudaUnregister", "cudaInitModule", "cudaStreamGet",     "ChannelDesc",
        "CanAccessPeer",  "GetP2P",         "GetFuncBySymbol",   "cudaHostGet",
    };
    for (size_t i = 0; i < COUNT_OF(whole); i++)
        if (strcmp(name, whole[i]) == 0)
            return true;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strstr(name, parts[i]))
            return true;
    return strncmp(name, "cuda", 4) != 0;
}

bool callbacks_follow(const char *symbol)
{
    struct runtime_function function;
    runtime_function_name(&function, symbol);
    return !is_left_out(function.name);
}

static void called(void *data, int domain, uint32_t id, const struct callback_data *call)
{
    (void)data;
    if (domain != DOMAIN_RUNTIME || id >= RUNTIME_FUNCTIONS || !functions[id].id)
        return;
    if (call->site == SITE_ENTER)
        host->runtime_entered(&functions[id], call->params);
    else
        host->runtime_returned(
            &(struct runtime_return){&functions[id], call->result ? *(const int *)call->result : 0,
                                     call->params, call->symbol});
}

/* Returns 0 if any was enabled, else CUPTI's result or -1. */
static int enable_callbacks(void)
{
    int result = -1;
    for (uint32_t id = 1; id < RUNTIME_FUNCTIONS; id++) {
        const char *name = NULL;
        if (cupti.GetCallbackName(DOMAIN_RUNTIME, id, &name) != 0 || !name ||
            !callbacks_follow(name))
            continue;
        runtime_function_name(&functions[id], name);
        functions[id].id = id;
        int enabled = cupti.EnableCallback(1, subscriber, DOMAIN_RUNTIME, id);
        result = result ? enabled : 0;
    }
    return result;
}

int callbacks_start(const char **call)
{
    memset(functions, 0, sizeof functions);
    *call = "cuptiSubscribe";
    int result = cupti.Subscribe(&subscriber, called, NULL);
    if (result)
        return result;
    *call = "cuptiEnableCallback";
    if ((result = enable_callbacks()))
        callbacks_stop();
    return result;
}

void callbacks_stop(void)
{
    /* The next subscriber of this copy must not inherit any. */
    for (uint32_t id = 1; id < RUNTIME_FUNCTIONS; id++)
        if (functions[id].id)
            cupti.EnableCallback(0, subscriber, DOMAIN_RUNTIME, id);
    cupti.Unsubscribe(subscriber);
}
