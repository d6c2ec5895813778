/* The driver of a toy accelerator with one blocking call, as many small NPUs have. It knows nothing
 * of xsched. Any thread may call any function. */
#ifndef PEBBLE_H
#define PEBBLE_H

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { PEBBLE_OK, PEBBLE_BAD_ARGUMENT, PEBBLE_NO_DEVICE } PebbleStatus;

/* Squares the number, which keeps the device for so long. The device is a file, which is made if
 * need be. It serves the calls of every process one at a time, in the order of their arrival. */
PebbleStatus pebbleRun(const char *device, unsigned microseconds, long *number);

#ifdef __cplusplus
}
#endif
#endif
