/* A private, bounded cache from a binary's digest to the recipe that made it.
 * An entry is four strings, each ended by a NUL: FORMAT, the digest of the surroundings, the
 * options and the source. The digest of all those bytes follows. */
#include "program.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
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

static bool extend(char *path, const char *part) {
    struct stat status;
    size_t length = strlen(path);
    if (length + strlen(part) + 64 > PATH_MAX) return false;
    strcpy(path + length, part);
    mkdir(path, 0700);
    return stat(path, &status) == 0 && status.st_uid == geteuid();
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Agrees with xsched's _paths.py. */
static bool find_shelf(Digest binary, char path[PATH_MAX]) {
    const char *own = variable("XSCHED_CACHE_DIR"), *base = variable("XDG_CACHE_HOME");
    const char *home = variable("HOME");
    char shelf[8];
    snprintf(shelf, sizeof shelf, "/%02x", (unsigned)(binary.high >> 56));
    *path = 0;
    bool found =
        own    ? extend(path, own)
        : base ? extend(path, base) && extend(path, "/xsched")
               : home && extend(path, home) && extend(path, "/.cache") && extend(path, "/xsched");
    return found && extend(path, "/opencl-sources") && extend(path, shelf);
}

static void name_entry(Digest binary, char *path) {
    sprintf(path + strlen(path), "/%016" PRIx64 "%016" PRIx64, binary.high, binary.low);
}

/* Removes the least recently used entries until one more of this size fits. */
static void make_room(const char *path, size_t incoming) {
    DIR *shelf = opendir(path);
    for (bool full = shelf; full; rewinddir(shelf)) {
        char oldest[NAME_MAX + 1] = "";
        size_t count = 1, bytes = incoming;
        time_t oldest_time = 0;
        struct stat status;
        for (struct dirent *entry; (entry = readdir(shelf));) {
            if (fstatat(dirfd(shelf), entry->d_name, &status, 0) || !S_ISREG(status.st_mode))
                continue;
            count++;
            bytes += status.st_size;
            if (*oldest && status.st_mtime >= oldest_time) continue;
            oldest_time = status.st_mtime;
            strcpy(oldest, entry->d_name);
        }
        full = (count > SHELF_ENTRIES || bytes > SHELF_BYTES) && !unlinkat(dirfd(shelf), oldest, 0);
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
        find_shelf(binary, path)) {
        make_room(path, size + sizeof seal);
        name_entry(binary, path);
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
    if (!find_shelf(binary, path)) return false;
    name_entry(binary, path);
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
