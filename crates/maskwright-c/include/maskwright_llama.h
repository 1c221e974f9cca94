// A llama_sampler that keeps llama.cpp's output within a maskwright grammar. It needs no patch to libllama,
// and compiles as C11 or C++. The rules at the top of maskwright.h hold here too.
//
// Put the sampler first in a chain: after top-k, none of the candidates that are left may be allowed.
// Give it only generated tokens, not the prompt's. One thread at a time may use a sampler.

#ifndef MASKWRIGHT_LLAMA_H
#define MASKWRIGHT_LLAMA_H

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "llama.h"
#include "maskwright.h"

// Names that end with an underscore are not for callers.

// Up to this many candidates are tried one by one, which is quicker than a mask.
#define MW_LLAMA_FEW_ 4

struct mw_llama_state_ {
    const struct llama_vocab *vocab;
    mw_matcher *matcher;
    mw_error *failure;
    uint32_t *row;
    size_t words;
};

// Like the library itself, this aborts when memory runs out.
static inline void *mw_llama_zeros_(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) abort();
    return memory;
}

// Makes a masker for a model's vocabulary. Every end-of-generation token is a stop token, and control
// tokens are never text. `options` are those of mw_masker_new.
static inline mw_error *mw_llama_masker_new(const struct llama_vocab *vocab, const char *options,
                                            mw_masker **out) {
    if (out) *out = NULL;
    if (!vocab) return mw_error_new("vocab is NULL");
    size_t count = (size_t)llama_vocab_n_tokens(vocab);
    mw_bytes *texts = (mw_bytes *)mw_llama_zeros_(count, sizeof *texts);
    uint32_t *stops = (uint32_t *)mw_llama_zeros_(count, sizeof *stops);
    uint32_t *specials = (uint32_t *)mw_llama_zeros_(count, sizeof *specials);
    mw_tokens tokens = {texts, count, stops, 0, specials, 0, 0, NULL, NULL};
    for (uint32_t id = 0; id < count; id++) {
        // Given no room, llama.cpp returns minus the length. A control token has a name and no text.
        char none;
        int32_t length = -llama_token_to_piece(vocab, (llama_token)id, &none, 0, 0, true);
        char *text = (char *)mw_llama_zeros_((size_t)length, 1);
        llama_token_to_piece(vocab, (llama_token)id, text, length, 0, true);
        texts[id].data = (const uint8_t *)text;
        texts[id].length = (size_t)length;
        if (!llama_token_to_piece(vocab, (llama_token)id, &none, 0, 0, false)) {
            specials[tokens.special_count++] = id;
        }
        if (llama_vocab_is_eog(vocab, (llama_token)id)) stops[tokens.stop_count++] = id;
    }
    mw_vocabulary *vocabulary;
    mw_error *error = mw_vocabulary_new(&tokens, &vocabulary);
    if (!error) error = mw_masker_new(vocabulary, options, out);
    mw_vocabulary_free(vocabulary);
    for (size_t id = 0; id < count; id++) free((void *)(uintptr_t)texts[id].data);
    free(texts);
    free(stops);
    free(specials);
    return error;
}

static inline const char *mw_llama_name_(const struct llama_sampler *sampler) {
    (void)sampler;
    return "maskwright";
}

static inline void mw_llama_accept_(struct llama_sampler *sampler, llama_token token) {
    struct mw_llama_state_ *state = (struct mw_llama_state_ *)sampler->ctx;
    bool accepted;
    if (state->failure) return;
    state->failure = mw_matcher_accept_token(state->matcher, (uint32_t)token, &accepted);
    if (!state->failure && !accepted) {
        state->failure = mw_error_new("the sampler was given a token that the grammar forbids; "
                                      "put it first in the chain, and do not give it the prompt");
    }
}

static inline void mw_llama_apply_(struct llama_sampler *sampler, llama_token_data_array *candidates) {
    struct mw_llama_state_ *state = (struct mw_llama_state_ *)sampler->ctx;
    llama_token_data *next = candidates->data, *end = next + candidates->size;
    const uint32_t size = (uint32_t)llama_vocab_n_tokens(state->vocab), *row = state->row;
    candidates->sorted = false;
    if (candidates->size <= MW_LLAMA_FEW_) {
        for (; next < end && !state->failure; next++) {
            uint32_t id = (uint32_t)next->id;
            size_t valid = 0;
            if (id < size) state->failure = mw_matcher_validate_tokens(state->matcher, &id, 1, &valid);
            if (!valid) next->logit = -INFINITY;
        }
    } else if (!state->failure) {
        state->failure = mw_matcher_fill_bitmask(state->matcher, state->row, state->words);
        for (next = state->failure ? end : next; next < end; next++) {
            uint32_t id = (uint32_t)next->id;
            if (id >= size || !(row[id / 32] >> id % 32 & 1)) next->logit = -INFINITY;
        }
    }
    // A sampler cannot return an error. It ends the output instead, and never lets it run on unconstrained.
    for (next = candidates->data; state->failure && next < end; next++) {
        next->logit = llama_vocab_is_eog(state->vocab, next->id) ? 0.0f : -INFINITY;
    }
}

