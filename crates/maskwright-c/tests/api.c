// Every function of maskwright.h, with good arguments and bad ones.
#include <math.h>
#include <pthread.h>

#include "check.h"

// The ids below 256 are the bytes.
enum { AB = 256, STOP, CALL, TOKENS, SIZE = 300, WORDS = 10 };

static mw_masker *masker;
static bool flag;
static size_t number;
static uint32_t row[WORDS];

static size_t encode(void *calls, const char *text, size_t length, uint32_t *ids) {
    size_t count = 0;
    if (++*(int *)calls < 0) return SIZE_MAX;
    for (size_t i = 0; i < length; i++) {
        bool is_pair = i + 1 < length && !memcmp(text + i, "ab", 2);
        ids[count++] = is_pair ? (i++, (uint32_t)AB) : (uint8_t)text[i];
    }
    return count;
}

static int encoder_calls;

static mw_masker *new_masker(size_t size, const char *options) {
    uint8_t bytes[256];
    mw_bytes texts[TOKENS] = {[AB] = {(const uint8_t *)"ab", 2}, {(const uint8_t *)"<stop>", 6}, {(const uint8_t *)"<call>", 6}};
    for (int i = 0; i < 256; i++) bytes[i] = (uint8_t)i, texts[i] = (mw_bytes){bytes + i, 1};
    uint32_t stop = STOP, call = CALL;
    mw_tokens tokens = {texts, TOKENS, &stop, 1, &call, 1, size, encode, &encoder_calls}, bad;
    mw_vocabulary *vocabulary, *none;
    mw_masker *made;
    OK(mw_vocabulary_new(&tokens, &vocabulary));
    CHECK(mw_vocabulary_size(vocabulary) == (size ? size : TOKENS));
    mw_bytes pair = mw_vocabulary_token(vocabulary, AB);
    CHECK(pair.length == 2 && !memcmp(pair.data, "ab", 2) && !mw_vocabulary_token(vocabulary, 9999).length);

    none = vocabulary, bad = tokens, bad.stop_count = 0;
    FAILS(mw_vocabulary_new(&bad, &none), ARGUMENT, "needs a stop token");
    CHECK(!none);
    bad = tokens, bad.special_ids = NULL;
    FAILS(mw_vocabulary_new(&bad, &none), ARGUMENT, "special_ids is NULL");
    bad = tokens, bad.token_count = SIZE_MAX;
    FAILS(mw_vocabulary_new(&bad, &none), ARGUMENT, "longer than memory");
    texts[3].data = NULL;
    FAILS(mw_vocabulary_new(&tokens, &none), ARGUMENT, "data is NULL");
    FAILS(mw_masker_new(vocabulary, "{\"thread\": 2}", &made), ARGUMENT, "no option \"thread\"");
    FAILS(mw_masker_new(vocabulary, "{\"threads\": 0}", &made), ARGUMENT, "at least 1");
    FAILS(mw_masker_new(vocabulary, "[", &made), ARGUMENT, "JSON object");

    OK(mw_masker_new(vocabulary, options, &made));
    mw_vocabulary_free(vocabulary);
    return made;
}

// Takes the grammar. Only the matcher is left, which shows that it needs no other handle.
static mw_matcher *matcher_of(const mw_masker *owner, mw_grammar *grammar) {
    mw_compiled *compiled;
    mw_matcher *matcher;
    OK(mw_masker_compile(owner, grammar, &compiled));
    mw_grammar_free(grammar);
    OK(mw_matcher_new(compiled, NULL, 0, &matcher));
    mw_compiled_free(compiled);
    return matcher;
}

static mw_matcher *regex(const mw_masker *owner, const char *pattern) {
    mw_grammar *grammar;
    OK(mw_grammar_regex(pattern, NULL, &grammar));
    return matcher_of(owner, grammar);
}

static int count_bits(const uint32_t *words) {
    int count = 0;
    for (uint32_t id = 0; id < 32 * WORDS; id++) count += has(words, id);
    return count;
}

// Checks a text of the grammar and another, and frees it.
static void tells_apart(mw_grammar *grammar, const char *good, const char *bad) {
    OK(mw_grammar_accepts(grammar, (const uint8_t *)good, strlen(good), &flag));
    CHECK(flag);
    OK(mw_grammar_accepts(grammar, (const uint8_t *)bad, strlen(bad), &flag));
    CHECK(!flag);
    mw_grammar_free(grammar);
}

