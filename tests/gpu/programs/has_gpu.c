/* Succeeds if this host has a CUDA driver with a device that offers every kind of memory that the tests use. */
#include "gpu/driver.h"

int main(void)
{
    static const int needs[] = {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
                                CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED};
    driver_load();
    CU(cuInit, 0);
    for (int i = 0, has; i < LENGTH(needs); i++) {
        CU(cuDeviceGetAttribute, &has, needs[i], 0);
        CHECK(has, "the device lacks attribute %d", needs[i]);
    }
    return 0;
}
