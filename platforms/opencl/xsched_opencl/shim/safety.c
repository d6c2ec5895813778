/* Decides from a program's text whether slices could change its results.
 *
 * We have no preprocessor that knows the device, so this reads every branch, every macro and every
 * file that an #include could mean. In doubt it says no: a wrong result is worse than a delay. */
#include "program.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

enum { MAX_FILES = 512, MAX_FILE_BYTES = 16 << 20, MAX_FOLDERS = 64, MAX_NESTING = 32 };

/* What the prelude redefines. */
#define ASSEMBLY "asm __asm __asm__"
#define REPLACED                                                                                   \
    "get_global_* get_local_id get_local_size get_group_id get_num_groups get_work_dim "           \
    "xsched_* XSCHED_* " ASSEMBLY

typedef struct {
    bool judges; /* otherwise it only follows includes */
    const char *why;
    Digest surroundings;
    bool has_atomics, has_global_fences, rereads_memory, has_loops, sees_groups, has_variables;
    char *folders[MAX_FOLDERS];
    size_t folder_count, file_count, nesting;
    struct {
        dev_t device;
        ino_t inode;
    } files[MAX_FILES];
} Scan;

typedef struct {
    const char *text;
    size_t length;
} Token;

/* Where a token stands. A directive gets a fresh one. */
typedef struct {
    Token previous;
    int parentheses, braces;
    bool in_condition, after_condition;
    bool may_be_variable, is_constant, is_settled; /* of the declaration at program scope */
} Place;

static bool is_name(Token token) {
    return token.length && (isalpha(*token.text) || *token.text == '_');
}

/* `words` is separated by spaces. One that ends in * is a prefix. */
static bool is_any(Token token, const char *words) {
    for (size_t length; (length = strcspn(words, " ")); words += length + !!words[length]) {
        bool prefix = length > 1 && words[length - 1] == '*';
        if (prefix ? token.length >= length - 1 && !memcmp(token.text, words, length - 1)
                   : token.length == length && !memcmp(token.text, words, length))
            return true;
    }
    return false;
}

/* The next token, which is a line's end too. Its length is 0 at the end of the text. */
static Token next_token(const char **cursor) {
    const char *at = *cursor;
    for (;;) {
        at += strspn(at, " \t\f\v");
        if (at[0] == '/' && at[1] == '/')
            at += strcspn(at, "\n");
        else if (at[0] == '/' && at[1] == '*')
            at = strstr(at + 2, "*/") ? strstr(at + 2, "*/") + 2 : at + strlen(at);
        else
            break;
    }
    const char *end = at + (*at != 0);
    if (isalnum((unsigned char)*at) || *at == '_') {
        while (isalnum((unsigned char)*end) || *end == '_') end++;
    } else if (*at == '"' || *at == '\'') {
        while (*end && *end != *at && *end != '\n') end += 1 + (*end == '\\' && end[1]);
        end += *end == *at;
    }
    *cursor = end;
    return (Token){at, end - at};
}

static Token peek(const char *cursor) { return next_token(&cursor); }

/* Does what a compiler does before it looks for tokens. */
static void normalize_lines(char *text) {
    char *to = text;
    const char *from = text + (strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0);
    while (*from) {
        size_t splice = *from == '\\' ? 1 + strspn(from + 1, " \t\f\v") : 0;
        if (from[splice] == '\r' || from[splice] == '\n') {
            if (!splice) *to++ = '\n';
            from += splice + (strncmp(from + splice, "\r\n", 2) == 0 ? 2 : 1);
        } else {
            *to++ = *from++;
        }
    }
    *to = 0;
}

/* A call that is a whole statement tells its work-item nothing. */
static bool is_statement(const Place *place, const char *rest) {
    bool begins = is_any(place->previous, "; { } else") || place->after_condition;
    if (!begins || place->parentheses || !is_any(next_token(&rest), "(")) return false;
    for (int depth = 1; depth;) {
        Token token = next_token(&rest);
        if (!token.length || is_any(token, "; #")) return false;
        depth += is_any(token, "(") - is_any(token, ")");
    }
    return is_any(peek(rest), ";");
}

