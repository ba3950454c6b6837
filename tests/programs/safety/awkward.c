/* Programs that call the driver from awkward places, or leave it by awkward ways. */
#include "tests/programs/core/support.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

enum { SMALL_STACK = 16384, GATE_SIZE = 4096, TOO_MANY_THREADS = 2048 };

static sigjmp_buf target;

static bool has_option(const char *name)
{
    return strcmp(option(0, ""), name) == 0;
}

static void fault_and_sync(void)
{
    healthy_work(gpu.stream, 3);
    plant_wild_store(gpu.stream);
    NOTE(cuStreamSynchronize(gpu.stream));
}

static void alarm_in_50_ms(void (*handler)(int), int flags)
{
    static char alternate[SMALL_STACK];
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 50000}, NULL);
}

/* Holds the stream, for 20 s at most, until the program writes to the result. */
static volatile unsigned *hold_stream(void)
{
    void *gate;
    CUdeviceptr address;
    CHECK(cuMemHostAlloc(&gate, GATE_SIZE, CU_MEMHOSTALLOC_DEVICEMAP));
    memset(gate, 0, GATE_SIZE);
    CHECK(cuMemHostGetDevicePointer(&address, gate, 0));
    launch(WAIT_FOR, gpu.stream, address, 20000000000);
    return gate;
}

/* ---- Leaving a call without returning from it ---- */

static void jump(int signal)
{
    (void)signal;
    siglongjmp(target, 1);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void call_below(int depth, void (*function)(void))
{
    if (depth)
        call_below(depth - 1, function);
    else
        function();
}

/* Its next call is from the same depth, from a deeper one, or never comes. */
static int jump_from_sync(void)
{
    gpu_open();
    volatile unsigned *gate = hold_stream();
    if (has_option("exit"))
        plant_wild_store(gpu.stream);
    if (!sigsetjmp(target, 1)) {
        alarm_in_50_ms(jump, has_option("alternate") ? SA_ONSTACK : 0);
        cuStreamSynchronize(gpu.stream);
    }
    *gate = 1;
    if (has_option("healthy"))
        return finish(0);
    if (!has_option("exit"))
        call_below(has_option("deeper") ? 300 : 0, fault_and_sync);
    return 0;
}

static int jump_from_copy(void)
{
    unsigned word;
    gpu_open();
    gpu.stream = NULL;
    volatile unsigned *gate = hold_stream();
    if (!sigsetjmp(target, 1)) {
        alarm_in_50_ms(jump, 0);
        cuMemcpyDtoH(&word, gpu.data, sizeof word);
    }
    *gate = 1;
    healthy_work(gpu.stream, 3);
    if (has_option("healthy"))
        return finish(3);
    fault_and_sync();
    return 0;
}

static volatile unsigned *held_gate;

static void call_from_handler(int signal)
{
    (void)signal;
    new_event();
    *held_gate = 1;
}

static int nested_call(void)
{
    gpu_open();
    held_gate = hold_stream();
    plant_wild_store(gpu.stream);
    alarm_in_50_ms(call_from_handler, 0);
    NOTE(cuStreamSynchronize(gpu.stream));
    return 0;
}

static void cancel_self(int signal)
{
    (void)signal;
    *held_gate = 1;
    pthread_cancel(pthread_self());
    pthread_testcancel();
}

static void clean_up(void *unused)
{
    (void)unused;
    fault_and_sync();
}

static void *wait_until_cancelled(void *signals)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    held_gate = hold_stream();
    pthread_sigmask(SIG_UNBLOCK, signals, NULL);
    pthread_cleanup_push(clean_up, NULL);
    alarm_in_50_ms(cancel_self, 0);
    cuStreamSynchronize(gpu.stream);
    pthread_cleanup_pop(false);
    return NULL;
}

static int cancelled(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    gpu_open();
    pthread_join(start_thread(wait_until_cancelled, &signals), NULL);
    return 0;
}

/* ---- Exits ---- */

static void exit_now(void)
{
    _exit(0);
}

/* Calls its argument from a frame that has neither unwind data nor a frame pointer. */
void call_without_unwind_data(void (*function)(void));
#ifdef __x86_64__
#define CALL_BLINDLY "push %rbp\nxor %ebp, %ebp\ncall *%rdi\npop %rbp\nret\n"
#else
#define CALL_BLINDLY "stp x29, x30, [sp, -16]!\nmov x29, 0\nblr x0\nldp x29, x30, [sp], 16\nret\n"
#endif
__asm__(".pushsection .text\ncall_without_unwind_data:\n" CALL_BLINDLY ".popsection");

static void exit_from_handler(int signal)
{
    (void)signal;
    if (has_option("opaque"))
        call_without_unwind_data(exit_now);
    call_below(has_option("deep") ? 300 : 0, exit_now);
}

static int exit_in_handler(void)
{
    gpu_open();
    busy_work(gpu.stream, 20000);
    plant_wild_store(gpu.stream);
    fflush(stdout);
    alarm_in_50_ms(exit_from_handler, has_option("alternate") ? SA_ONSTACK : 0);
    pause();
    return 1;
}

static int exit_opaquely(void)
{
    gpu_open();
    plant_wild_store(gpu.stream);
    fflush(stdout);
    call_without_unwind_data(exit_now);
    return 1;
}

static int late_fault(void)
{
    gpu_open();
    busy_work(gpu.stream, 4000);
    plant_wild_store(gpu.stream);
    if (has_option("release"))
        CHECK(cuDevicePrimaryCtxRelease(gpu.device));
    if (has_option("exec"))
        execlp("true", "true", NULL);
    return 0;
}

