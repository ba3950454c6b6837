// Kernel faults buried among healthy launches. The scoreboard looks up the `line:` comments.
#include "kernels/common.cuh"

#include <cassert>
#include <ctime>
#include <dlfcn.h>
#include <unistd.h>

constexpr int LAUNCHES = 200;
constexpr int SUSPECT_EVERY = 20;

// Each of these is healthy when `offset` is 0.
__global__ void wild_load(float *data, long offset)
{
    data[thread_index()] += data[thread_index() + offset]; // line: fault-load
}

__global__ void wild_store(float *data, long offset)
{
    data[thread_index() + offset] = 1; // line: fault-store
}

__global__ void failed_assert(float *data, long offset)
{
    assert(offset == 0 || thread_index() != 77); // line: fault-assert
    data[thread_index()] += 1;
}

__global__ void trapped(float *data, long offset)
{
    if (offset != 0)
        __trap(); // line: fault-trap
    data[thread_index()] += 1;
}

__global__ void misaligned(float *data, long offset)
{
    char *bytes = reinterpret_cast<char *>(data + thread_index());
    *reinterpret_cast<volatile float *>(bytes + offset) = 1; // line: fault-misaligned
}

__global__ void shared_overrun(float *data, long offset)
{
    __shared__ volatile float tile[THREADS];
    tile[threadIdx.x + offset] = data[thread_index()]; // line: fault-shared
    __syncthreads();
    data[thread_index()] = tile[THREADS - 1 - threadIdx.x];
}

__global__ void report_done(int index, volatile int *done)
{
    done[index] = 1;
}

struct Fault {
    void (*kernel)(float *, long);
    long offset;
};

static Fault fault_named(const char *kind)
{
    const Fault faults[] = {{wild_load, WILD}, {wild_store, WILD}, {failed_assert, 1},
                            {trapped, 1},      {misaligned, 1},    {shared_overrun, 1 << 18}};
    return faults[choice(kind, {"load", "store", "assert", "trap", "misaligned", "shared"})];
}

struct Job {
    Fault fault;
    int position;
    float *data;
    cudaStream_t stream;
};

static Job prepare(const char *kind, const char *position)
{
    Job job = {fault_named(kind), number(position, 1, LAUNCHES), nullptr, nullptr};
    job.data = device_zeros<float>(COUNT + 1);
    job.stream = new_stream();
    load(add, scale, await, report_done, job.fault.kernel);
    return job;
}

// Launches the faulty kernel ten times among 200, and only once with the bad offset.
static void submit(const Job &job)
{
    for (int i = 1; i <= LAUNCHES; i++) {
        if (i % SUSPECT_EVERY != job.position % SUSPECT_EVERY) {
            healthy_work(job.data, job.stream, 1);
            continue;
        }
        long offset = i == job.position ? job.fault.offset : 0;
        if (offset != 0)
            plant_next_launch();
        job.fault.kernel<<<BLOCKS, THREADS, 0, job.stream>>>(job.data, offset); // line: launch
        launched();
    }
}

// Holds the stream until all is queued, so that no launch can be the first to see the fault.
static void submit_unseen(const Job &job)
{
    volatile Signal *gate = mapped_page<Signal>();
    await<<<1, 1, 0, job.stream>>>(5 * PATIENCE, gate);
    launched();
    submit(job);
    gate->raised = 1;
}

static int finish(cudaStream_t stream)
{
    CARELESS(cudaStreamSynchronize, stream);
    return saw_error;
}

static int buried(char **arguments)
{
    Job job = prepare(arguments[0], arguments[1]);
    submit(job);
    return finish(job.stream);
}

static int carry_on(char **arguments)
{
    Job job = prepare(arguments[0], arguments[1]);
    submit(job);
    finish(job.stream);
    int failures = 0;
    for (int i = 0; i < 300; i++) {
        float value;
        failures += cudaMemsetAsync(job.data, 0, sizeof value, job.stream) != cudaSuccess;
        failures += cudaStreamSynchronize(job.stream) != cudaSuccess;
        failures += cudaMemcpy(&value, job.data, sizeof value, cudaMemcpyDefault) != cudaSuccess;
    }
    printf("later failures: %d\n", failures);
    return saw_error;
}

static int beside_busy(char **arguments)
{
    Job job = prepare(arguments[0], arguments[1]);
    Signal *never = device_zeros<Signal>(1);
    cudaStream_t busy = new_stream();
    await<<<1, 1, 0, busy>>>(PATIENCE, never);
    launched();
    submit(job);
    return finish(job.stream);
}

