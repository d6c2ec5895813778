/* Preloaded into programs, to attach a shim to whichever copy of a driver's library they load.
 *
 * The dynamic loader's search is left alone, so a program gets the very library that it would have
 * got. Before that library's constructors run, we load the shim, and point the library's symbols,
 * and the references that are already bound to them, at the shim's wrappers.
 *
 * XS_SONAME is a glob for the library's SONAME, XS_SHIM the file beside ours that has the shim, and
 * XS_KNOWN_BYTES the size of the library that the shim was generated for. Every program of a job
 * loads this file, so it needs nothing but libc. */
#include <xsched/shim/watcher.h>

#include <dlfcn.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define EXPORT __attribute__((visibility("default")))

typedef struct dl_phdr_info Object;

typedef struct {
    Object library;
    void *handle;
    bool is_known; /* it is the library that the shim was generated for */
    void *(*replacement)(const char *name, void *real, bool is_known); /* see runtime.j2 */
} Attachment;

/* ---- Reading and changing a loaded object ---- */

static const ElfW(Phdr) * segment_at(const Object *object, ElfW(Word) type, uintptr_t address) {
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++)
        if (at->p_type == type && address - object->dlpi_addr - at->p_vaddr < at->p_memsz)
            return at;
    return NULL;
}

static uintptr_t dynamic_value(const Object *object, ElfW(Sxword) tag) {
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
        const ElfW(Dyn) *entry = (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
}

/* Not every dynamic loader relocates these addresses. */
static void *dynamic_table(const Object *object, ElfW(Sxword) tag) {
    uintptr_t address = dynamic_value(object, tag);
    return (void *)(address && address < object->dlpi_addr ? object->dlpi_addr + address : address);
}

static const char *soname_of(const Object *object) {
    const char *texts = dynamic_table(object, DT_STRTAB);
    uintptr_t offset = dynamic_value(object, DT_SONAME);
    return offset ? texts + offset : basename(object->dlpi_name);
}

/* Only the hash table tells: the GNU one by where its last chain ends. */
static size_t count_symbols(const Object *object) {
    const uint32_t *classic = dynamic_table(object, DT_HASH);
    const uint32_t *gnu = dynamic_table(object, DT_GNU_HASH);
    if (!gnu) return classic ? classic[1] : 0;
    uint32_t bucket_count = gnu[0], first_hashed = gnu[1], last = 0;
    const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(gnu + 4) + gnu[2]);
    for (uint32_t i = 0; i < bucket_count; i++)
        if (buckets[i] > last) last = buckets[i];
    if (!last) return 0;
    while (!(buckets[bucket_count + last - first_hashed] & 1)) last++;
    return last + 1;
}

/* Writes a word where the object may be read-only. */
static bool overwrite(const Object *object, void *place, uintptr_t word) {
    uintptr_t size = sysconf(_SC_PAGESIZE), page = (uintptr_t)place & -size;
    ElfW(Word) flags = segment_at(object, PT_LOAD, (uintptr_t)place)->p_flags;
    bool is_read_only = !(flags & PF_W) || segment_at(object, PT_GNU_RELRO, page + size - 1);
    int protection = PROT_READ | (flags & PF_X ? PROT_EXEC : 0);
    if (is_read_only && mprotect((void *)page, size, protection | PROT_WRITE) != 0) return false;
    __atomic_store_n((uintptr_t *)place, word, __ATOMIC_RELEASE);
    return !is_read_only || mprotect((void *)page, size, protection) == 0;
}

/* ---- Attaching ---- */

/* This catches dlsym, lazy binding, and whatever is loaded later. */
static bool redirect_symbols(const Attachment *attachment) {
    const Object *library = &attachment->library;
    ElfW(Sym) *symbols = dynamic_table(library, DT_SYMTAB);
    const char *texts = dynamic_table(library, DT_STRTAB);
    for (size_t i = count_symbols(library); i--;) {
        ElfW(Sym) changed = symbols[i];
        const char *name = texts + changed.st_name;
        bool is_indirect = ELF64_ST_TYPE(changed.st_info) == STT_GNU_IFUNC;
        void *real = (void *)(library->dlpi_addr + changed.st_value);
        if (is_indirect) real = dlsym(attachment->handle, name);
        void *wrapper = attachment->replacement(name, real, attachment->is_known);
        if (!wrapper) continue;
        if (!overwrite(library, &symbols[i].st_value, (uintptr_t)wrapper - library->dlpi_addr))
            return false;
        uintptr_t first_word;
        changed.st_info = ELF64_ST_INFO(ELF64_ST_BIND(changed.st_info), STT_FUNC);
        memcpy(&first_word, &changed, sizeof first_word);
        if (is_indirect && !overwrite(library, &symbols[i], first_word)) return false;
    }
    return true;
}