/* ---- Small stacks ---- */

static void do_everything(void)
{
    gpu_open();
    CUdeviceptr buffer;
    cuMemAlloc(&buffer, (size_t)1 << 60);
    buffer = new_buffer(MIB);
    for (int i = 0; i < 3; i++)
        healthy_work(gpu.stream, 1);
    plant_wild_store(gpu.stream);
    if (has_option("exit"))
        exit(0);
    NOTE(cuStreamSynchronize(gpu.stream));
}

static void *run_function(void *function)
{
    ((void (*)(void))function)();
    return NULL;
}

static void on_small_thread(void (*function)(void))
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    expect(pthread_create(&thread, &attributes, run_function, function) == 0, "a small thread");
    pthread_join(thread, NULL);
}

static void exit_in_order(void)
{
    exit(0);
}

static int small_thread(void)
{
    if (has_option("only-exit"))
        gpu_open(), plant_wild_store(gpu.stream);
    on_small_thread(has_option("only-exit") ? exit_in_order : do_everything);
    return 0;
}

static int small_coroutine(void)
{
    static ucontext_t main_context, coroutine;
    size_t page = (size_t)getpagesize();
    char *stack =
        mmap(NULL, page + SMALL_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(stack != MAP_FAILED && mprotect(stack, page, PROT_NONE) == 0, "a guarded stack");
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack + page, .ss_size = SMALL_STACK};
    coroutine.uc_link = &main_context;
    makecontext(&coroutine, do_everything, 0);
    return swapcontext(&main_context, &coroutine);
}

/* ---- Calls that the recorder must not misread ---- */

static int fork_without_handlers(void)
{
    gpu_open();
    healthy_work(gpu.stream, 2);
    /* The fake cannot tell such a child from its parent, so its thread must hold no lock. */
    CHECK(cuCtxSynchronize());
    sleep_ms(50);
    pid_t child = _Fork();
    if (child == 0) {
        cuCtxSynchronize();
        _exit(0);
    }
    expect(wait_for_child(child) == 0, "a child that exits");
    return finish(2);
}

/* Another stream has unmarked work, so the recorder would like to query it. */
static int new_capture_call(void)
{
    CUgraph graph;
    CUgraphExec replay;
    CUresult (*begin)(uintptr_t, uintptr_t, void *, void *, void *) =
        dlsym(RTLD_DEFAULT, option(0, ""));
    expect(begin, "the entry point");
    gpu_open();
    CUstream other = new_stream();
    busy_work(other, 100);
    healthy_work(gpu.stream, 2);
    CHECK(has_option("cuFutureRecord")
              ? begin(0, (uintptr_t)gpu.stream, NULL, NULL, NULL)
              : begin((uintptr_t)gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL, NULL, NULL, NULL));
    for (int i = 0; i < 20; i++) {
        healthy_work(gpu.stream, 1);
        busy_work(other, 0);
        sleep_ms(1);
    }
    CHECK(cuStreamEndCapture(gpu.stream, &graph));
    CHECK(cuGraphInstantiate(&replay, graph, 0));
    CHECK(cuGraphLaunch(replay, gpu.stream));
    return finish(22);
}

/* COUNT kernels named probe_N are refused, and then one named real_work. */
static int many_refusals(void)
{
    gpu_open();
    for (long i = strtol(option(0, "10"), NULL, 10); i >= 0; i--) {
        char name[32] = "real_work";
        if (i)
            snprintf(name, sizeof name, "probe_%ld", i);
        cuLaunchKernel(new_empty_kernel(name), 1, 1, 1, TOO_MANY_THREADS, 1, 1, 0, NULL, NULL,
                       NULL);
        /* Lets the consumer keep up on a busy machine. */
        if (i % 100 == 0)
            sleep_ms(5);
    }
    return 0;
}

static int many_faults(void)
{
    for (long i = strtol(option(0, "10"), NULL, 10); i >= 0; i--) {
        gpu_open();
        launch(i ? SCATTER : GATHER, gpu.stream, gpu.data, WILD_INDEX);
        cuCtxSynchronize();
        cuDevicePrimaryCtxReset(gpu.device);
    }
    return 0;
}

static int refuse_once(void)
{
    gpu_open();
    healthy_work(gpu.stream, 1);
    launch_with(gpu.kernels[FILL], 1, TOO_MANY_THREADS, NULL, (void *[]){&gpu.data, &gpu.data});
    return finish(1);
}

static void print_log_line(void *unused, CUlogLevel level, char *line, size_t length)
{
    (void)unused, (void)level;
    printf("log: %.*s\n", (int)length, line);
}

static int hear_log(void)
{
    gpu_open();
    CHECK(cuLogsRegisterCallback(print_log_line, NULL, NULL));
    healthy_work(gpu.stream, 1);
    plant_wild_store(gpu.stream);
    return 0;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"hear-log", hear_log},
        {"jump-from-sync", jump_from_sync},
        {"jump-from-copy", jump_from_copy},
        {"nested-call", nested_call},
        {"cancelled", cancelled},
        {"exit-in-handler", exit_in_handler},
        {"exit-opaquely", exit_opaquely},
        {"late-fault", late_fault},
        {"small-thread", small_thread},
        {"small-coroutine", small_coroutine},
        {"fork-without-handlers", fork_without_handlers},
        {"new-capture-call", new_capture_call},
        {"many-refusals", many_refusals},
        {"many-faults", many_faults},
        {"refuse-once", refuse_once},
        {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