static void test_grammars(void) {
    mw_grammar *g, *parts[2];
    const char *object = "{\"properties\": {\"a\": {\"type\": \"integer\"}}}", *words[] = {"yes", "no"}, *code;
    OK(mw_grammar_json_schema(object, NULL, &g));
    tells_apart(g, "{\"b\": 1}", "{\"a\": null}");
    OK(mw_grammar_json_schema(object, "{\"bare\": true, \"whitespace\": \"compact\"}", &g));
    tells_apart(g, "{\"a\":1}", "{\"b\":1}");
    OK(mw_grammar_structural_tag("{\"type\": \"structural_tag\", \"format\": {\"type\": \"tag\", \"begin\": \"<\", "
                                 "\"content\": {\"type\": \"regex\", \"pattern\": \"a+\"}, \"end\": \">\"}}", NULL, &g));
    tells_apart(g, "<aa>", "<ab>");
    const char *tag = "{\"type\": \"structural_tag\", \"format\": {\"type\": \"json_schema\", "
                      "\"json_schema\": {\"type\": \"object\", \"properties\": {\"a\": {}}}}}";
    OK(mw_grammar_structural_tag(tag, "{\"whitespace\": \"compact\"}", &g));
    tells_apart(g, "{\"a\":1}", "{\"b\":1}");
    OK(mw_grammar_structural_tag(tag, "{\"bare\": false}", &g));
    tells_apart(g, "{\"b\": 1}", "[]");
    FAILS(mw_grammar_structural_tag(tag, "[]", &g), GRAMMAR, "must be an object");
    OK(mw_grammar_gbnf("root ::= \"(\" root? \")\"", NULL, &g));
    tells_apart(g, "(())", "(()");
    OK(mw_grammar_lark("start: \"IF\" NAME\nNAME: /[A-Za-z]+/\n%ignore \" \"", "{\"nesting\": 50}", &g));
    tells_apart(g, "IF a", "IF 1");
    OK(mw_grammar_text(words, 2, MW_UNBOUNDED, &g));
    tells_apart(g, "maybe", "oh no");
    OK(mw_grammar_choice(words, 2, &parts[0]));
    OK(mw_grammar_literal("!", &parts[1]));
    OK(mw_grammar_sequence((const mw_grammar **)parts, 2, &g));
    tells_apart(g, "no!", "no");
    OK(mw_grammar_any_of((const mw_grammar **)parts, 2, &g));
    tells_apart(g, "!", "no!");
    OK(mw_grammar_repeat(parts[1], 2, 3, &g));
    tells_apart(g, "!!!", "!!!!");
    FAILS(mw_grammar_repeat(parts[1], 3, 2, &g), GRAMMAR, "");
    mw_grammar_free(parts[0]);
    mw_grammar_free(parts[1]);

    OK(mw_grammar_token("<call>", &parts[0]));
    OK(mw_grammar_token_id(CALL, &parts[1]));
    for (int i = 0; i < 2; i++) {
        mw_matcher *matcher = matcher_of(masker, parts[i]);
        OK(mw_matcher_fill_bitmask(matcher, row, WORDS));
        CHECK(count_bits(row) == 1 && has(row, CALL));
        mw_matcher_free(matcher);
    }

    const char *hard = "{\"properties\": {\"a\": {\"pattern\": \"(a+)\\\\1\"}}}";
    mw_error *error = mw_grammar_json_schema(hard, NULL, &g);
    CHECK(!g && !strcmp(mw_error_pointer(error), "#/properties/a/pattern") && !mw_error_line(error));
    FAILS(error, UNSUPPORTED, "\"lenient\": true");
    OK(mw_grammar_json_schema(hard, "{\"lenient\": true}", &g));
    CHECK(strstr(mw_grammar_warning(g, 0, &code), "#/properties/a") && !strcmp(code, "dropped"));
    CHECK(!mw_grammar_warning(g, 1, &code) && !code);
    mw_grammar_free(g);
    error = mw_grammar_gbnf("root ::= a\na ::= \"x\" missing", NULL, &g);
    CHECK(mw_error_line(error) == 2 && mw_error_column(error) == 11 && !mw_error_pointer(error));
    FAILS(error, GRAMMAR, "missing");
    FAILS(mw_grammar_regex("abc", "{\"source_bytes\": 2}", &g), LIMIT, "source_bytes");
    FAILS(mw_grammar_json_schema("{}", "{\"white\": 1}", &g), GRAMMAR, "no option");
    FAILS(mw_grammar_json_schema("{", NULL, &g), GRAMMAR, "");
    FAILS(mw_grammar_literal("\xff", &g), ARGUMENT, "not UTF-8");
    mw_compiled *compiled;
    OK(mw_grammar_token("<unknown>", &g));
    FAILS(mw_masker_compile(masker, g, &compiled), GRAMMAR, "<unknown>");
    mw_grammar_free(g);
}

