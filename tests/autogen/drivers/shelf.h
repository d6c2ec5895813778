/* A driver whose calls are members of tables, and run to completion. */
typedef int (*shelf_add_t)(int a, int b);

typedef struct {
    shelf_add_t add;
    int (*run)(int unit, int (*work)(void *), void *argument);
    int (*print)(const char *format, ...);
    void (*missing)(void);
    int edition;
#ifdef SHELF_NEWER
    int (*newer)(void);
#endif
} shelf_api;

struct shelf_base {
    const shelf_api *(*api)(int edition);
};

const struct shelf_base *shelf_open(void);
int shelf_point(const shelf_api **api);
int shelf_fill(shelf_api *api);
