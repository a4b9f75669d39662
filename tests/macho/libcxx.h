// Configures Zig's copy of libc++'s headers as Debian configured the library that the loader binds.
#define _LIBCPP_ABI_VERSION 1
#define _LIBCPP_ABI_NAMESPACE __1
#define _LIBCPP_HARDENING_MODE_DEFAULT _LIBCPP_HARDENING_MODE_NONE
#define _LIBCPP_HAS_NO_VENDOR_AVAILABILITY_ANNOTATIONS
#define _LIBCPP_PSTL_BACKEND_SERIAL

#include <__config>

// Only Apple has this layout on arm64.
#undef _LIBCPP_ABI_ALTERNATE_STRING_LAYOUT
