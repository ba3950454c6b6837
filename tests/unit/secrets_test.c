#include <string.h>

#include "format/secrets.h"
#include "tests/unit/fake_trace.h"

/* In these tests, ^ parts two arguments. */
static char *masked(const char *command)
{
    char *text = g_strdelimit(g_strdup(command), "^", 0);
    size_t size = secrets_mask(text, strlen(command));
    for (size_t i = 0; i < size; i++)
        if (!text[i])
            text[i] = '^';
    text[size] = 0;
    return text;
}

static void assert_masked_as(const char *command, const char *expected)
{
    g_autofree char *once = masked(command), *twice = masked(once);
    assert_string_equal(once, expected);
    assert_string_equal(twice, expected);
}

static char *filled(const char *form, const char *value)
{
    GString *text = g_string_new(form);
    g_string_replace(text, "<>", value, 0);
    return g_string_free(text, FALSE);
}

/* Whatever stands for <> is a secret, because of what is around it. */
static const char *const named_forms[] = {
    "--token^<>",
    "--hf-token=<>",
    "--api-key=<>",
    "--api_key^<>",
    "--hub_token^<>^--lr^0.1",
    "-password^<>",
    "--client-secret^<>",
    "--wandb-key^<>",
    "--accessToken=<>",
    "env^HF_TOKEN=<>^python",
    "PGPASSWORD=<>",
    "MYSQL_PWD=<>",
    "--pwd^<>",
    "Server=x;Pwd=<>;",
    "DB_PASS=<>",
    "AWS_SECRET_ACCESS_KEY=<>",
    "SECRET_KEY_BASE=<>",
    "OPENAI_API_KEY_2=<>",
    "+logger.wandb.api_key=<>",
    "-DAPI_KEY=<>",
    "--env=HF_TOKEN=<>",
    "--export=ALL,HF_TOKEN=<>,RANK=0",
    "ssh^node^HF_TOKEN=<> python train.py",
    "bash^-c^HF_TOKEN=<> python train.py",
    "bash^-lc^PASSWORD=<>;python train.py",
    "sh^-c^export HF_TOKEN='<>' && ./app --token \"<>\" --steps 5",
    "sh^-c^./app \\\n  --token \\\n  <> \\\n  --steps 5",
    "-H^Authorization: <>",
    "sh^-c^curl -H 'X-Api-Key: <>' localhost",
    "sh^-c^echo Bearer <> | ./app",
    "curl^-u^ann:<>",
    "--config^{\"token\": \"<>\", \"steps\": 5}",
    "python^-c^login(token='<>', retries=3); train()",
    "python^-c^run(['./app', '--token', '<>', 'x'])",
    "https://ann:<>@example.org/repo.git",
    "redis://:<>@cache:6379/0",
    "--url=https://example.org/a?id=7&access_token=<>&page=2",
    "tests/test_hub.py::test_login[token=<>]",
};

/* A secret only if it looks like one. */
static const char *const random_forms[] = {
    "--key^<>",
    "COMET_KEY=<>",
    "GITHUB_TOKEN_READ=<>",
    "https://<>@example.org/repo.git",
    "https://example.org/blob?sv=2024&sig=<>&sp=r",
};

static const char *const ordinary[] = {
    "--max-tokens^100",
    "--max_new_tokens=100",
    "--tokenizer^gpt2",
    "--tokenizer-path^/models/Llama-3.1-8B-Instruct/tokenizer.json",
    "--eos-token^</s>",
    "--pad_token_id^0",
    "--token-budget^4096",
    "--per-token^scales.pt",
    "--token-file^/run/secrets/hub",
    "--password-stdin^notes",
    "--use-auth-token^--fp16",
    "--use_auth_token^True",
    "--no-auth^model.bin",
    "--sort-key^input_ids_and_labels_v2",
    "--num-key-value-heads^8",
    "--bypass^cache",
    "--two-pass^data",
    "--monkey^business",
    "--author^ann",
    "TOKENIZERS_PARALLELISM=false",
    "PWD=/home/ann/work",
    "apptainer^exec^--pwd^/data^image.sif",
    "sh^-c^./app --token $HF_TOKEN --api-key \"${API_KEY}\"",
    "docker^-u^1000:1000^org/auth:latest",
    "python^-u^test_auth.py::test_token",
    "tests/test_token.py::TestSecret::test_password[3-True]",
    "ssh://git@example.org:2222/repo.git@v1",
    "tcp://node7:29500/job@2",
    "http://[::1]:8000/",
    "hf_transfer^hf_llama_attention_forward_with_cache_kernel",
    "sk-learn-compatible-estimator-benchmark-suite",
    "--commit^34f5b4bde19434f5b4bde19434f5b4bde19434f5",
    "GPU-fccecfbd-339f-aab8-cbb5-58cd5f563ae1",
    "k.cu(3): error: unexpected token: float",
    "if (token==3)",
    "caf\xe9.dat^^\t^\xff\xfe",
};