static void test_matcher(void) {
    mw_matcher *matcher = regex(masker, "abc-[0-9]+"), *fork;
    uint32_t ids[8] = {AB, 'c', 'x'};
    uint8_t bytes[8];
    OK(mw_matcher_fill_bitmask(matcher, row, WORDS));
    CHECK(count_bits(row) == 2 && has(row, 'a') && has(row, AB));
    FAILS(mw_matcher_fill_bitmask(matcher, row, WORDS - 1), ARGUMENT, "10 words");
    OK(mw_matcher_validate_tokens(matcher, ids, 3, &number));
    CHECK(number == 2);
    OK(mw_matcher_forced_bytes(matcher, bytes, sizeof bytes, &number));
    CHECK(number == 4 && !memcmp(bytes, "abc-", 4));
    OK(mw_matcher_forced_bytes(matcher, bytes, 1, &number));
    CHECK(number == 1);
    OK(mw_matcher_forced_tokens(matcher, ids, 8, &number));
    CHECK(number == 3 && ids[0] == AB && ids[2] == '-');
    OK(mw_matcher_draft(matcher, (const uint8_t *)"abc-42", 6, ids, 2, &number));
    CHECK(number == 2 && ids[0] == AB && ids[1] == 'c');
    encoder_calls = -100;
    OK(mw_matcher_forced_tokens(matcher, ids, 8, &number));
    CHECK(number == 0 && encoder_calls > -100);
    encoder_calls = 0;

    OK(mw_matcher_accept_token(matcher, 'x', &flag));
    CHECK(!flag);
    FAILS(mw_matcher_accept_token(matcher, SIZE, &flag), ARGUMENT, "out of range");
    OK(mw_matcher_accept_bytes(matcher, (const uint8_t *)"abc-1", 5, &flag));
    CHECK(flag);
    OK(mw_matcher_fork(matcher, &fork));
    OK(mw_matcher_accept_token(matcher, STOP, &flag));
    OK(mw_matcher_is_finished(matcher, &flag));
    CHECK(flag);
    OK(mw_matcher_is_finished(fork, &flag));
    CHECK(!flag);
    FAILS(mw_matcher_rollback(matcher, 3), ARGUMENT, "only 2");
    OK(mw_matcher_rollback(matcher, 2));
    OK(mw_matcher_is_complete(matcher, &flag));
    CHECK(!flag);
    OK(mw_matcher_is_complete(fork, &flag));
    CHECK(flag);
    mw_matcher_free(matcher);

    OK(mw_matcher_reset(fork));
    FAILS(mw_matcher_set_budget(fork, 4), BUDGET, "5 tokens would do");
    OK(mw_matcher_set_budget(fork, 5));
    OK(mw_matcher_fill_bitmask(fork, row, WORDS));
    CHECK(count_bits(row) == 1 && has(row, AB));
    OK(mw_matcher_accept_token(fork, AB, &flag));
    OK(mw_matcher_budget_was_binding(fork, &flag));
    CHECK(flag);
    mw_matcher_free(fork);

    mw_grammar *grammar;
    mw_compiled *compiled;
    OK(mw_grammar_literal("", &grammar));
    OK(mw_masker_compile(masker, grammar, &compiled));
    FAILS(mw_matcher_new(compiled, (uint32_t[]){SIZE}, 1, &matcher), ARGUMENT, "out of range");
    OK(mw_matcher_new(compiled, (uint32_t[]){CALL}, 1, &matcher));
    OK(mw_matcher_fill_bitmask(matcher, row, WORDS));
    CHECK(count_bits(row) == 2 && has(row, STOP) && has(row, CALL));
    mw_matcher_free(matcher);
    mw_compiled_free(compiled);
    mw_grammar_free(grammar);
}

