// maskwright: which tokens keep a language model's output valid. The manual is docs/c.md.
//
// These rules hold for every function, unless its own comment says more.
//
// Errors     A function that can fail returns NULL on success, and otherwise an error, which the caller
//            frees with mw_error_free. It has then changed nothing but its outputs: a handle is set to
//            NULL, a number to 0 and a flag to false. A null pointer where one is needed is such an error.
// Ownership  Arguments are borrowed for the call, and whatever is kept is copied or shared. A new handle
//            belongs to the caller, who frees it once, with the function for its type. Handles may be
//            freed in any order, and freeing NULL does nothing.
// Threads    Any number of threads may use a vocabulary, grammar, masker, compiled grammar or error at
//            once. A matcher may move between threads, but a call that finds it in use fails with
//            MW_ERROR_IN_USE. No handle may be freed while a call is using it.
// Text       Strings are UTF-8 and end with a zero byte. An array may be NULL if its count is 0.
// Bitmasks   Token t is allowed if bit t % 32 of word t / 32 of a row is set.

#ifndef MASKWRIGHT_H
#define MASKWRIGHT_H

// Made by cbindgen from crates/maskwright-c/src. To renew it: MASKWRIGHT_WRITE_HEADER=1 cargo test -p maskwright-c

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// For a repetition or a text without an upper bound.
#define MW_UNBOUNDED 4294967295

// The class of an error. Later versions may add others.
typedef enum mw_error_kind {
  // There is no error: the pointer is NULL.
  MW_ERROR_NONE = 0,
  // An argument makes no sense, such as a null pointer or a token id out of range.
  MW_ERROR_ARGUMENT = 1,
  // A constraint or its options are malformed, or nothing satisfies it.
  MW_ERROR_GRAMMAR = 2,
  // A constraint is well formed, but cannot be enforced.
  MW_ERROR_UNSUPPORTED = 3,
  // A limit was passed, in compiling or in matching.
  MW_ERROR_LIMIT = 4,
  // No valid output fits a token budget.
  MW_ERROR_BUDGET = 5,
  // Another call is using the matcher.
  MW_ERROR_IN_USE = 6,
  // A bug in this library. Free the matchers that the call was given.
  MW_ERROR_INTERNAL = 7,
} mw_error_kind;

// A grammar that is prepared for one vocabulary. Any number of matchers may share it.
typedef struct mw_compiled mw_compiled;

// Why a call failed. Its strings last until it is freed.
typedef struct mw_error mw_error;

// A constraint. It knows no vocabulary.
typedef struct mw_grammar mw_grammar;

// Compiles grammars for one vocabulary, and owns their token tables and a pool of threads.
typedef struct mw_masker mw_masker;

// Follows one output through a compiled grammar, and says which tokens may come next.
typedef struct mw_matcher mw_matcher;

// What each token id means.
typedef struct mw_vocabulary mw_vocabulary;

// The tokens that are proposed for one matcher.
typedef struct mw_draft {
  // An id outside the vocabulary is not valid, and is no error, so it may serve as padding.
  const uint32_t *ids;
  size_t count;
  // NULL for a chain. For a tree, the index of the earlier token that each one follows, or -1.
  const int32_t *parents;
} mw_draft;

// Bytes that someone else owns. They may hold zeros, and need not end with one.
typedef struct mw_bytes {
  const uint8_t *data;
  size_t length;
} mw_bytes;

// A model's tokenizer. It adds no leading space or start token, and reads the names of special tokens
// as ordinary text. `text` has `length` bytes and no zero after them, and `ids` has room for `length`
// ids. It returns how many it wrote, or SIZE_MAX if it fails.
//
// It runs on the threads that call mw_matcher_forced_tokens and mw_matcher_draft, so perhaps on several
// at once. It must not throw or jump out.
typedef size_t (*mw_encoder)(void *user_data, const char *text, size_t length, uint32_t *ids);

