// Functions written in AArch64 assembly. They take x0, x1 and x2, and return x0.
#pragma once

#define ASSEMBLY(code) __asm__(".pushsection .text\n.balign 4\n" code "\n.popsection");
// An access leaves its result in x3.
#define PRESET_RESULT "mov x3, 77; "
#define RETURN_RESULT "; mov x0, x3"

#include "assembly.h"
