/* A private, bounded cache from a binary's digest to the recipe that made it.
 * An entry is four strings, each ended by a NUL: FORMAT, the digest of the surroundings, the
 * options and the source. The digest of all those bytes follows. */
#include "program.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT "xsched opencl source 2"
/* The digest's first byte picks a shelf, so no writer has more than one small folder to tidy. */
enum { SHELF_ENTRIES = 64, SHELF_BYTES = 2 << 20, ENTRY_BYTES = 2 << 20 };

static Digest (*xxh3_128)(const void *data, size_t size);

/* Opened, not linked, since only Level 2 needs it, and only for some programs. */
static void load_xxhash(void) {
    void *library = dlopen("libxxhash.so.0", RTLD_LAZY | RTLD_LOCAL);
    xxh3_128 = library ? dlsym(library, "XXH3_128bits") : NULL;
    dlerror();
}

bool digest_of(const void *data, size_t size, Digest *digest) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_xxhash);
    if (xxh3_128) *digest = xxh3_128(data, size);
    return xxh3_128;
}

void free_recipe(Recipe *recipe) {
    free(recipe->source);
    free(recipe->options);
    *recipe = (Recipe){0};
}

char *read_file(const char *path, size_t limit, size_t *size) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || (size_t)status.st_size > limit)
        return NULL;
    FILE *file = fopen(path, "re");
    char *content = file ? malloc(status.st_size + 1) : NULL;
    if (content) content[ *size = fread(content, 1, status.st_size, file)] = 0;
    if (file) fclose(file);
    return content;
}

/* Makes the entry's folders, the last of which must be our user's. */
static bool find_entry(Digest binary, char path[PATH_MAX]) {
    char cache[PATH_MAX];
    struct stat status = {.st_uid = geteuid() + 1};
    if (xs_cache_folder(cache) != 0 ||
        snprintf(path, PATH_MAX, "%s/opencl-sources/%02x/%016" PRIx64 "%016" PRIx64, cache,
                 (unsigned)(binary.high >> 56), binary.high, binary.low) >= PATH_MAX)
        return false;
    for (char *end = strchr(path + 1, '/'); end; *end = '/', end = strchr(end + 1, '/'))
        *end = 0, mkdir(path, 0700), stat(path, &status);
    return status.st_uid == geteuid();
}

/* Removes the entry's least recently used neighbours until there is room for it. */
static void make_room(const char *path, size_t incoming) {
    char folder[PATH_MAX];
    DIR *shelf = opendir(dirname(strcpy(folder, path)));
    for (bool full = shelf; full; rewinddir(shelf)) {
        size_t count = 1, bytes = incoming;
        struct stat status, oldest = {.st_mtime = LONG_MAX};
        for (struct dirent *entry; (entry = readdir(shelf));) {
            if (fstatat(dirfd(shelf), entry->d_name, &status, 0) || !S_ISREG(status.st_mode))
                continue;
            count++, bytes += status.st_size;
            if (status.st_mtime < oldest.st_mtime) oldest = status, strcpy(folder, entry->d_name);
        }
        full = count > 1 && (count > SHELF_ENTRIES || bytes > SHELF_BYTES) &&
               !unlinkat(dirfd(shelf), folder, 0);
    }
    if (shelf) closedir(shelf);
}

void remember_recipe(Digest binary, const Recipe *recipe) {
    char path[PATH_MAX], draft[PATH_MAX + 16], *entry;
    int size =
        asprintf(&entry, FORMAT "%c%" PRIx64 " %" PRIx64 "%c%s%c%s%c", 0, recipe->surroundings.low,
                 recipe->surroundings.high, 0, recipe->options, 0, recipe->source, 0);
    if (size < 0) return;
    Digest seal;
    if (size + sizeof seal <= ENTRY_BYTES && digest_of(entry, size, &seal) &&
        find_entry(binary, path)) {
        make_room(path, size + sizeof seal);
        snprintf(draft, sizeof draft, "%s.XXXXXX", path);
        int fd = mkostemp(draft, O_CLOEXEC);
        bool written = fd >= 0 && write(fd, entry, size) == size &&
                       write(fd, &seal, sizeof seal) == sizeof seal;
        if (fd >= 0 && (close(fd) != 0 || !written || rename(draft, path) != 0)) unlink(draft);
    }
    free(entry);
}

/* Returns the size before the seal, or 0 if the entry is damaged. */
static size_t unseal(const char *entry, size_t size) {
    Digest seal;
    if (!entry || size < sizeof seal || !digest_of(entry, size -= sizeof seal, &seal)) return 0;
    return memcmp(&seal, entry + size, sizeof seal) == 0 ? size : 0;
}

bool recall_recipe(Digest binary, Recipe *recipe) {
    char path[PATH_MAX], *fields[4];
    size_t size = 0, count = 0;
    if (!find_entry(binary, path)) return false;
    char *entry = read_file(path, ENTRY_BYTES, &size);
    size = unseal(entry, size);
    for (size_t at = 0; count < 4 && at < size; at += strlen(entry + at) + 1)
        fields[count++] = entry + at;
    Digest around;
    *recipe = (Recipe){0};
    if (count == 4 && strcmp(fields[0], FORMAT) == 0 &&
        sscanf(fields[1], "%" SCNx64 " %" SCNx64, &around.low, &around.high) == 2) {
        *recipe = (Recipe){strdup(fields[3]), strdup(fields[2]), around};
        utimensat(AT_FDCWD, path, NULL, 0);
    }
    free(entry);
    if (recipe->source && recipe->options) return true;
    free_recipe(recipe);
    return false;
}