// What a vocabulary is made from. Leave the fields that you do not need zero.
typedef struct mw_tokens {
  // The bytes that each id adds to the output, or its name if it is special.
  const struct mw_bytes *tokens;
  size_t token_count;
  // The ids that end an output. There must be one at least. They are special.
  const uint32_t *stop_ids;
  size_t stop_count;
  // The ids of control tokens, which are never text.
  const uint32_t *special_ids;
  size_t special_count;
  // The width of the logits, if that is more than `token_count`.
  size_t size;
  // Without one, there are no forced tokens and no drafts.
  mw_encoder encode;
  // Passed to `encode`. It must stay valid until the last call on a matcher of this vocabulary.
  void *user_data;
} mw_tokens;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0". The string is static.
const char *mw_version(void);

// Fills row i of `bitmask`, which has `count` rows of `words` words, from matchers[i], on the masker's
// threads where that is faster. The row of a NULL matcher allows every token.
//
// In all batch calls, a matcher that fails, as by passing a limit, does not hold up the others. The
// first such error is returned, and `failed`, which is NULL or has `count` flags, marks them all. Their
// rows allow no token. After an error with no flag set, no matcher was served.
struct mw_error *mw_masker_fill_bitmasks(const struct mw_masker *masker,
                                         struct mw_matcher *const *matchers,
                                         size_t count,
                                         uint32_t *bitmask,
                                         size_t words,
                                         bool *failed);

// Gives ids[i] to matchers[i], and tells in accepted[i] whether it was taken. A NULL matcher takes any.
struct mw_error *mw_masker_accept_tokens(const struct mw_masker *masker,
                                         struct mw_matcher *const *matchers,
                                         size_t count,
                                         const uint32_t *ids,
                                         bool *accepted,
                                         bool *failed);

// Fills the masks that verify drafts, tells in valid[i] how many tokens of drafts[i] are valid, and
// leaves the matchers as they were.
//
// A draft of n tokens has n + 1 rows of `bitmask`, after those of the draft before: its matcher's own
// mask, then the mask after each token. `rows` is how many the bitmask has. The row after a token that
// is not valid allows every token, as do all rows of a NULL matcher, whose whole draft is valid.
struct mw_error *mw_masker_fill_draft_bitmasks(const struct mw_masker *masker,
                                               struct mw_matcher *const *matchers,
                                               size_t count,
                                               const struct mw_draft *drafts,
                                               uint32_t *bitmask,
                                               size_t rows,
                                               size_t words,
                                               size_t *valid,
                                               bool *failed);

// Makes an error of the kind MW_ERROR_ARGUMENT, for a layer over this library. The message is copied.
struct mw_error *mw_error_new(const char *message);

// The class of `error`, which may be NULL.
enum mw_error_kind mw_error_get_kind(const struct mw_error *error);

// The place, the cause and the way out, fit to show to whoever wrote the constraint. Empty for NULL.
const char *mw_error_message(const struct mw_error *error);

// The place in a JSON document, such as "#/properties/name", or NULL if there is none.
const char *mw_error_pointer(const struct mw_error *error);

// The line in a constraint's text, from 1, or 0 if there is none.
size_t mw_error_line(const struct mw_error *error);

// The column in that line, in characters from 1, or 0 if there is none.
size_t mw_error_column(const struct mw_error *error);

// Frees an error.
void mw_error_free(struct mw_error *error);

// The JSON texts that satisfy `schema`. `options` is NULL or a JSON object, such as
// {"bare": true, "whitespace": "compact", "limits": {"nesting": 64}}.
struct mw_error *mw_grammar_json_schema(const char *schema, const char *options, struct mw_grammar **out);

// The texts that a structural tag describes, such as tool calls within free text. `tag` is JSON, and
// `options` are those of mw_grammar_json_schema, for the schemas in it. Here "bare" is true by default.
struct mw_error *mw_grammar_structural_tag(const char *tag, const char *options, struct mw_grammar **out);

// The texts that match all of `pattern`. `limits` is NULL or a JSON object, such as {"nesting": 64}.
struct mw_error *mw_grammar_regex(const char *pattern, const char *limits, struct mw_grammar **out);

// The texts of the rule `root` of a GBNF grammar. `limits` is as for mw_grammar_regex.
struct mw_error *mw_grammar_gbnf(const char *text, const char *limits, struct mw_grammar **out);

