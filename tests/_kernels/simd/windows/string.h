/* Stands in for Microsoft's header, so that clang-cl can compile the tiles on Linux. */
#include <stddef.h>

void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int value, size_t size);
