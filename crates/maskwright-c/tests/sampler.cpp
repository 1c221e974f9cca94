// The sampler in a stock libllama, beside llama.cpp's own grammar sampler.
//
//   sampler MODEL.gguf STEM...
//
// For each stem, both follow STEM.txt under STEM.gbnf. Their masks must agree, and their times are printed.
#include <algorithm>
#include <chrono>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "check.h"
#include "maskwright_llama.h"

using Candidates = std::vector<llama_token_data>;
static const llama_vocab *vocab;

static std::vector<llama_token> tokenize(const std::string &text) {
    std::vector<llama_token> tokens(text.size() + 1);
    tokens.resize(llama_tokenize(vocab, text.data(), text.size(), tokens.data(), tokens.size(), false, false));
    return tokens;
}

static Candidates everything() {
    Candidates all;
    for (llama_token id = 0; id < llama_vocab_n_tokens(vocab); id++) all.push_back({id, 1.0f, 0.0f});
    return all;
}

// Returns the microseconds that it took.
static double apply(llama_sampler *sampler, Candidates &candidates) {
    llama_token_data_array array = {candidates.data(), candidates.size(), -1, false};
    auto start = std::chrono::steady_clock::now();
    llama_sampler_apply(sampler, &array);
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

static std::vector<llama_token> allowed(llama_sampler *sampler, Candidates candidates = everything()) {
    std::vector<llama_token> ids;
    apply(sampler, candidates);
    for (auto &it : candidates) if (it.logit != -INFINITY) ids.push_back(it.id);
    return ids;
}

static llama_token choose(llama_sampler *chain) {
    Candidates all = everything();
    llama_token_data_array array = {all.data(), all.size(), -1, false};
    llama_sampler_apply(chain, &array);
    llama_sampler_accept(chain, array.data[array.selected].id);
    return array.data[array.selected].id;
}

static void test_sampler(const mw_masker *masker) {
    mw_grammar *grammar;
    llama_sampler *sampler, *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
    const std::vector<llama_token> one = tokenize("1"), comma = tokenize(",");
    OK(mw_grammar_token("<no such token>", &grammar));
    FAILS(mw_llama_sampler_new(vocab, masker, grammar, &sampler), GRAMMAR, "no such token");
    CHECK(!sampler);
    FAILS(mw_llama_sampler_new(vocab, masker, NULL, &sampler), ARGUMENT, "grammar is NULL");
    FAILS(mw_llama_sampler_new(NULL, masker, grammar, &sampler), ARGUMENT, "vocab is NULL");
    FAILS(mw_llama_sampler_new(vocab, masker, grammar, NULL), ARGUMENT, "is NULL");
    mw_grammar_free(grammar);

    OK(mw_grammar_regex("1(,1)*", NULL, &grammar));
    OK(mw_llama_sampler_new(vocab, NULL, grammar, &sampler));
    mw_grammar_free(grammar);
    OK(mw_matcher_set_budget(mw_llama_sampler_matcher(sampler), 2));
    llama_sampler_chain_add(chain, sampler);
    llama_sampler_chain_add(chain, llama_sampler_init_top_k(5));
    llama_sampler_chain_add(chain, llama_sampler_init_dist(0));
    CHECK(mw_llama_sampler_failure(chain) && !mw_llama_sampler_matcher(chain));

    // Candidates come in any order and number.
    Candidates reversed = everything();
    std::reverse(reversed.begin(), reversed.end());
    reversed.push_back({-1, 1, 0});
    CHECK(allowed(sampler, reversed) == one);
    CHECK(allowed(sampler, {{comma[0], 1, 0}, {one[0], 1, 0}, {1 << 30, 1, 0}}) == one && allowed(sampler, {}).empty());

    CHECK(choose(chain) == one[0]);
    llama_sampler *clone = llama_sampler_clone(chain);
    llama_sampler_reset(chain);
    CHECK(llama_vocab_is_eog(vocab, choose(clone)) && choose(chain) == one[0]);
    CHECK(!mw_llama_sampler_failure(llama_sampler_chain_get(clone, 0)));
    llama_sampler_free(clone);

    // After a forbidden token only the end is left, and a clone knows why.
    llama_sampler_reset(chain);
    llama_sampler_accept(chain, comma[0]);
    clone = llama_sampler_clone(sampler);
    CHECK(strstr(mw_llama_sampler_failure(clone), "forbids") && allowed(clone, {{one[0], 1, 0}}).empty());
    CHECK(llama_vocab_is_eog(vocab, choose(chain)));
    llama_sampler_reset(chain);
    CHECK(!mw_llama_sampler_failure(sampler) && choose(chain) == one[0]);
    llama_sampler_free(clone);
    llama_sampler_free(chain);
}

static std::string read(const std::string &path) {
    std::ifstream file(path);
    CHECK(file.good());
    return (std::stringstream() << file.rdbuf()).str();
}

// llama.cpp lets text match a control token's name, and is more lenient about parts of characters.
static bool is_comparable(llama_token id) {
    char text[1024];
    int32_t length = llama_token_to_piece(vocab, id, text, sizeof text, 0, false);
    bool is_ascii = length > 0 && std::all_of(text, text + length, [](char c) { return (signed char)c > 0; });
    return is_ascii || llama_vocab_is_eog(vocab, id);
}

static void compare(const mw_masker *masker, const std::string &stem) {
    const std::string source = read(stem + ".gbnf");
    mw_grammar *grammar;
    llama_sampler *samplers[] = {NULL, llama_sampler_init_grammar(vocab, source.c_str(), "root")};
    OK(mw_grammar_gbnf(source.c_str(), NULL, &grammar));
    OK(mw_llama_sampler_new(vocab, masker, grammar, &samplers[0]));
    mw_grammar_free(grammar);
    const std::vector<llama_token> tokens = tokenize(read(stem + ".txt"));
    const Candidates all = everything();
    double full[2] = {0, 0}, single[2] = {0, 0};
    for (llama_token token : tokens) {
        Candidates masked[2];
        for (int i = 0; i < 2; i++) {
            Candidates sampled = {{token, 1, 0}};
            single[i] += apply(samplers[i], sampled) / tokens.size();
            CHECK(sampled[0].logit == 1);
            full[i] += apply(samplers[i], masked[i] = all) / tokens.size();
            llama_sampler_accept(samplers[i], token);
        }
        for (auto &it : all) CHECK(masked[0][it.id].logit == masked[1][it.id].logit || !is_comparable(it.id));
    }
    CHECK(!mw_llama_sampler_failure(samplers[0]));
    printf("%s: %zu masks agree. Mean us, ours and llama.cpp's: %.0f and %.0f for all %zu tokens, %.2f and %.2f for one\n",
           stem.substr(stem.rfind('/') + 1).c_str(), tokens.size(), full[0], full[1], all.size(), single[0], single[1]);
    for (llama_sampler *sampler : samplers) llama_sampler_free(sampler);
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    llama_log_set([](ggml_log_level, const char *, void *) {}, NULL);
    llama_model_params settings = llama_model_default_params();
    settings.vocab_only = true;
    llama_model *model = llama_model_load_from_file(argv[1], settings);
    CHECK(model);
    vocab = llama_model_get_vocab(model);
    mw_masker *masker;
    OK(mw_llama_masker_new(vocab, NULL, &masker));
    test_sampler(masker);
    for (int i = 2; i < argc; i++) compare(masker, argv[i]);
    mw_masker_free(masker);
    llama_model_free(model);
    puts("sampler: passed");
}
