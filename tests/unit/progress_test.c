#include <poll.h>
#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/spinner.h"
#include "tests/unit/fake_trace.h"

/* What a terminal shows of an analysis that reads a trace after that long. */
static char *watch(const char *kind, unsigned seconds)
{
    int terminal;
    pid_t child = forkpty(&terminal, NULL, NULL, NULL);
    assert_true(child >= 0);
    if (child == 0) {
        g_setenv("TERM", kind, TRUE);
        progress_start();
        sleep(seconds);
        progress_count(3, 8);
        progress_stop();
        dprintf(STDERR_FILENO, "report");
        _exit(0);
    }
    GString *shown = g_string_new(NULL);
    char block[256];
    for (ssize_t size; poll(&(struct pollfd){terminal, POLLIN, 0}, 1, 60000) > 0 &&
                       (size = read(terminal, block, sizeof block)) > 0;)
        g_string_append_len(shown, block, size);
    close(terminal);
    waitpid(child, NULL, 0);
    return g_string_free(shown, FALSE);
}

static void a_slow_analysis_shows_progress_and_erases_it(void **state)
{
    (void)state;
    g_autofree char *shown = watch("xterm", 1);
    assert_contains(shown, "\rcutrace: analysing, 3 of 8 traces read, ");
    assert_true(g_str_has_suffix(shown, "\r\033[Kreport"));
}

static void a_quick_one_shows_nothing(void **state)
{
    (void)state;
    g_autofree char *shown = watch("xterm", 0);
    assert_string_equal(shown, "report");
}

static void a_dumb_terminal_or_a_pipe_is_left_alone(void **state)
{
    (void)state;
    g_autofree char *shown = watch("dumb", 1);
    assert_string_equal(shown, "report");

    int ends[2];
    assert_int_equal(pipe(ends), 0);
    FILE *stream = fdopen(ends[1], "w");
    g_setenv("TERM", "xterm", TRUE);
    assert_false(is_capable_terminal(stream));
    fclose(stream);
    close(ends[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_analysis_shows_progress_and_erases_it),
        cmocka_unit_test(a_quick_one_shows_nothing),
        cmocka_unit_test(a_dumb_terminal_or_a_pipe_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
