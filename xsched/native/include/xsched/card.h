/* The key by which every process knows a card, whichever API it uses. XSched has no such header.
 * Python reads this file through cffi, without its preprocessor lines. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { XS_KEY_ROOM = 96 };

/* What an API says of a card. Whatever it does not say is zero. */
typedef struct {
    bool is_cpu, has_pci;
    uint32_t vendor; /* PCI's number for it */
    uint32_t pci[4]; /* domain, bus, device and function */
    uint8_t uuid[16];
} XsCard;

/* Writes the card's key, which is empty if too little is known. */
void xs_card_key(const XsCard *card, char key[XS_KEY_ROOM]);
