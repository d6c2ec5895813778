/* Gathers all that a build could read, to tell whether a second build would read the same.
 *
 * It knows nothing of comments, strings or conditions, so it can't disagree with the compiler about
 * them: whatever looks like an #include is followed, into every folder. */
#include "program.h"

#include <ctype.h>
#include <limits.h>
#include <sys/stat.h>

enum { MAX_FILES = 512, MAX_FILE_BYTES = 16 << 20, MAX_FOLDERS = 64, MAX_NESTING = 32 };
#define BLANKS " \t\f\v"

typedef struct {
    FILE *around; /* everything but the source */
    const char *why, *folders[MAX_FOLDERS];
    size_t folder_count, file_count, nesting;
    struct stat *files;
} Reader;

static bool is_in_name(char c) { return isalnum((unsigned char)c) || c == '_'; }

const char *find_word(const char *text, const char *word) {
    for (const char *at = text; *word && (at = strstr(at, word)); at++)
        if ((at == text || !is_in_name(at[-1])) && !is_in_name(at[strlen(word)])) return at;
    return NULL;
}

static void join_lines(char *text) {
    char *to = text;
    for (const char *from = text; *from;) {
        size_t splice = *from == '\\' ? 1 + strspn(from + 1, BLANKS) : 0;
        if (splice && (from[splice] == '\r' || from[splice] == '\n'))
            from += splice + 1 + (from[splice] + from[splice + 1] == '\r' + '\n');
        else
            *to++ = *from++;
    }
    *to = 0;
}

static void read_text(Reader *reader, char *text, const char *folder);

static void read_candidate(Reader *reader, const char *folder, const char *name, int length) {
    char path[PATH_MAX];
    struct stat status;
    snprintf(path, sizeof path, "%s/%.*s", *name == '/' ? "" : folder, length, name);
    size_t known = stat(path, &status) == 0 && !S_ISDIR(status.st_mode) ? 0 : SIZE_MAX, size;
    while (known < reader->file_count && (reader->files[known].st_dev != status.st_dev ||
                                          reader->files[known].st_ino != status.st_ino))
        known++;
    fprintf(reader->around, "\n%zu\n", known);
    if (known != reader->file_count) return;
    bool has_room = reader->file_count < MAX_FILES && reader->nesting < MAX_NESTING;
    char *text = has_room ? read_file(path, MAX_FILE_BYTES, &size) : NULL;
    if (!text || strlen(text) != size) {
        reader->why = "an included file can't be read";
    } else {
        reader->files[reader->file_count++] = status;
        *strrchr(path, '/') = 0;
        reader->nesting++;
        read_text(reader, text, path);
        reader->nesting--;
        fputs(text, reader->around);
    }
    free(text);
}

/* After a #, its digraph, or a comment that may follow either. */
static bool may_be_directive(const char *text, const char *at) {
    while (at > text && (strchr(BLANKS, at[-1]) || at[-1] & 0x80)) at--;
    return at > text && (at[-1] == '#' || (at > text + 1 && (!strncmp(at - 2, "%:", 2) ||
                                                             !strncmp(at - 2, "*/", 2))));
}

static void read_text(Reader *reader, char *text, const char *folder) {
    static const char *const DIRECTIVES[] = {"include", "include_next", "import", "embed"};
    join_lines(text);
    if (strstr(text, "?\?=") || strstr(text, "?\?/")) reader->why = "the source has trigraphs";
    for (size_t i = 0; i < sizeof DIRECTIVES / sizeof *DIRECTIVES; i++)
        for (const char *at = text; !reader->why && (at = find_word(at, DIRECTIVES[i]));) {
            bool is_directive = may_be_directive(text, at);
            at += strlen(DIRECTIVES[i]);
            at += strspn(at, BLANKS);
            if (!is_directive) continue;
            if (*at != '"' && *at != '<')
                reader->why = "the source includes a file named by a macro";
            int length = reader->why ? 0 : strcspn(at + 1, *at == '"' ? "\"\r\n" : ">\r\n");
            for (size_t f = 0; length && f <= reader->folder_count; f++)
                read_candidate(reader, f ? reader->folders[f - 1] : folder, at + 1, length);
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

static void read_options(Reader *reader, char *options, const char *reserved) {
    for (char *word; options && (word = next_option(&options));) {
        bool understood =
            *word == '-' && !strstr(word, "++") && word[1] &&
            (!strncmp(word, "-cl-", 4) || !strncmp(word, "-Wno-", 5) || !strcmp(word, "-Werror") ||
             (strchr("wgO", word[1]) && strlen(word) < 4));
        bool has_value = !strncmp(word, "-I", 2) || !strncmp(word, "-D", 2);
        char *value = !has_value ? NULL : word[2] ? word + 2 : next_option(&options);
        /* Drivers differ on single quotes and backslashes. */
        if (value && word[1] == 'D') {
            understood = !strchr(value, '\'');
            value[strcspn(value, "=( ")] = 0;
            understood &= !strchr(value, '\\') && !find_word(reserved, value);
        } else if (value && reader->folder_count < MAX_FOLDERS) {
            understood = !strpbrk(value, "'\\");
            reader->folders[reader->folder_count++] = value;
        }
        if (!understood) reader->why = "the build has options that we can't follow";
    }
}

const char *gather_text(const Recipe *recipe, const char *reserved, char **text, Digest *digest) {
    static const char *const MORE_OPTIONS[] = {"POCL_EXTRA_BUILD_FLAGS", "AMD_OCL_BUILD_OPTIONS",
                                               "AMD_OCL_BUILD_OPTIONS_APPEND"};
    size_t size = 0;
    Reader reader = {open_memstream(text, &size), .folders = {"."}, 1};
    if (!reader.around) return *text = NULL, "memory ran out";
    for (size_t i = 0; i < sizeof MORE_OPTIONS / sizeof *MORE_OPTIONS; i++)
        if (getenv(MORE_OPTIONS[i])) fprintf(reader.around, " %s", getenv(MORE_OPTIONS[i]));
    char *options = NULL, *source = strdup(recipe->source);
    reader.files = malloc(MAX_FILES * sizeof *reader.files);
    if (fflush(reader.around) || !source || !reader.files ||
        asprintf(&options, "%s%s", recipe->options, *text) < 0) {
        reader.why = "memory ran out";
    } else {
        read_options(&reader, options, reserved);
        read_text(&reader, source, ".");
    }
    *digest = (Digest){0};
    if (!fflush(reader.around) && size && !digest_of(*text, size, digest))
        reader.why = "its source includes files: install libxxhash0";
    fprintf(reader.around, "\n%s\n%s", recipe->options, source ?: "");
    if (fclose(reader.around)) reader.why = "memory ran out";
    free(reader.files), free(source), free(options);
    return reader.why;
}
