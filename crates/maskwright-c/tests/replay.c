// Replays the walks that walks.rs prints, and compares every mask with the one from Rust.
#include "check.h"

enum { PAIRED = 11, STOP = 256 + PAIRED * PAIRED, WORDS = STOP / 32 + 1 };

static bool read_line(char line[static 1024]) {
    if (!fgets(line, 1024, stdin)) return false;
    line[strcspn(line, "\n")] = 0;
    return *line;
}

static mw_masker *new_masker(void) {
    static uint8_t bytes[STOP + 1][2];
    mw_bytes texts[STOP + 1];
    const char *paired = "ab1\",:{}[] ";
    for (int id = 0; id < STOP; id++) {
        bytes[id][0] = (uint8_t)(id < 256 ? id : paired[(id - 256) / PAIRED]);
        bytes[id][1] = (uint8_t)(id < 256 ? 0 : paired[(id - 256) % PAIRED]);
        texts[id] = (mw_bytes){bytes[id], id < 256 ? 1 : 2};
    }
    texts[STOP] = (mw_bytes){(const uint8_t *)"$", 1};
    mw_tokens tokens = {.tokens = texts, .token_count = STOP + 1, .stop_ids = (uint32_t[]){STOP}, .stop_count = 1};
    mw_vocabulary *vocabulary;
    mw_masker *masker;
    OK(mw_vocabulary_new(&tokens, &vocabulary));
    OK(mw_masker_new(vocabulary, NULL, &masker));
    mw_vocabulary_free(vocabulary);
    return masker;
}

int main(void) {
    mw_masker *masker = new_masker();
    char kind[1024], source[1024], line[1024];
    int masks = 0;
    while (read_line(kind)) {
        mw_grammar *grammar;
        mw_compiled *compiled;
        mw_matcher *matcher;
        CHECK(read_line(source) && read_line(line));
        OK(!strcmp(kind, "schema")  ? mw_grammar_json_schema(source, NULL, &grammar)
           : !strcmp(kind, "bare")  ? mw_grammar_json_schema(source, "{\"bare\": true}", &grammar)
           : !strcmp(kind, "regex") ? mw_grammar_regex(source, NULL, &grammar)
           : !strcmp(kind, "gbnf")  ? mw_grammar_gbnf(source, NULL, &grammar)
                                    : mw_grammar_lark(source, NULL, &grammar));
        OK(mw_masker_compile(masker, grammar, &compiled));
        OK(mw_matcher_new(compiled, NULL, 0, &matcher));
        if (atoi(line)) OK(mw_matcher_set_budget(matcher, (size_t)atoi(line)));
        for (; read_line(line); masks++) {
            uint32_t row[WORDS];
            char *rest = line;
            bool accepted;
            OK(masks % 2 ? mw_matcher_fill_bitmask(matcher, row, WORDS)
                         : mw_masker_fill_bitmasks(masker, &matcher, 1, row, WORDS, NULL));
            for (int i = 0; i < WORDS; i++) CHECK(row[i] == strtoul(rest, &rest, 10));
            OK(mw_matcher_accept_token(matcher, (uint32_t)strtoul(rest, NULL, 10), &accepted));
            CHECK(accepted);
        }
        mw_matcher_free(matcher);
        mw_compiled_free(compiled);
        mw_grammar_free(grammar);
    }
    mw_masker_free(masker);
    CHECK(masks > 1000);
    printf("replay: %d masks are the same as from Rust\n", masks);
    return 0;
}