// The texts of the rule `start` of a Lark grammar. `limits` is as for mw_grammar_regex.
struct mw_error *mw_grammar_lark(const char *text, const char *limits, struct mw_grammar **out);

// Exactly this text.
struct mw_error *mw_grammar_literal(const char *text, struct mw_grammar **out);

// Exactly one of these texts.
struct mw_error *mw_grammar_choice(const char *const *texts, size_t count, struct mw_grammar **out);

// The one token that has this name, or this text. Compiling fails if the vocabulary has none.
struct mw_error *mw_grammar_token(const char *name, struct mw_grammar **out);

// The token with this id.
struct mw_error *mw_grammar_token_id(uint32_t id, struct mw_grammar **out);

// Any text that contains none of `excluding`, and has at most `max_tokens` tokens or MW_UNBOUNDED.
struct mw_error *mw_grammar_text(const char *const *excluding,
                                 size_t count,
                                 uint32_t max_tokens,
                                 struct mw_grammar **out);

// Each of `parts` in turn. The parts remain the caller's.
struct mw_error *mw_grammar_sequence(const struct mw_grammar *const *parts,
                                     size_t count,
                                     struct mw_grammar **out);

// Any one of `parts`. The parts remain the caller's.
struct mw_error *mw_grammar_any_of(const struct mw_grammar *const *parts,
                                   size_t count,
                                   struct mw_grammar **out);

// `body`, from `min` to `max` times. `max` may be MW_UNBOUNDED. The body remains the caller's.
struct mw_error *mw_grammar_repeat(const struct mw_grammar *body,
                                   uint32_t min,
                                   uint32_t max,
                                   struct mw_grammar **out);

// The warning at `index`, from 0, or NULL past the last: what was read as meant, can never be written
// or was dropped. If `code` is not NULL, it gets the warning's class, such as "dropped". Both strings
// last as long as `grammar`.
const char *mw_grammar_warning(const struct mw_grammar *grammar, size_t index, const char **code);

// Tells whether `text` is a whole output of `grammar`.
struct mw_error *mw_grammar_accepts(const struct mw_grammar *grammar,
                                    const uint8_t *text,
                                    size_t length,
                                    bool *out);

// Frees a grammar.
void mw_grammar_free(struct mw_grammar *grammar);

// Makes a masker. Keep one for each model. `options` is NULL or a JSON object, such as
// {"threads": 4, "cache_bytes": 134217728, "limits": {"mask_work": 1000000}}.
struct mw_error *mw_masker_new(const struct mw_vocabulary *vocabulary,
                               const char *options,
                               struct mw_masker **out);

// The number of ids in the masker's vocabulary, or 0 for NULL.
size_t mw_masker_size(const struct mw_masker *masker);

// Frees a masker. What it compiled remains usable.
void mw_masker_free(struct mw_masker *masker);

// Prepares `grammar` for the masker's vocabulary. Fails if that cannot write any output of it.
struct mw_error *mw_masker_compile(const struct mw_masker *masker,
                                   const struct mw_grammar *grammar,
                                   struct mw_compiled **out);

// Frees a compiled grammar. Its matchers remain usable.
void mw_compiled_free(struct mw_compiled *compiled);

// Sets each logit whose bit in `row` is clear, or lies past its end, to negative infinity.
struct mw_error *mw_apply_bitmask_f32(float *logits, size_t count, const uint32_t *row, size_t words);

// The same, for the bits of IEEE 754 half-precision numbers.
struct mw_error *mw_apply_bitmask_f16(uint16_t *logits, size_t count, const uint32_t *row, size_t words);

// The same, for the bits of bfloat16 numbers.
struct mw_error *mw_apply_bitmask_bf16(uint16_t *logits, size_t count, const uint32_t *row, size_t words);

// Makes a matcher at the start of a new output. `stop_ids`, of which there may be none, end this
// output as the vocabulary's own stop tokens do, and are never text.
struct mw_error *mw_matcher_new(const struct mw_compiled *compiled,
                                const uint32_t *stop_ids,
                                size_t stop_count,
                                struct mw_matcher **out);

