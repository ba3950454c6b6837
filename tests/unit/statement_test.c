#include "analyzer/symbols/statement.h"
#include "tests/unit/fake_trace.h"

static char *read_text(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    return statement_read((const char *const *)lines, g_strv_length(lines));
}

static void assert_reads_as(const char *text, const char *wanted)
{
    g_autofree char *statement = read_text(text);
    assert_string_equal(statement, wanted ? wanted : text);
}

static void a_call_is_joined_into_one_line(void **state)
{
    (void)state;
    assert_reads_as("\t h = f(x)  # why\r\nnext()", "h = f(x)");
    assert_reads_as("h = f(\n    x[\n 0], # (\n    y=\")\",\n)\nnext()", "h = f(x[0], y=\")\")");
    assert_reads_as("    g(x),\n)", "g(x),");
    assert_reads_as("k<<<n / 2, 32>>>(a); // why", "k<<<n / 2, 32>>>(a);");
    assert_reads_as("out: Tuple[A, B] = f(x)", "out = f(x)");
    assert_reads_as("else: x = f()", NULL);
    assert_reads_as("half = n // 2", NULL);
    assert_reads_as("f(\"\"\"first\npassword=hunter22\"\"\")", "f(\"\"\"first");
}

static void code_that_only_names_a_token_stays(void **state)
{
    (void)state;
    assert_reads_as("token = tokens[key] + secret", NULL);
    assert_reads_as("attend(key=key, password=read_password())", NULL);
    assert_reads_as("get(auth=(\"a\", \"b\"), name=\"c\")",
                    "get(auth=(\"***\", \"***\"), name=\"c\")");
    assert_reads_as("pad(eos_token=\"</s>\", text=secrets[\"name\"])", NULL);
}

static void no_secret_in_a_string_or_comment_is_kept(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "login(token=\"<>\")",
        "password: str = f'<>'",
        "password: Optional[str] = '<>'",
        "os.environ[\"HF_TOKEN\"] = \"<>\"",
        "run(getenv(\"API_KEY\", \"<>\"))",
        "post({'Authorization': 'Bearer <>'})",
        "post(url,\n    api_key=\n    '''<>''')",
        "load(\"https://me:<>@host/x\")",
        "run(\"tool --password <>\")",
        "run([\"tool\", \"--password\", \"<>\"])",
        "connect(secret=\"a\\\"<>\")",
        "connect(secret=\"first\"\n  \"<>\")",
        "get(url, auth=(\"bob\", \"<>\"))",
        "get(url, auth=BasicAuth(user, \"<>\"))",
        "api_keys = [\"first\", \"<>\"]",
        "f(pwd='<>')",
        "train()  # the password is <>",
        "f(a, /* <> */ b);",
        "y = x' * f(password=\"<>\")",
        "use(\"hf_<><><>\")",
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t i = 0; i < 20 * G_N_ELEMENTS(forms); i++) {
        char secret[17] = "";
        for (size_t at = 0; at + 1 < sizeof secret; at++)
            secret[at] = (G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS)[g_rand_int_range(random, 0, 62)];
        g_autoptr(GString) text = g_string_new(forms[i % G_N_ELEMENTS(forms)]);
        g_string_replace(text, "<>", secret, 0);
        g_autofree char *statement = read_text(text->str);
        assert_lacks(statement, secret);
    }
}

static void the_rest_of_a_long_string_is_not_code(void **state)
{
    (void)state;
    char source[] = "a = \"'''\" # '''\ns = '''x\nkey\ny #'''; f()\ng()";
    statement_blank_long_strings(source);
    assert_string_equal(source, "a = \"'''\" # '''\ns = '''x\n   \n   ...; f()\ng()");
}

static void a_long_line_is_cut_at_a_character(void **state)
{
    (void)state;
    g_autoptr(GString) text = g_string_new("\xff");
    for (int i = 0; i < 500; i++)
        g_string_append(text, "é");
    g_autofree char *statement = read_text(text->str);
    assert_true(g_utf8_validate(statement, -1, NULL));
    assert_int_equal(g_utf8_strlen(statement, -1), STATEMENT_WIDTH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_is_joined_into_one_line),
        cmocka_unit_test(code_that_only_names_a_token_stays),
        cmocka_unit_test(no_secret_in_a_string_or_comment_is_kept),
        cmocka_unit_test(the_rest_of_a_long_string_is_not_code),
        cmocka_unit_test(a_long_line_is_cut_at_a_character),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