static int redirect_references(Object *object, size_t size, void *argument) {
    static const ElfW(Sxword) TABLES[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    const Attachment *attachment = argument;
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *texts = dynamic_table(object, DT_STRTAB);
    for (int table = 0; table < 2; table++) {
        const ElfW(Rela) *entries = dynamic_table(object, TABLES[table][0]);
        for (size_t i = dynamic_value(object, TABLES[table][1]) / sizeof *entries; i--;) {
            size_t symbol = ELF64_R_SYM(entries[i].r_info);
            void **place = (void **)(object->dlpi_addr + entries[i].r_offset);
            if (!symbol || (uintptr_t)place % sizeof *place) continue;
            if (!segment_at(&attachment->library, PT_LOAD, (uintptr_t)*place)) continue;
            const char *name = texts + symbols[symbol].st_name;
            void *wrapper = attachment->replacement(name, *place, attachment->is_known);
            if (wrapper && !overwrite(object, place, (uintptr_t)wrapper)) return true;
        }
    }
    return false;
}

/* If nobody reads stderr any more, our line must not kill the program with SIGPIPE. */
static void step_aside(const Object *library, const char *cause, const char *detail) {
    struct pollfd errors = {STDERR_FILENO, POLLOUT, 0};
    if (poll(&errors, 1, 0) == 1 && errors.revents == POLLOUT)
        dprintf(STDERR_FILENO, "xsched: not scheduling %s, %s%s\n", library->dlpi_name, cause,
                detail);
    xs_tell_watcher(XS_NOTHING_TO_SAY);
}

static void *load_shim(void) {
    Dl_info us;
    char path[PATH_MAX];
    dladdr((void *)load_shim, &us);
    int folder_length = basename(us.dli_fname) - us.dli_fname;
    snprintf(path, sizeof path, "%.*s%s", folder_length, us.dli_fname, XS_SHIM);
    return dlopen(path, RTLD_LAZY);
}

static void attach(const Object *library) {
    static const void *latest;
    if (library->dlpi_phdr == latest) return;
    /* The shim is linked to this name, which must not lead it to some other copy. */
    Attachment attachment = {*library, dlopen(soname_of(library), RTLD_LAZY | RTLD_NOLOAD)};
    if (!attachment.handle) return;
    latest = library->dlpi_phdr;
    void *shim = load_shim();
    if (!shim) return step_aside(library, "for which the shim cannot be loaded: ", dlerror());

    const char *(*prepare)(void *, const char *) = dlsym(shim, "xs_prepare");
    const char *missing = prepare(attachment.handle, library->dlpi_name);
    if (missing) return step_aside(library, "which does not fit its port: it lacks ", missing);
    struct stat file;
    attachment.is_known = stat(library->dlpi_name, &file) == 0 && file.st_size == XS_KNOWN_BYTES;
    attachment.replacement = dlsym(shim, "xs_replacement");
    if (!redirect_symbols(&attachment) || dl_iterate_phdr(redirect_references, &attachment))
        step_aside(library, "whose symbols cannot be changed: ", strerror(errno));
}

/* ---- Seeing the library arrive ---- */

typedef struct {
    void *address; /* that it must hold, unless NULL */
    Object found;
} Search;

static int is_sought(Object *object, size_t size, void *argument) {
    Search *search = argument;
    if (search->address && !segment_at(object, PT_LOAD, (uintptr_t)search->address)) return false;
    search->found = *object;
    return fnmatch(XS_SONAME, soname_of(object), 0) == 0;
}

static void look_at(void *address) {
    int saved = errno;
    Search search = {address};
    if (dl_iterate_phdr(is_sought, &search)) attach(&search.found);
    errno = saved;
}

/* Each port has its own build of this file, and the first tells the next. */
static void tell_ports(void *address) {
    look_at(address);
    void (*next)(void *) = dlsym(RTLD_NEXT, "xs_library_starts");
    if (next) next(address);
    dlerror();
}
EXPORT __attribute__((alias("tell_ports"))) void xs_library_starts(void *address);

/* The C library's start-up code in each shared object calls this, if anybody defines it, after the
 * object has been relocated and before its constructors. It was meant for gprof. Wrapping dlopen
 * instead would change whose run path the dynamic loader searches. */
EXPORT void __gmon_start__(void) { tell_ports(__builtin_return_address(0)); }

/* For a library that lacks that code, and for one that has loaded this file by itself. */
__attribute__((constructor)) static void look_at_all(void) { look_at(NULL); }

/* AddressSanitizer would otherwise abort a program in which it does not come first. */
EXPORT const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
