/* The keys of devices. Every platform's are written here, so that one card has one key. */
#include "host.h"

#include <stdio.h>

enum { AMD = 0x1002 };

void xs_device_text(XsDeviceKey *key, const char *text) {
    size_t length = strlen(key->text);
    snprintf(key->text + length, sizeof key->text - length, "%s", text ? text : "");
}

void xs_device_number(XsDeviceKey *key, long long number) {
    size_t length = strlen(key->text);
    snprintf(key->text + length, sizeof key->text - length, "%lld", number);
}

/* Mesa's drivers for AMD's cards give a UUID of four words, which are those of the PCI address. */
static bool unpack_address(const uint8_t uuid[16], uint32_t pci[4]) {
    memcpy(pci, uuid, 16);
    return pci[0] <= 0xffff && pci[1] <= 0xff && pci[2] <= 0x1f && pci[3] <= 7;
}

/* A UUID is best, since the parts of a divided GPU share one address. But AMD's drivers do not
 * agree on one, and some give none. */
void xs_card_key(const XsCard *card, char key[XS_KEY_ROOM]) {
    uint32_t packed[4];
    bool has_uuid = memcmp(card->uuid, (uint8_t[16]){0}, sizeof card->uuid) != 0;
    const uint32_t *pci = NULL;
    if (card->has_pci && (!has_uuid || card->vendor == AMD))
        pci = card->pci;
    else if (has_uuid && unpack_address(card->uuid, packed))
        pci = packed;

    char *end = key;
    *end = '\0';
    if (card->is_cpu) {
        strcpy(end, "cpu");
    } else if (pci) {
        sprintf(end, "pci:%04x:%02x:%02x.%x", pci[0], pci[1], pci[2], pci[3]);
    } else if (has_uuid) {
        end = stpcpy(end, "uuid:");
        for (size_t i = 0; i < sizeof card->uuid; i++) end += sprintf(end, "%02x", card->uuid[i]);
    }
}