// The other streams are never synchronised: only their marks can show that they finished.
static int beside_idle(char **arguments)
{
    int count = number(arguments[2], 1, 1000);
    Job job = prepare(arguments[0], arguments[1]);
    volatile int *done = mapped_page<int>();
    for (int i = 0; i < count; i++) {
        cudaStream_t stream = new_stream();
        report_done<<<1, 1, 0, stream>>>(i, done);
        launched();
    }
    for (int i = 0, naps = 0; i < count; i++)
        for (; !done[i]; usleep(1000))
            must(++naps > 10000, "waiting for the other streams");
    usleep(200000);
    submit(job);
    return finish(job.stream);
}

static int in_cleanup(char **arguments)
{
    enum { MODULE, STREAM, MEMORY };
    static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                              ".visible .entry nothing() { ret; }\n";
    int first = choice(arguments[2], {"module", "stream", "memory"});
    Job job = prepare(arguments[0], arguments[1]);
    auto unload = DRIVER(cuModuleUnload);
    CUmodule module;
    CUfunction function;
    MUST(DRIVER(cuModuleLoadData)(&module, ptx));
    MUST(DRIVER(cuModuleGetFunction)(&function, module, "nothing"));

    submit_unseen(job);
    usleep(500000);
    if (first == MODULE)
        note(unload(module), "cuModuleUnload");
    if (first != MEMORY)
        CARELESS(cudaStreamDestroy, job.stream);
    CARELESS(cudaFree, job.data);
    return 0;
}

static int never_told(char **arguments)
{
    submit_unseen(prepare(arguments[0], arguments[1]));
    return 0;
}

// As a server does. Nothing but the pause follows the fault, or a sync if it is to be told.
static int lives_on(char **arguments)
{
    bool told = choice(arguments[2], {"idle", "told"});
    Job job = prepare(arguments[0], arguments[1]);
    submit_unseen(job);
    timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    printf("faulted at: %ld.%09ld\n", now.tv_sec, now.tv_nsec);
    if (told)
        finish(job.stream);
    for (int naps = 0; naps < 160 && access("announced", F_OK) != 0; naps++)
        usleep(50000);
    printf("announced in time: %s\n", access("announced", F_OK) == 0 ? "yes" : "no");
    return finish(job.stream);
}

// Built before the runtime starts, so destroyed after it has shut down.
static struct Owner {
    float *data;
    ~Owner()
    {
        if (data)
            CARELESS(cudaFree, data);
    }
} owner;

static int freed_late(char **arguments)
{
    Job job = prepare(arguments[0], arguments[1]);
    owner.data = job.data;
    submit_unseen(job);
    return 0;
}

static int from_plugin(char **arguments)
{
    void *plugin = dlopen(arguments[0], RTLD_NOW | RTLD_DEEPBIND);
    void *symbol = plugin ? dlsym(plugin, "plugin_gather") : nullptr;
    if (!symbol) {
        fprintf(stderr, "%s\n", dlerror());
        return EXIT_SETUP;
    }
    auto gather = reinterpret_cast<int (*)(float *, long, cudaStream_t)>(symbol);
    float *data = device_zeros<float>(COUNT);
    cudaStream_t stream = new_stream();
    load(add, scale);
    for (int round = 1; round <= LAUNCHES / SUSPECT_EVERY; round++) {
        if (round == 7)
            plant_next_launch();
        note(gather(data, round == 7 ? WILD : 0, stream), "cudaLaunchKernel");
        launch_count++;
        healthy_work(data, stream, SUSPECT_EVERY - 1);
    }
    return finish(stream);
}

int main(int argc, char **argv)
{
    const Scenario scenarios[] = {
        {"buried", "KIND POSITION", 2, buried},
        {"carry-on", "KIND POSITION", 2, carry_on},
        {"beside-busy", "KIND POSITION", 2, beside_busy},
        {"beside-idle", "KIND POSITION STREAMS", 3, beside_idle},
        {"in-cleanup", "KIND POSITION module|stream|memory", 3, in_cleanup},
        {"never-told", "KIND POSITION", 2, never_told},
        {"lives-on", "KIND POSITION idle|told", 3, lives_on},
        {"freed-late", "KIND POSITION", 2, freed_late},
        {"from-plugin", "LIBRARY", 1, from_plugin},
    };
    return run_scenario(scenarios, argc, argv);
}