static void test_batches(void) {
    mw_matcher *batch[] = {regex(masker, "xy"), NULL, regex(masker, "[0-9]z")};
    uint32_t rows[8][WORDS];
    bool accepted[3], failed[3];
    size_t valid[3];
    OK(mw_masker_fill_bitmasks(masker, batch, 3, *rows, WORDS, failed));
    CHECK(count_bits(rows[0]) == 1 && count_bits(rows[1]) == 32 * WORDS && count_bits(rows[2]) == 10 && !failed[0]);
    OK(mw_masker_fill_bitmasks(masker, NULL, 0, NULL, WORDS, NULL));

    mw_draft drafts[] = {{(uint32_t[]){'x', UINT32_MAX}, 2, NULL}, {NULL, 0, NULL},
                         {(uint32_t[]){'1', 'z', 'z'}, 3, (int32_t[]){-1, -1, 0}}};
    OK(mw_masker_fill_draft_bitmasks(masker, batch, 3, drafts, *rows, 8, WORDS, valid, NULL));
    CHECK(valid[0] == 1 && valid[1] == 0 && valid[2] == 2);
    const int bits[] = {1, 1, 32 * WORDS, 32 * WORDS, 10, 1, 32 * WORDS, 1};
    for (int i = 0; i < 8; i++) CHECK(count_bits(rows[i]) == bits[i]);
    CHECK(has(rows[1], 'y') && has(rows[7], STOP));
    FAILS(mw_masker_fill_draft_bitmasks(masker, batch, 3, drafts, *rows, 7, WORDS, valid, NULL), ARGUMENT, "8 rows");
    drafts[2].parents = (int32_t[]){-2, 0, 1};
    FAILS(mw_masker_fill_draft_bitmasks(masker, batch, 3, drafts, *rows, 8, WORDS, valid, NULL), ARGUMENT, "matchers[2]");

    FAILS(mw_masker_accept_tokens(masker, batch, 3, (uint32_t[]){SIZE, 0, '7'}, accepted, failed), ARGUMENT, "matchers[0]");
    CHECK(!accepted[0] && accepted[1] && accepted[2] && failed[0] && !failed[1] && !failed[2]);
    OK(mw_masker_accept_tokens(masker, batch, 3, (uint32_t[]){'x', 0, '7'}, accepted, failed));
    CHECK(accepted[0] && !accepted[2] && !failed[0]);

    FAILS(mw_masker_fill_bitmasks(masker, batch, 3, *rows, 0, NULL), ARGUMENT, "10 words");
    FAILS(mw_masker_fill_bitmasks(masker, batch, 3, *rows, SIZE_MAX, NULL), ARGUMENT, "longer than memory");
    FAILS(mw_masker_fill_bitmasks(masker, batch, 3, NULL, WORDS, NULL), ARGUMENT, "bitmask is NULL");
    batch[1] = batch[0];
    FAILS(mw_masker_fill_bitmasks(masker, batch, 3, *rows, WORDS, NULL), IN_USE, "matchers[1]");
    mw_masker *other = new_masker(0, NULL);
    batch[1] = regex(other, "a");
    mw_masker_free(other);
    FAILS(mw_masker_fill_bitmasks(masker, batch, 3, *rows, WORDS, NULL), ARGUMENT, "259 ids");
    for (int i = 0; i < 3; i++) mw_matcher_free(batch[i]);
}

static void test_apply(void) {
    float floats[40] = {0};
    uint16_t halves[3] = {1, 1, 1}, brains[3] = {1, 1, 1};
    const uint32_t word = 5;
    OK(mw_apply_bitmask_f32(floats, 40, &word, 1));
    for (int i = 0; i < 40; i++) CHECK(floats[i] == (i == 0 || i == 2 ? 0 : -INFINITY));
    OK(mw_apply_bitmask_f16(halves, 3, &word, 1));
    OK(mw_apply_bitmask_bf16(brains, 3, &word, 1));
    CHECK(halves[0] == 1 && halves[1] == 0xfc00 && brains[1] == 0xff80 && brains[2] == 1);
    FAILS(mw_apply_bitmask_f32((float *)((uintptr_t)floats + 1), 3, &word, 1), ARGUMENT, "not aligned");
}