/* Whether the `volatile` before `rest` may be said of memory that other work-groups write. */
static bool may_be_shared(Token previous, const char *rest) {
    Token type = next_token(&rest), name = next_token(&rest);
    if (is_any(previous, "local __local " ASSEMBLY) || is_any(type, "local __local")) return false;
    /* With a value, it is no member of a struct, but a work-item's own variable. */
    return !is_any(type, "int uint float") || !is_name(name) || !is_any(peek(rest), "=");
}

static void read_name(Scan *scan, Place *place, Token name, const char *rest) {
    if (is_any(name, "__builtin_amdgcn* __builtin_r600* __ockl_* __nvvm* __spirv* __builtin_IB* "
                     "_Z* _group_id* _num_groups* _global_offset* _work_dim"))
        scan->why = "the source has a vendor's built-ins";
    if (is_any(name, "enqueue_kernel pipe"))
        scan->why = "the source enqueues kernels or uses pipes";
    if (is_any(name, "__DATE__ __TIME__ __TIMESTAMP__ __has_include* __has_embed"))
        scan->why = "the source depends on when or where it is built";
    scan->has_loops |= is_any(name, "for while goto");
    /* A bare get_ is about to be pasted to something. */
    scan->sees_groups |=
        is_any(name, "barrier local __local work_group_* sub_group_* async_work_* get_sub_group_* "
                     "get_num_* intel_sub_group_* get_local_* get_group_* get_enqueued_* "
                     "get_max_sub_group_size get_");
    if (is_any(name, "volatile __volatile*"))
        scan->rereads_memory |= may_be_shared(place->previous, rest);
    scan->rereads_memory |= is_any(name, "mem_fence read_mem_fence atomic_compare_exchange_*");
    scan->has_global_fences |= is_any(name, "CLK_GLOBAL_MEM_FENCE");
    if (is_any(name, "atomic_* atom_* __sync_* __atomic_* __opencl_atomic_* __c11_atomic_*")) {
        scan->has_atomics = true;
        scan->rereads_memory |= *name.text == '_' || !is_statement(place, rest);
    }
}

static bool begins_static_variable(Token token, const char *rest) {
    return is_any(token, "static") && !is_any(peek(rest), "constant __constant inline");
}

/* A prototype counts as a variable, since a macro that declares one looks the same. */
static void follow_declarations(Scan *scan, Place *place, Token token, const char *rest) {
    if (place->braces) scan->has_variables |= begins_static_variable(token, rest);
    if (place->braces || place->parentheses) return;
    bool is_variable = place->may_be_variable && !place->is_constant && !place->is_settled;
    if (is_any(token, "; =") && !is_any(place->previous, "}")) scan->has_variables |= is_variable;
    if (is_any(token, ";") || (is_any(token, "{") && is_any(place->previous, ")")))
        place->may_be_variable = place->is_constant = place->is_settled = false;
    if (*token.text == '*') place->is_constant = false; /* that was said of what it points to */
    place->is_constant |= is_any(token, "constant __constant sampler_t");
    place->is_settled |= is_any(token, "typedef =");
    place->may_be_variable |= is_name(token);
}

static void read_token(Scan *scan, Place *place, Token token, const char *rest) {
    if (*token.text == '%' && *rest == ':') scan->why = "the source has digraphs or trigraphs";
    if (is_name(token)) read_name(scan, place, token, rest);
    place->after_condition = false;
    if (is_any(token, "(") && place->parentheses++ == 0)
        place->in_condition = is_any(place->previous, "if for while");
    if (is_any(token, ")") && place->parentheses && --place->parentheses == 0)
        place->after_condition = place->in_condition;
    place->braces += is_any(token, "{") - (is_any(token, "}") && place->braces);
    place->previous = token;
}

