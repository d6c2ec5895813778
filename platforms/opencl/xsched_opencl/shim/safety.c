/* Decides from a program's text whether slices could change its results.
 *
 * We have no preprocessor that knows the device, so this reads every branch, every macro and every
 * file that an #include could mean. In doubt it says no: a wrong result is worse than a delay. */
#include "program.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_FILES = 512, MAX_FILE_BYTES = 16 << 20, MAX_FOLDERS = 64, MAX_NESTING = 32 };

typedef struct {
    const Recipe *recipe;
    const char *why;
    bool reads_atomics, has_volatile, has_loops, cooperates, has_variables;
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
    bool may_be_variable, is_other_declaration; /* of the declaration at program scope */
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
        at += strspn(at, " \t\r\f\v");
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

static void join_continued_lines(char *text) {
    char *to = text;
    for (const char *from = text; *from;) {
        size_t blanks = *from == '\\' ? strspn(from + 1, " \t\r") : 0;
        if (*from == '\\' && from[1 + blanks] == '\n')
            from += 2 + blanks;
        else
            *to++ = *from++;
    }
    *to = 0;
}

static void read_name(Scan *scan, Place *place, Token name, const char *rest) {
    if (is_any(name, "asm __asm* __builtin_amdgcn* __nvvm* __spirv* __builtin_IB* _Z* _group_id* "
                     "_num_groups* _global_offset* _work_dim"))
        scan->why = "the source has assembly or a vendor's built-ins";
    if (is_any(name, "enqueue_kernel pipe"))
        scan->why = "the source enqueues kernels or uses pipes";
    if (is_any(name, "__DATE__ __TIME__ __TIMESTAMP__"))
        scan->why = "the source depends on when it is built";
    scan->has_loops |= is_any(name, "for while goto");
    scan->cooperates |= is_any(name, "barrier local __local work_group_* sub_group_* async_work_* "
                                     "get_sub_group_* get_num_sub_groups intel_sub_group_*");
    const char *local = "local __local";
    scan->has_volatile |=
        is_any(name, "volatile") && !is_any(place->previous, local) && !is_any(peek(rest), local);
    if (is_any(name, "atomic_* atom_* __sync_* __atomic_* __opencl_atomic_* __c11_atomic_*")) {
        /* A call that is a whole statement tells its work-item nothing. */
        bool begins_statement = is_any(place->previous, "; { } else") || place->after_condition;
        scan->reads_atomics |= !begins_statement || place->parentheses || !is_any(peek(rest), "(");
    }
}

static void follow_declarations(Scan *scan, Place *place, Token token, const char *rest) {
    if (place->braces) {
        const char *constant = "constant __constant";
        scan->has_variables |= is_any(token, "static") && !is_any(peek(rest), constant);
    } else if (place->parentheses) {
        return;
    } else if (is_any(token, ";")) {
        scan->has_variables |= place->may_be_variable && !place->is_other_declaration &&
                               !is_any(place->previous, ") }");
        place->may_be_variable = place->is_other_declaration = false;
    } else if (is_any(token, "=")) {
        scan->has_variables |= !place->is_other_declaration;
    } else if (is_any(token, "{") && is_any(place->previous, ")")) {
        place->may_be_variable = place->is_other_declaration = false; /* a function's body */
    } else {
        place->is_other_declaration |= is_any(token, "constant __constant typedef sampler_t");
        place->may_be_variable |= is_name(token);
    }
}

static void read_token(Scan *scan, Place *place, Token token, const char *rest) {
    if (is_name(token)) read_name(scan, place, token, rest);
    place->after_condition = false;
    if (is_any(token, "(") && place->parentheses++ == 0)
        place->in_condition = is_any(place->previous, "if for while");
    if (is_any(token, ")") && place->parentheses && --place->parentheses == 0)
        place->after_condition = place->in_condition;
    place->braces += is_any(token, "{") - (is_any(token, "}") && place->braces);
    place->previous = token;
}

static void read_text(Scan *scan, char *text, const char *folder);

static void read_candidate(Scan *scan, const char *folder, Token name) {
    char path[PATH_MAX];
    struct stat status;
    bool absolute = *name.text == '/';
    snprintf(path, sizeof path, "%s/%.*s", absolute ? "" : folder, (int)name.length, name.text);
    if (stat(path, &status) != 0 || S_ISDIR(status.st_mode)) return;
    for (size_t i = 0; i < scan->file_count; i++)
        if (scan->files[i].device == status.st_dev && scan->files[i].inode == status.st_ino) return;
    if (status.st_ctim.tv_sec * 1000000000 + status.st_ctim.tv_nsec > scan->recipe->built_at_ns) {
        scan->why = "an included file has changed since the build";
        return;
    }
    size_t size;
    bool has_room = scan->file_count < MAX_FILES && scan->nesting < MAX_NESTING;
    char *text = has_room ? read_file(path, MAX_FILE_BYTES, &size) : NULL;
    if (!text || strlen(text) != size) {
        scan->why = "an included file can't be read";
    } else {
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
    Token name = {opening.text + 1, strcspn(opening.text + 1, "\">\n")};
    /* Drivers search the working folder too, so a move matters only if the name is found there. */
    char *here = get_current_dir_name(), path[2 * PATH_MAX];
    for (size_t i = 0; i < scan->folder_count; i++) {
        const char *searched = scan->folders[i], *then = scan->recipe->folder;
        bool moved = *searched != '/' && (!here || strcmp(here, then) != 0);
        for (int when = 0; moved && when < 2; when++) {
            snprintf(path, sizeof path, "%s/%s/%.*s", when ? then : ".", searched, (int)name.length,
                     name.text);
            if (access(path, F_OK) == 0)
                scan->why = "the program has changed folder since the build";
        }
        read_candidate(scan, searched, name);
    }
    free(here);
    read_candidate(scan, folder, name);
}

static void read_directive(Scan *scan, const char **cursor, const char *folder) {
    Token directive = peek(*cursor);
    if (is_any(directive, "include include_next import")) {
        read_include(scan, directive.text + directive.length, folder);
        *cursor += strcspn(*cursor, "\n");
        return;
    }
    Place place = {0};
    for (Token token; (token = next_token(cursor)).length && *token.text != '\n';) {
        bool in_body = is_any(directive, "define") && place.previous.text != directive.text;
        if (!in_body && is_any(token, "get_global_* get_group_id get_num_groups get_work_dim"))
            scan->why = "the source redefines or tests a built-in function";
        read_token(scan, &place, token, *cursor);
    }
}

static void read_text(Scan *scan, char *text, const char *folder) {
    join_continued_lines(text);
    Place place = {0};
    bool starts_line = true;
    const char *cursor = text;
    for (Token token; !scan->why && (token = next_token(&cursor)).length;) {
        if (*token.text == '#' && starts_line) {
            read_directive(scan, &cursor, folder);
        } else if (!(starts_line = *token.text == '\n')) {
            follow_declarations(scan, &place, token, cursor);
            read_token(scan, &place, token, cursor);
        }
    }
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

static void read_options(Scan *scan, char *options) {
    scan->folders[scan->folder_count++] = ".";
    for (char *word; (word = next_option(&options));) {
        Token option = {word, strlen(word)};
        if (is_any(option, "-include* -imacros* -isystem* -iquote* -x -cl-std=CLC* -cl-std=clc*"))
            scan->why = "the build has options that we can't follow";
        if (!is_any(option, "-I* -D*")) continue;
        char *value = word[2] ? word + 2 : next_option(&options);
        if (value && word[1] == 'D') {
            if (is_any(peek(value), "get_*"))
                scan->why = "the source redefines or tests a built-in function";
            Place place = {0};
            const char *cursor = value;
            for (Token token; (token = next_token(&cursor)).length;)
                read_token(scan, &place, token, cursor);
        } else if (value && scan->folder_count < MAX_FOLDERS) {
            scan->folders[scan->folder_count++] = value;
        } else {
            scan->why = "the build has options that we can't follow";
        }
    }
}

const char *why_unsafe(const Recipe *recipe, bool *cooperates) {
    Scan *scan = calloc(1, sizeof *scan);
    char *source = strdup(recipe->source), *options = strdup(recipe->options);
    const char *why = "memory ran out";
    if (scan && source && options) {
        scan->recipe = recipe;
        read_options(scan, options);
        read_text(scan, source, ".");
        why = scan->why;
        /* Before OpenCL C 2.0, everything at program scope is constant. */
        bool modern = strcasestr(recipe->options, "=CL2") || strcasestr(recipe->options, "=CL3");
        if (!why && modern && scan->has_variables) why = "the program has variables of its own";
        if (!why && scan->has_loops && (scan->reads_atomics || scan->has_volatile))
            why = "work-groups may wait on each other, through atomics or volatile";
        *cooperates = scan->cooperates;
    }
    free(scan);
    free(source);
    free(options);
    return why;
}
