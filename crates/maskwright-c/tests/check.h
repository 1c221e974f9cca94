// Assertions that say where they failed.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "maskwright.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) require(condition, #condition, __FILE__, __LINE__)
#define OK(call) expect(call, MW_ERROR_NONE, "", __FILE__, __LINE__)
#define FAILS(call, kind, words) expect(call, MW_ERROR_##kind, words, __FILE__, __LINE__)

static inline void require(bool holds, const char *text, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: %s\n", file, line, text);
    exit(1);
}

static inline void expect(mw_error *error, mw_error_kind kind, const char *words, const char *file, int line) {
    const char *message = mw_error_message(error);
    require(mw_error_get_kind(error) == kind && strstr(message, words), error ? message : "no error", file, line);
    mw_error_free(error);
}

static inline bool has(const uint32_t *row, uint32_t id) { return row[id / 32] >> id % 32 & 1; }