static void read_macro_token(Scan *scan, Place *place, Token token, const char *rest) {
    scan->has_variables |=
        begins_static_variable(token, rest) || (is_any(token, ";") && !place->braces);
    read_token(scan, place, token, rest);
}

static void note_surroundings(Scan *scan, const void *data, size_t size) {
    Digest both[] = {scan->surroundings, digest_of(data, size)};
    scan->surroundings = digest_of(both, sizeof both);
}

static void read_text(Scan *scan, char *text, const char *folder);

static void read_candidate(Scan *scan, const char *folder, Token name) {
    char path[PATH_MAX];
    struct stat status;
    bool absolute = *name.text == '/';
    snprintf(path, sizeof path, "%s/%.*s", absolute ? "" : folder, (int)name.length, name.text);
    size_t known = stat(path, &status) == 0 && !S_ISDIR(status.st_mode) ? 0 : SIZE_MAX, size;
    while (known < scan->file_count && (scan->files[known].device != status.st_dev ||
                                        scan->files[known].inode != status.st_ino))
        known++;
    note_surroundings(scan, &known, sizeof known);
    if (known != scan->file_count) return;
    bool has_room = scan->file_count < MAX_FILES && scan->nesting < MAX_NESTING;
    char *text = has_room ? read_file(path, MAX_FILE_BYTES, &size) : NULL;
    if (!text || strlen(text) != size) {
        scan->why = "an included file can't be read";
    } else {
        note_surroundings(scan, text, size);
        scan->files[scan->file_count].device = status.st_dev;
        scan->files[scan->file_count++].inode = status.st_ino;
        *strrchr(path, '/') = 0;
        scan->nesting++;
        read_text(scan, text, path);
        scan->nesting--;
    }
    free(text);
}

static void read_include(Scan *scan, const char *rest, const char *folder) {
    Token opening = peek(rest);
    if (*opening.text != '"' && *opening.text != '<') {
        scan->why = "the source includes a file named by a macro";
        return;
    }
    const char *closing = *opening.text == '"' ? "\"\n" : ">\n";
    Token name = {opening.text + 1, strcspn(opening.text + 1, closing)};
    for (size_t i = 0; i < scan->folder_count; i++) read_candidate(scan, scan->folders[i], name);
    read_candidate(scan, folder, name);
}

static void read_directive(Scan *scan, const char **cursor, const char *folder) {
    Token directive = peek(*cursor);
    bool includes = is_any(directive, "include include_next import embed");
    if (includes) read_include(scan, directive.text + directive.length, folder);
    Place place = {0};
    for (Token token; (token = next_token(cursor)).length && *token.text != '\n';) {
        if (includes || !scan->judges) continue;
        bool in_body = is_any(directive, "define") && place.previous.text != directive.text;
        if (!in_body && is_any(token, REPLACED))
            scan->why = "the source redefines or tests a built-in function";
        read_macro_token(scan, &place, token, *cursor);
    }
}

static void read_text(Scan *scan, char *text, const char *folder) {
    if (strstr(text, "?\?=") || strstr(text, "?\?/"))
        scan->why = "the source has digraphs or trigraphs";
    normalize_lines(text);
    Place place = {0};
    bool starts_line = true;
    const char *cursor = text;
    for (Token token; !scan->why && (token = next_token(&cursor)).length;) {
        if (*token.text == '#' && starts_line) {
            read_directive(scan, &cursor, folder);
        } else if (!(starts_line = *token.text == '\n') && scan->judges) {
            follow_declarations(scan, &place, token, cursor);
            read_token(scan, &place, token, cursor);
        }
    }
    scan->has_variables |= place.braces || place.parentheses; /* branches have misled us */
}