static inline void mw_llama_reset_(struct llama_sampler *sampler) {
    struct mw_llama_state_ *state = (struct mw_llama_state_ *)sampler->ctx;
    mw_error_free(state->failure);
    state->failure = mw_matcher_reset(state->matcher);
}

static inline void mw_llama_free_(struct llama_sampler *sampler) {
    struct mw_llama_state_ *state = (struct mw_llama_state_ *)sampler->ctx;
    mw_matcher_free(state->matcher);
    mw_error_free(state->failure);
    free(state->row);
    free(state);
}

static inline struct llama_sampler *mw_llama_clone_(const struct llama_sampler *sampler);

// The sampler takes `matcher` and `failure`.
static inline struct llama_sampler *mw_llama_wrap_(const struct llama_vocab *vocab, mw_matcher *matcher,
                                                   mw_error *failure) {
    // The later slots serve sampling on a GPU. Their number differs between releases, and they stay zero.
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#endif
    static struct llama_sampler_i slots = {mw_llama_name_,  mw_llama_accept_, mw_llama_apply_,
                                           mw_llama_reset_, mw_llama_clone_,  mw_llama_free_};
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif
    struct mw_llama_state_ *state = (struct mw_llama_state_ *)mw_llama_zeros_(1, sizeof *state);
    state->vocab = vocab;
    state->matcher = matcher;
    state->failure = failure;
    state->words = ((size_t)llama_vocab_n_tokens(vocab) + 31) / 32;
    state->row = (uint32_t *)mw_llama_zeros_(state->words, sizeof *state->row);
    return llama_sampler_init(&slots, state);
}

static inline struct llama_sampler *mw_llama_clone_(const struct llama_sampler *sampler) {
    const struct mw_llama_state_ *state = (const struct mw_llama_state_ *)sampler->ctx;
    mw_matcher *fork;
    mw_error *failure = mw_matcher_fork(state->matcher, &fork);
    if (!failure && state->failure) failure = mw_error_new(mw_error_message(state->failure));
    return mw_llama_wrap_(state->vocab, fork, failure);
}

// Makes a sampler for `grammar`. Free it with llama_sampler_free, or add it to a chain, which then owns it.
// `vocab` must outlive it. `masker` is one from mw_llama_masker_new for the same vocabulary, or NULL to
// make one for this sampler alone, which takes longer than all the rest.
static inline mw_error *mw_llama_sampler_new(const struct llama_vocab *vocab, const mw_masker *masker,
                                             const mw_grammar *grammar, struct llama_sampler **out) {
    if (!out) return mw_error_new("the output argument is NULL");
    *out = NULL;
    if (!vocab) return mw_error_new("vocab is NULL");
    mw_masker *own = NULL;
    mw_compiled *compiled = NULL;
    mw_matcher *matcher = NULL;
    mw_error *error = masker ? NULL : mw_llama_masker_new(vocab, "{\"threads\": 1}", &own);
    if (!error && masker && mw_masker_size(masker) != (size_t)llama_vocab_n_tokens(vocab)) {
        error = mw_error_new("the masker was made for another vocabulary");
    }
    if (!error) error = mw_masker_compile(masker ? masker : own, grammar, &compiled);
    if (!error) error = mw_matcher_new(compiled, NULL, 0, &matcher);
    if (!error) *out = mw_llama_wrap_(vocab, matcher, NULL);
    mw_compiled_free(compiled);
    mw_masker_free(own);
    return error;
}

static inline struct mw_llama_state_ *mw_llama_state_of_(const struct llama_sampler *sampler) {
    bool is_ours = sampler && !strcmp(llama_sampler_name(sampler), mw_llama_name_(sampler));
    return is_ours ? (struct mw_llama_state_ *)sampler->ctx : NULL;
}

// Why the sampler ended the output early, or NULL if it did not. Check this after every output: the text of
// one that was ended so is not valid. The string lasts until the sampler is reset or freed.
static inline const char *mw_llama_sampler_failure(const struct llama_sampler *sampler) {
    const struct mw_llama_state_ *state = mw_llama_state_of_(sampler);
    if (!state) return "this is not a maskwright sampler; take that out of its chain with llama_sampler_chain_get";
    return state->failure ? mw_error_message(state->failure) : NULL;
}

// The sampler's matcher, for a budget or a rollback, or NULL for any other sampler. It remains the sampler's.
static inline mw_matcher *mw_llama_sampler_matcher(struct llama_sampler *sampler) {
    struct mw_llama_state_ *state = mw_llama_state_of_(sampler);
    return state ? state->matcher : NULL;
}

#endif  // MASKWRIGHT_LLAMA_H