static char *random_text(GRand *random, const char *letters, int length)
{
    char *text = g_malloc0((size_t)length + 1);
    for (int i = 0; i < length; i++)
        text[i] = letters[g_rand_int_range(random, 0, (int)strlen(letters))];
    return text;
}

#define PICK(random, array) (array)[g_rand_int_range(random, 0, G_N_ELEMENTS(array))]

static void only_the_value_goes(void **state)
{
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(named_forms) + G_N_ELEMENTS(random_forms); i++) {
        bool named = i < G_N_ELEMENTS(named_forms);
        const char *form = named ? named_forms[i] : random_forms[i - G_N_ELEMENTS(named_forms)];
        g_autofree char *command = filled(form, named ? "hunter2" : "9fK2xQ7mB4vT8nL1cZ5r");
        g_autofree char *expected = filled(form, "***");
        assert_masked_as(command, expected);
    }
}

static void ordinary_arguments_stay(void **state)
{
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(ordinary); i++)
        assert_masked_as(ordinary[i], ordinary[i]);
}

static void a_secret_with_awkward_characters_goes_whole(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"--password^a b;c'd^x", "--password^***^x"},
        {"--token=a b&c^x", "--token=***^x"},
        {"env^PASSWORD=a b^x", "env^PASSWORD=***^x"},
        {"sh^-c^f --password 'a b'\\''c' x", "sh^-c^f --password '***' x"},
        {"sh^-c^f --password \"a \\\" b\" x", "sh^-c^f --password \"***\" x"},
        {"sh^-c^f --password a\\ b x", "sh^-c^f --password *** x"},
        {"sh^-c^f --password 'never closed^x", "sh^-c^f --password ***^x"},
        {"--token^-9fK2xQ7mB4vT8nL1cZ5r", "--token^***"},
        {"-H^Authorization: Basic YTpi^x", "-H^Authorization: ***^x"},
        {"-H^Cookie: a=1; b=2^x", "-H^Cookie: ***^x"},
        {"s3://id:a/b@c@bucket/d@e", "s3://id:***@bucket/d@e"},
        {"--password^a", "--password^*"},
        {"-----BEGIN RSA PRIVATE KEY-----\nAAAA\nBB\n-----END RSA PRIVATE KEY-----^x",
         "-----BEGIN RSA PRIVATE KEY-----***-----END RSA PRIVATE KEY-----^x"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        assert_masked_as(pairs[i][0], pairs[i][1]);
}

/* Built here, so that no scanner takes this file for a leak. */
static void well_known_tokens_go_wherever_they_stand(void **state)
{
    (void)state;
    static const char *const prefixes[] = {"hf_",  "ghp_",   "github_pat_", "glpat-", "sk-",
                                           "AKIA", "nvapi-", "xoxb-",       "eyJ"};
    static const char *const places[] = {"<>", "-t^<>^x", "sh^-c^login <>; x", "test_a[1-<>]"};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int trial = 0; trial < 500; trial++) {
        const char *prefix = PICK(random, prefixes), *place = PICK(random, places);
        g_autofree char *body = random_text(random, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS, 48);
        g_autofree char *token = g_strconcat(prefix, body, NULL), *command = filled(place, token);
        g_autofree char *rest = g_strconcat(prefix, "***", NULL), *expected = filled(place, rest);
        assert_masked_as(command, expected);
    }
}

static void random_commands_lose_their_secrets_and_nothing_else(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int trial = 0; trial < 3000; trial++) {
        g_autoptr(GString) command = g_string_new("./app"), expected = g_string_new("./app");
        for (int count = g_rand_int_range(random, 1, 8); count > 0; count--) {
            const char *form =
                g_rand_boolean(random) ? PICK(random, named_forms) : PICK(random, ordinary);
            g_autofree char *tail = random_text(random, G_CSET_a_2_z G_CSET_DIGITS "_.+~-",
                                                g_rand_int_range(random, 3, 60));
            g_autofree char *secret = g_strconcat("Z", tail, NULL);
            g_autofree char *with = filled(form, secret), *without = filled(form, "***");
            g_string_append_printf(command, "^%s", with);
            g_string_append_printf(expected, "^%s", without);
        }
        assert_masked_as(command->str, expected->str);
    }
}

static void a_list_of_keys_and_one_that_begins_with_a_dash(void **state)
{
    (void)state;
    assert_masked_as("--api-keys^Alpha1^Beta22^Gamma3^train.py", "--api-keys^***^***^***^train.py");
    assert_masked_as("--api-keys^Alpha1^--Steps1^Run123", "--api-keys^***^--Steps1^Run123");
    assert_masked_as("--token^-Alpha1^--auth^-v", "--token^***^--auth^-v");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_of_keys_and_one_that_begins_with_a_dash),
        cmocka_unit_test(only_the_value_goes),
        cmocka_unit_test(ordinary_arguments_stay),
        cmocka_unit_test(a_secret_with_awkward_characters_goes_whole),
        cmocka_unit_test(well_known_tokens_go_wherever_they_stand),
        cmocka_unit_test(random_commands_lose_their_secrets_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
