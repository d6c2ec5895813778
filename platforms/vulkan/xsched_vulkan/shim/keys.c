/* Which card a physical device is. */
#include "shim.h"

XsDeviceKey identify(VkPhysicalDevice physical) {
    Instance *instance = instance_of(physical);
    VkPhysicalDeviceProperties basic;
    instance->properties(physical, &basic);
    bool is_cpu = basic.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    VkPhysicalDevicePCIBusInfoPropertiesEXT pci = {
        TYPE(PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT)};
    VkPhysicalDeviceIDProperties identity = {TYPE(PHYSICAL_DEVICE_ID_PROPERTIES)};
    VkPhysicalDeviceProperties2 about = {TYPE(PHYSICAL_DEVICE_PROPERTIES_2), &identity};
    bool asks = !is_cpu && instance->properties_2;
    if (asks && has_extension(instance, physical, VK_EXT_PCI_BUS_INFO_EXTENSION_NAME))
        identity.pNext = &pci;
    if (asks) instance->properties_2(physical, &about);
    XsCard card = {
        .is_cpu = is_cpu,
        .has_pci = identity.pNext,
        .vendor = basic.vendorID,
        .pci = {pci.pciDomain, pci.pciBus, pci.pciDevice, pci.pciFunction},
    };
    memcpy(card.uuid, identity.deviceUUID, sizeof card.uuid);
    XsDeviceKey key = {""};
    xs_card_key(&card, key.text);
    return key;
}
