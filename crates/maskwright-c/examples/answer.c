// Answers a prompt with JSON that satisfies a schema:  answer MODEL.gguf SCHEMA PROMPT
#include <stdio.h>

#include "maskwright_llama.h"

enum { CONTEXT = 2048 };

static llama_token tokens[CONTEXT];
static int32_t length;

static void fail(const char *message) {
    fprintf(stderr, "error: %s\n", message);
    exit(1);
}

static void check(mw_error *error) {
    if (error) fail(mw_error_message(error));
}

// Only the chat template may write control tokens. In the user's text, their names are text.
static void append(const struct llama_vocab *vocab, const char *text, size_t bytes, bool is_template) {
    int32_t count = llama_tokenize(vocab, text, (int32_t)bytes, tokens + length, CONTEXT - length,
                                   length == 0, is_template);
    if (count < 0) fail("the prompt is longer than the context");
    length += count;
}

static void write_prompt(const struct llama_model *model, const char *prompt) {
    const struct llama_vocab *vocab = llama_model_get_vocab(model);
    const llama_chat_message message = {"user", "@PROMPT@"};
    char turn[4096] = "";
    llama_chat_apply_template(llama_model_chat_template(model, NULL), &message, 1, true, turn, sizeof turn - 1);
    const char *gap = strstr(turn, message.content);
    if (!gap) fail("llama.cpp does not know this model's chat template");
    const char *rest = gap + strlen(message.content);
    append(vocab, turn, (size_t)(gap - turn), true);
    append(vocab, prompt, strlen(prompt), false);
    append(vocab, rest, strlen(rest), true);
}

static void log_errors(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

int main(int argc, char **argv) {
    if (argc != 4) fail("usage: answer MODEL.gguf SCHEMA PROMPT");
    mw_grammar *grammar;
    check(mw_grammar_json_schema(argv[2], "{\"bare\": true}", &grammar));
    const char *warning;
    for (size_t i = 0; (warning = mw_grammar_warning(grammar, i, NULL)); i++) {
        fprintf(stderr, "warning: %s\n", warning);
    }

    llama_log_set(log_errors, NULL);
    ggml_backend_load_all();
    struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    if (!model) fail("the model cannot be loaded");
    const struct llama_vocab *vocab = llama_model_get_vocab(model);
    struct llama_context_params settings = llama_context_default_params();
    settings.n_ctx = settings.n_batch = CONTEXT;
    if (getenv("LLAMA_ARG_THREADS")) settings.n_threads = settings.n_threads_batch = atoi(getenv("LLAMA_ARG_THREADS"));
    struct llama_context *context = llama_init_from_model(model, settings);
    if (!context) fail("the context cannot be made");

    struct llama_sampler *constraint, *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
    check(mw_llama_sampler_new(vocab, NULL, grammar, &constraint));
    llama_sampler_chain_add(chain, constraint);
    llama_sampler_chain_add(chain, llama_sampler_init_greedy());

    write_prompt(model, argv[3]);
    const int32_t start = length;
    for (int32_t read = 0;; read = length++) {
        if (length == CONTEXT) fail("the answer does not fit in the context");
        if (llama_decode(context, llama_batch_get_one(tokens + read, length - read))) fail("the model failed");
        tokens[length] = llama_sampler_sample(chain, context, -1);
        if (llama_vocab_is_eog(vocab, tokens[length])) break;
    }
    if (mw_llama_sampler_failure(constraint)) fail(mw_llama_sampler_failure(constraint));
    for (int32_t i = start; i < length; i++) {
        char piece[1024];
        int32_t bytes = llama_token_to_piece(vocab, tokens[i], piece, sizeof piece, 0, false);
        if (bytes < 0) fail("a token is too long to print");
        fwrite(piece, 1, (size_t)bytes, stdout);
    }
    putchar('\n');

    llama_sampler_free(chain);
    llama_free(context);
    llama_model_free(model);
    mw_grammar_free(grammar);
    return 0;
}