/* Cuts the next word out of the options, without its quotes. */
static char *next_option(char **cursor) {
    char *word = *cursor + strspn(*cursor, " \t\r\n"), *to = word, *from = word;
    if (!*word) return NULL;
    for (bool quoted = false; *from && (quoted || !isspace((unsigned char)*from)); from++) {
        if (*from == '"')
            quoted = !quoted;
        else
            *to++ = *from;
    }
    *cursor = from + (*from != 0);
    *to = 0;
    return word;
}

static void read_definition(Scan *scan, const char *cursor) {
    if (is_any(peek(cursor), REPLACED " size_t uint"))
        scan->why = "the source redefines or tests a built-in function";
    Place place = {0};
    for (Token token; (token = next_token(&cursor)).length;)
        read_macro_token(scan, &place, token, cursor);
}

static void read_options(Scan *scan, char *options) {
    scan->folders[scan->folder_count++] = ".";
    for (char *word; (word = next_option(&options));) {
        Token option = {word, strlen(word)};
        bool understood =
            is_any(option, "-cl-* -w -Werror -Wno-* -g -O*") && !strcasestr(word, "++");
        char *value = !is_any(option, "-I* -D*") ? NULL
                      : word[2]                  ? word + 2
                                                 : next_option(&options);
        if (value && word[1] == 'D') {
            /* Drivers differ on single quotes and backslashes, so a name among them is unknown. */
            understood = is_name(peek(value)) && !strchr(value, '\'');
            if (scan->judges) read_definition(scan, value);
        } else if (value && scan->folder_count < MAX_FOLDERS) {
            understood = !strpbrk(value, "'\\");
            scan->folders[scan->folder_count++] = value;
        }
        if (!understood) scan->why = "the build has options that we can't follow";
    }
}

/* With those that drivers take from the environment. */
static char *all_options(Scan *scan, const char *own) {
    static const char *const variables[] = {"POCL_EXTRA_BUILD_FLAGS", "AMD_OCL_BUILD_OPTIONS",
                                            "AMD_OCL_BUILD_OPTIONS_APPEND"};
    char *options = strdup(own), *longer;
    for (size_t i = 0; options && i < sizeof variables / sizeof *variables; i++) {
        const char *more = getenv(variables[i]);
        if (!more) continue;
        note_surroundings(scan, more, strlen(more));
        if (asprintf(&longer, "%s %s", options, more) < 0) longer = NULL;
        free(options);
        options = longer;
    }
    return options;
}

static void read_recipe(Scan *scan, const Recipe *recipe) {
    bool needs_source =
        scan->judges || strstr(recipe->source, "include") || strstr(recipe->source, "import");
    char *options = all_options(scan, recipe->options);
    char *source = strdup(needs_source ? recipe->source : "");
    if (source && options) {
        /* Before OpenCL C 2.0, everything at program scope is constant. */
        bool modern = strcasestr(options, "=CL2") || strcasestr(options, "=CL3");
        read_options(scan, options);
        read_text(scan, source, ".");
        scan->has_variables &= modern;
    } else {
        scan->why = "memory ran out";
    }
    free(source);
    free(options);
}

Digest digest_surroundings(const Recipe *recipe) {
    Scan scan = {.judges = false};
    read_recipe(&scan, recipe);
    return scan.surroundings;
}

const char *why_unsafe(const Recipe *recipe, bool *sees_groups) {
    Scan scan = {.judges = true};
    read_recipe(&scan, recipe);
    *sees_groups = scan.sees_groups;
    if (scan.why) return scan.why;
    if (memcmp(&scan.surroundings, &recipe->surroundings, sizeof(Digest)) != 0)
        return "included files or the driver's options have changed since the build";
    if (scan.has_variables) return "the program may have variables of its own";
    if (scan.has_loops && (scan.rereads_memory || (scan.has_atomics && scan.has_global_fences)))
        return "work-groups may wait on each other, through atomics or volatile";
    return NULL;
}
