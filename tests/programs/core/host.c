/* The support that calls no driver function, and so needs no libcuda to link. */
#include "tests/programs/core/support.h"

#include "tests/programs/core/embed.h"

#include <stdatomic.h>
#include <sys/wait.h>

EMBED(kernels_text, "tests/programs/core/kernels.ptx");

static char **options;
static int option_count;

CUresult note(CUresult result, const char *call)
{
    static atomic_flag noticed = ATOMIC_FLAG_INIT;
    if (result != CUDA_SUCCESS && !atomic_flag_test_and_set(&noticed))
        printf("noticed: %.*s %d\n", (int)strcspn(call, "("), call, result);
    return result;
}

void check(CUresult result, const char *call)
{
    if (note(result, call) != CUDA_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", call, result);
        exit(1);
    }
}

void expect(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "expected: %s\n", what);
        exit(1);
    }
}

const char *kernels_ptx(void)
{
    return kernels_text;
}

void sleep_ms(long milliseconds)
{
    usleep(milliseconds * 1000);
}

pthread_t start_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    expect(pthread_create(&thread, NULL, function, argument) == 0, "a new thread");
    return thread;
}

int wait_for_child(pid_t child)
{
    int status = 0;
    expect(child > 0 && waitpid(child, &status, 0) == child, "a child process");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

const char *option(int index, const char *fallback)
{
    return index < option_count ? options[index] : fallback;
}

int run_scenario(int argc, char **argv, const struct scenario *scenarios)
{
    /* The truth must survive _exit and must not be printed again by a forked child. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    options = argv + 2;
    option_count = argc - 2;
    for (const struct scenario *scenario = scenarios; argc > 1 && scenario->name; scenario++)
        if (strcmp(scenario->name, argv[1]) == 0)
            return scenario->run();
    fprintf(stderr, "usage: %s SCENARIO [OPTION...]\nscenarios:", argv[0]);
    for (; scenarios->name; scenarios++)
        fprintf(stderr, " %s", scenarios->name);
    fputc('\n', stderr);
    return 2;
}
