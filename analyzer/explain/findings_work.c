/* Findings about the program's own GPU work and calls. */
#include "analyzer/explain/tables.h"

const struct finding_text findings_work[] = {
    {.id = "kernel-fault",
     .summary = "a kernel crashed on the GPU",
     .meaning =
         "The GPU stopped a kernel for a bad access, a failed assertion, a trap or a bad "
         "instruction. Launches return before they run, so the program hears of it from some later "
         "call, and from then on every call fails. The report names the launch that was running: "
         "`proven` if only one could have been, otherwise the candidates in order.",
     .causes =
         "An index past the end of a buffer; a pointer that is null, freed, or for the host or "
         "another GPU; a label or token out of range; a cast to a wider type at an odd offset.",
     .fix =
         "Start from the launch's place and arguments, not from the call that returned the error. "
         "For the line inside the kernel, build with -lineinfo and run it under compute-sanitizer.",
     .failing = "__global__ void clear(float *data, int n) {\n"
                "    data[blockIdx.x * blockDim.x + threadIdx.x] = 0;\n"
                "}",
     .corrected = "__global__ void clear(float *data, int n) {\n"
                  "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                  "    if (i < n) data[i] = 0;\n"
                  "}"},
    {.id = "kernel-exception",
     .summary = "a kernel raised an exception of its own language",
     .meaning =
         "A kernel set a flag in host memory to say that it threw, as CUDA.jl kernels do, and then "
         "ended normally. The driver sees no error. The language reads the flag at a later "
         "synchronisation, which may be in a finalizer, so the program can still exit with 0.",
     .causes = "A failed bounds check, an inexact conversion, or a domain error in device code.",
     .fix = "Check the inputs of the launch that is named. Run Julia with -g2 for a stack trace "
            "from the device, and synchronise before relying on results.",
     .failing = "function clear!(a)\n"
                "    a[threadIdx().x] = 0\n"
                "    return\n"
                "end",
     .corrected = "function clear!(a)\n"
                  "    i = threadIdx().x\n"
                  "    i <= length(a) && (a[i] = 0)\n"
                  "    return\n"
                  "end"},
    {.id = "launch-rejected",
     .summary = "a launch was refused, and the kernel never ran",
     .meaning = "The launch asked for something beyond the limits of the GPU or the kernel. "
                "Nothing ran, and later synchronisations succeed, so a program that does not check "
                "goes on with output that was never written.",
     .causes =
         "A grid of zero for an empty input; over 1,024 threads in a block; too many registers for "
         "the block size; over 48 KiB of dynamic shared memory without asking for it first.",
     .fix = "Bring the value within the limit, and check cudaGetLastError after each launch. For "
            "more shared memory, set cudaFuncAttributeMaxDynamicSharedMemorySize.",
     .failing = "scale<<<1, n>>>(data, n);",
     .corrected = "if (n > 0) scale<<<(n + 255) / 256, 256>>>(data, n);\n"
                  "check(cudaGetLastError());"},
    {.id = "out-of-memory",
     .summary = "an allocation did not fit",
     .meaning = "The driver had no room for a request. What the program shows can be far from "
                "that: a library that cannot initialise, or a kernel that faults on the null "
                "pointer. A framework that frees its cache and tries again has recovered.",
     .causes =
         "A batch or model that is too large; buffers that are never released; other processes on "
         "the GPU; a framework that reserves most of the memory at its start; a negative size.",
     .fix = "Compare the size asked with what is free and who holds the rest. Shrink or release "
            "what this process holds, or use another GPU. Check every allocation's result.",
     .failing = "total += loss           # keeps a growing autograd graph alive",
     .corrected = "total += loss.detach()"},
    {.id = "no-context",
     .summary = "a thread called the driver with no current context",
     .meaning = "Most driver calls act on the calling thread's current context, and a new thread "
                "has none. The runtime sets one up by itself; the driver API does not.",
     .causes = "Work moved to a thread pool, a callback or a finalizer thread; a context that was "
               "popped or destroyed too early.",
     .fix = "Make the context current in each thread before its first call.",
     .failing = "void *worker(void *context) {\n"
                "    cuMemAlloc(&buffer, size);",
     .corrected = "void *worker(void *context) {\n"
                  "    cuCtxSetCurrent(context);\n"
                  "    cuMemAlloc(&buffer, size);"},
    {.id = "fork-after-init",
     .summary = "a forked child used CUDA after its parent had",
     .meaning = "The driver's state does not survive a fork. Once a process has initialised CUDA, "
                "calls in its forked children fail, and they cannot initialise it again.",
     .causes =
         "Python's multiprocessing or a data loader with the fork method; a server that loads a "
         "model and then forks; an import or an availability check that starts CUDA early.",
     .fix = "Start workers with spawn, or fork before the first CUDA call.",
     .failing = "torch.zeros(1, device=\"cuda\")\n"
                "multiprocessing.get_context(\"fork\").Process(target=train).start()",
     .corrected = "torch.zeros(1, device=\"cuda\")\n"
                  "multiprocessing.get_context(\"spawn\").Process(target=train).start()"},
    {.id = "capture-invalidated",
     .summary = "a call spoiled the capture of a graph",
     .meaning = "While a stream is captured, its work is written down instead of run, so calls "
                "that need it to have run are forbidden. One such call spoils the capture, and the "
                "rest fail until it ends. In the default mode, that call may come from any thread.",
     .causes = "A synchronisation or a read of a result, such as .item(); a plain allocation; a "
               "library that sets itself up on first use; a background thread that polls events.",
     .fix = "Move that call out of the capture, and run the code once beforehand. If it is an "
            "unrelated thread's, capture in thread-local mode.",
     .failing = "with torch.cuda.graph(graph):\n"
                "    loss = step()\n"
                "    print(loss.item())",
     .corrected = "with torch.cuda.graph(graph):\n"
                  "    loss = step()\n"
                  "graph.replay()\n"
                  "print(loss.item())"},
    {.id = "api-error",
     .summary = "a CUDA call failed",
     .meaning =
         "A call returned an error that no more specific finding covers. It is a warning if the "
         "program recovered. Errors that healthy programs provoke on purpose are not reported.",
     .causes = "A wrong argument; a handle that was destroyed or belongs to another GPU; a buffer "
               "freed twice; a feature that this machine lacks.",
     .fix = "Run `cutrace explain` with the error's number, and `cutrace log` on the trace to see "
            "the calls that led up to it.",
     .failing = "cudaMalloc(&device, n);\n"
                "cudaMemcpy(device, host, n * sizeof(float), cudaMemcpyHostToDevice);",
     .corrected = "cudaMalloc(&device, n * sizeof(float));\n"
                  "cudaMemcpy(device, host, n * sizeof(float), cudaMemcpyHostToDevice);"},
    {.id = "unfinished-work",
     .summary = "a process ended before its GPU work was seen to finish",
     .meaning = "Work was still queued or running when the process exited, or its record stops "
                "with work unconfirmed. This is a note, not an error: nobody knows how that work "
                "ended, and a fault in it would have gone unseen.",
     .causes =
         "No synchronisation before the exit; a kernel that is meant to run until the end; a "
         "process that was killed, crashed or called exec; a trace that is still being written.",
     .fix = "If the result matters, synchronise before exiting and check what that returns.",
     .failing = "simulate<<<grid, block>>>(state);\n"
                "return 0;",
     .corrected = "simulate<<<grid, block>>>(state);\n"
                  "return cudaDeviceSynchronize() != cudaSuccess;"},
    {.id = "runtime-untraced",
     .summary = "errors that only the CUDA runtime sees were not recorded",
     .meaning = "Some runtime calls fail without reaching the driver, and only the CUPTI tracer "
                "sees those. This is a note, not an error: it appears when the tracer might have "
                "told more, but did not run.",
     .causes = "--cupti off; no usable CUPTI on the machine; a profiler that needed CUPTI itself.",
     .fix = "Run again with --cupti on and no profiler, and install CUPTI if it is missing."},
    {.id = "hang",
     .summary = "the GPU work or a call stopped making progress",
     .meaning = "Queued GPU work made no progress: for --hang-timeout, or for at least a second "
                "when the run was interrupted or read while still going. The finding names what "
                "each stream was running, what is queued behind it and which threads wait. A "
                "kernel that is only slow looks the same.",
     .causes = "A loop whose end is never reached; a barrier that only some threads get to; a wait "
               "for a value, a host function or another rank that never comes.",
     .fix = "Start from the oldest unfinished work on each stream. In a job of several processes, "
            "find the one that failed or took another path. `--mode deep --hang-timeout N "
            "--hang-kill` names the line. If the work is just slow, allow more time.",
     .failing = "if (rank == 0) ncclAllReduce(in, out, n, ncclFloat, ncclSum, comm, stream);",
     .corrected = "ncclAllReduce(in, out, n, ncclFloat, ncclSum, comm, stream); // on every rank"},
    {.id = "process-crashed",
     .summary = "a process died of a fault on the host",
     .meaning =
         "A process ended with a signal such as SIGSEGV, SIGBUS or SIGABRT. The finding names its "
         "test, the CUDA call in progress or the last one, and any device code that the driver was "
         "loading. A crash straight after another error, in the same test, is a note on that "
         "error.",
     .causes = "Host code reading a device pointer; a bad pointer or a damaged image given to the "
               "driver; an uncaught exception; libraries of versions that do not go together.",
     .fix = "Deal with any earlier finding first. Then get the host's stack from a debugger or a "
            "core file, or from `python -X faulthandler`.",
     .failing = "cudaMalloc(&data, sizeof(float));\n"
                "data[0] = 1;",
     .corrected = "float one = 1;\n"
                  "cudaMalloc(&data, sizeof one);\n"
                  "cudaMemcpy(data, &one, sizeof one, cudaMemcpyHostToDevice);"},
    {.id = "process-exited",
     .summary = "a rank exited with a failure, and left other ranks waiting",
     .meaning = "One rank of a job exited with a status other than 0, and no CUDA error explains "
                "that. Other ranks then hung on the GPU, or were ended with stalled work. They "
                "are its consequences. An exit that keeps nobody waiting is not reported.",
     .causes = "An exception in host code; a bad batch or a missing file on one host; a failed "
               "check that only one rank makes.",
     .fix = "Look in that rank's own output for an exception or a message. Have the launcher end "
            "the job when a rank fails, as with srun --kill-on-bad-exit."},
    {.id = "process-killed",
     .summary = "a process was ended from outside",
     .meaning =
         "A signal such as SIGKILL ended the process, and neither its parent nor the user was seen "
         "to send it. The call in progress shows where it was, and is not to blame. The title says "
         "\"out of host memory\" only if the kernel counted such a kill at that moment. A process "
         "that ended without exiting, and whose status nobody saw, is a warning.",
     .causes = "The host or the container ran out of memory; a scheduler's limit; another user or "
               "a watchdog; ulimit -t or -f.",
     .fix = "Out of host memory: use fewer workers or smaller batches, or raise the limit. "
            "Otherwise start from the sender that the finding names, or look in the scheduler's "
            "log and the kernel's (dmesg)."},
    {0},
};
