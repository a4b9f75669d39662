// Functions written in Intel-syntax assembly. They take rdi, rsi and rdx, and return rax.
#pragma once

#define ASSEMBLY(code) \
    __asm__(".pushsection .text\n.intel_syntax noprefix\n" code "\n.att_syntax\n.popsection");
#define PRESET_RESULT "mov eax, 77; "
#define RETURN_RESULT ""

#include "assembly.h"