static void test_null_pointers(void) {
    mw_matcher *m = regex(masker, "a"), *new_matcher;
    mw_vocabulary *vocabulary;
    mw_grammar *g;
    mw_masker *new_one;
    mw_compiled *compiled;
    mw_error *errors[] = {
        mw_error_new(NULL), mw_vocabulary_new(NULL, &vocabulary), mw_masker_new(NULL, NULL, &new_one),
        mw_grammar_json_schema(NULL, NULL, &g), mw_grammar_json_schema("{}", NULL, NULL),
        mw_grammar_structural_tag(NULL, NULL, &g), mw_grammar_regex(NULL, NULL, &g),
        mw_grammar_gbnf(NULL, NULL, &g), mw_grammar_lark(NULL, NULL, &g), mw_grammar_literal(NULL, &g),
        mw_grammar_choice(NULL, 1, &g), mw_grammar_choice((const char *[]){"a", NULL}, 2, &g),
        mw_grammar_token(NULL, &g), mw_grammar_token_id(0, NULL), mw_grammar_text(NULL, 1, 1, &g),
        mw_grammar_sequence((const mw_grammar *[]){NULL}, 1, &g), mw_grammar_any_of(NULL, 1, &g),
        mw_grammar_repeat(NULL, 0, 1, &g), mw_grammar_accepts(NULL, NULL, 0, &flag),
        mw_masker_compile(NULL, NULL, &compiled), mw_masker_compile(masker, NULL, &compiled),
        mw_matcher_new(NULL, NULL, 0, &new_matcher), mw_matcher_fork(NULL, &new_matcher), mw_matcher_fork(m, NULL),
        mw_matcher_fill_bitmask(NULL, row, WORDS), mw_matcher_fill_bitmask(m, NULL, WORDS),
        mw_matcher_accept_token(NULL, 0, &flag), mw_matcher_accept_token(m, 'a', NULL),
        mw_matcher_accept_bytes(m, NULL, 1, &flag), mw_matcher_validate_tokens(m, NULL, 1, &number),
        mw_matcher_rollback(NULL, 0), mw_matcher_reset(NULL), mw_matcher_set_budget(NULL, 1),
        mw_matcher_budget_was_binding(m, NULL), mw_matcher_is_complete(m, NULL), mw_matcher_is_finished(NULL, &flag),
        mw_matcher_forced_bytes(m, NULL, 1, &number), mw_matcher_forced_tokens(NULL, row, 1, &number),
        mw_matcher_draft(m, NULL, 1, row, 1, &number), mw_matcher_draft(m, NULL, 0, NULL, 1, &number),
        mw_masker_fill_bitmasks(NULL, &m, 1, row, WORDS, NULL), mw_masker_fill_bitmasks(masker, NULL, 1, row, WORDS, NULL),
        mw_masker_accept_tokens(masker, &m, 1, NULL, &flag, NULL), mw_masker_accept_tokens(masker, &m, 1, row, NULL, NULL),
        mw_masker_fill_draft_bitmasks(masker, &m, 1, NULL, row, 1, WORDS, &number, NULL),
        mw_apply_bitmask_f32(NULL, 1, row, 1), mw_apply_bitmask_f16(NULL, 1, row, 1), mw_apply_bitmask_bf16(NULL, 0, NULL, 1),
    };
    for (size_t i = 0; i < COUNT(errors); i++) FAILS(errors[i], ARGUMENT, "is NULL");
    OK(mw_matcher_is_complete(m, &flag));
    CHECK(!flag);
    mw_matcher_free(m);

    CHECK(!mw_vocabulary_size(NULL) && !mw_masker_size(NULL) && !mw_vocabulary_token(NULL, 0).length);
    CHECK(!mw_grammar_warning(NULL, 0, NULL) && !mw_error_pointer(NULL) && !mw_error_line(NULL) && !mw_error_column(NULL));
    mw_vocabulary_free(NULL), mw_grammar_free(NULL), mw_masker_free(NULL), mw_compiled_free(NULL), mw_matcher_free(NULL);
}

// Each thread compiles with the one masker, and all of them fight over one matcher.
static void *work(void *contested) {
    for (int round = 0; round < 20; round++) {
        mw_matcher *own = regex(masker, round % 2 ? "[a-j]+" : "[0-9]{2}");
        uint32_t mask[WORDS];
        OK(mw_matcher_fill_bitmask(own, mask, WORDS));
        CHECK(count_bits(mask) == 10 + round % 2);
        mw_matcher_free(own);
        mw_error *error = mw_matcher_fill_bitmask((mw_matcher *)contested, mask, WORDS);
        CHECK(error ? mw_error_get_kind(error) == MW_ERROR_IN_USE : count_bits(mask) == 1);
        mw_error_free(error);
    }
    return NULL;
}

static void test_threads(void) {
    pthread_t threads[3];
    mw_matcher *contested = regex(masker, "q");
    for (size_t i = 0; i < COUNT(threads); i++) CHECK(!pthread_create(threads + i, NULL, work, contested));
    for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    mw_matcher_free(contested);
}

int main(void) {
    masker = new_masker(SIZE, "{\"threads\": 2, \"cache_bytes\": 1000000, \"limits\": {\"nesting\": 99}}");
    test_grammars();
    test_matcher();
    test_batches();
    test_apply();
    test_null_pointers();
    test_threads();
    mw_masker_free(masker);
    printf("api: passed, with version %s\n", mw_version());
    return 0;
}