// Makes an independent matcher with the same history and budget.
struct mw_error *mw_matcher_fork(struct mw_matcher *matcher, struct mw_matcher **out);

// Frees a matcher.
void mw_matcher_free(struct mw_matcher *matcher);

// Writes the tokens that may come next to all of `row`, which needs a bit for each id of the
// vocabulary. Once the output is finished, only stop tokens may. After an error, do not use the row.
struct mw_error *mw_matcher_fill_bitmask(struct mw_matcher *matcher, uint32_t *row, size_t words);

// Adds a token to the output if it may come next, and tells whether it did.
struct mw_error *mw_matcher_accept_token(struct mw_matcher *matcher, uint32_t id, bool *accepted);

// Adds bytes to the output if they may all come next, and tells whether it did. It fails under a
// budget, since bytes have no token count.
struct mw_error *mw_matcher_accept_bytes(struct mw_matcher *matcher,
                                         const uint8_t *bytes,
                                         size_t length,
                                         bool *accepted);

// Tells how many of `ids`, from the first, would be accepted one after another. Changes nothing.
struct mw_error *mw_matcher_validate_tokens(struct mw_matcher *matcher,
                                            const uint32_t *ids,
                                            size_t count,
                                            size_t *valid);

// Undoes the last `count` accept calls that succeeded.
struct mw_error *mw_matcher_rollback(struct mw_matcher *matcher, size_t count);

// Goes back to the start of a new output, with the budget that it had there.
struct mw_error *mw_matcher_reset(struct mw_matcher *matcher);

// From here on, steers so that a valid output and its stop token take at most `max_tokens` more tokens.
// If they cannot, it fails with MW_ERROR_BUDGET, and the message says how many would do.
struct mw_error *mw_matcher_set_budget(struct mw_matcher *matcher, size_t max_tokens);

// Tells whether the budget narrowed a mask on the way here, so that it may have shortened the output.
struct mw_error *mw_matcher_budget_was_binding(struct mw_matcher *matcher, bool *out);

// Tells whether the output is valid as it stands, so that a stop token may come.
struct mw_error *mw_matcher_is_complete(struct mw_matcher *matcher, bool *out);

// Tells whether a stop token has been accepted.
struct mw_error *mw_matcher_is_finished(struct mw_matcher *matcher, bool *out);

// Writes the bytes that every valid output goes on with, at most `capacity` of them, and tells how many
// it wrote. Changes nothing.
struct mw_error *mw_matcher_forced_bytes(struct mw_matcher *matcher,
                                         uint8_t *bytes,
                                         size_t capacity,
                                         size_t *written);

// Writes the tokens that must come next, as the vocabulary's encoder splits them, at most `capacity` of
// them, and tells how many it wrote. Changes nothing.
struct mw_error *mw_matcher_forced_tokens(struct mw_matcher *matcher,
                                          uint32_t *ids,
                                          size_t capacity,
                                          size_t *written);

// Writes up to `capacity` tokens that are likely to come next, for the model to verify, and tells how
// many it wrote. `context` is text that the output may copy from, such as the prompt. Changes nothing.
struct mw_error *mw_matcher_draft(struct mw_matcher *matcher,
                                  const uint8_t *context,
                                  size_t context_length,
                                  uint32_t *ids,
                                  size_t capacity,
                                  size_t *written);

// Makes a vocabulary. The tokens are copied.
struct mw_error *mw_vocabulary_new(const struct mw_tokens *tokens, struct mw_vocabulary **out);

// The number of ids, padding included, or 0 for NULL. A row of a bitmask has (size + 31) / 32 words.
size_t mw_vocabulary_size(const struct mw_vocabulary *vocabulary);

// A token's bytes, or its name if it is special. They last as long as `vocabulary`. Padding, an id out
// of range and a NULL vocabulary give none.
struct mw_bytes mw_vocabulary_token(const struct mw_vocabulary *vocabulary, uint32_t id);

// Frees a vocabulary.
void mw_vocabulary_free(struct mw_vocabulary *vocabulary);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MASKWRIGHT_H */
