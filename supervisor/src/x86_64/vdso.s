# A whole ELF library of 1,088 bytes, which stands in for the kernel's vDSO. See vdso.rs.

.pushsection .rodata.samebits_vdso, "a"
.balign 16
.globl SAMEBITS_VDSO
.hidden SAMEBITS_VDSO
SAMEBITS_VDSO:
.Lstart:
    .byte 0x7f, 0x45, 0x4c, 0x46, 2, 1, 1, 0
    .quad 0
    .short 3, 62                                    # ET_DYN, EM_X86_64
    .long 1
    .quad 0, .Lsegments - .Lstart, 0
    .long 0
    .short 64, 56, 2, 64, 0, 0
.Lsegments:
    .long 1, 5                                      # PT_LOAD, readable and executable
    .quad 0, 0, 0, 1088, 1088, 4096
    .long 2, 4                                      # PT_DYNAMIC, readable
    .quad .Ldynamic - .Lstart, .Ldynamic - .Lstart, .Ldynamic - .Lstart
    .quad .Lhash - .Ldynamic, .Lhash - .Ldynamic, 8

# The supervisor writes these words, at the offsets that vdso.rs has: the expiry, the frozen time and the offset.
.org .Lstart + 176
.Lwall:         .quad 0, 0, 0
.Lmonotonic:    .quad 0, 0, 0

.Ldynamic:
    .quad 4, .Lhash - .Lstart                       # DT_HASH
    .quad 5, .Lstrings - .Lstart                    # DT_STRTAB
    .quad 6, .Lsymbols - .Lstart                    # DT_SYMTAB
    .quad 10, .Lstrings_end - .Lstrings             # DT_STRSZ
    .quad 11, 24                                    # DT_SYMENT
    .quad 14, .Lsoname - .Lstrings                  # DT_SONAME
    .quad 0x6ffffffc, .Lversions - .Lstart          # DT_VERDEF
    .quad 0x6ffffffd, 2                             # DT_VERDEFNUM
    .quad 0x6ffffff0, .Lsymbol_versions - .Lstart   # DT_VERSYM
    .quad 0, 0
.Lhash:
    .long 1, 4, 1, 0, 2, 3, 0                       # One bucket, whose chain has all three symbols

# Go crashes on a vDSO without versions.
.Lversions:
    .short 1, 1, 1, 1                               # The library's own name
    .long 0x0deebfa1, 20, 28, .Lsoname - .Lstrings, 0
    .short 1, 0, 2, 1                               # Version 2
    .long 0x03ae75f6, 20, 0, .Lversion_name - .Lstrings, 0
.Lsymbol_versions:
    .short 0, 2, 2, 2

.balign 8
.Lsymbols:
    .zero 24
    .long .Lclock_gettime_name - .Lstrings, 0x10012 # A global function in section 1
    .quad .Lclock_gettime - .Lstart, 0
    .long .Lgettimeofday_name - .Lstrings, 0x10012
    .quad .Lgettimeofday - .Lstart, 0
    .long .Ltime_name - .Lstrings, 0x10012
    .quad .Ltime - .Lstart, 0
.Lstrings:              .byte 0
.Lsoname:               .asciz "linux-vdso.so.1"
.Lversion_name:         .asciz "LINUX_2.6"
.Lclock_gettime_name:   .asciz "__vdso_clock_gettime"
.Lgettimeofday_name:    .asciz "__vdso_gettimeofday"
.Ltime_name:            .asciz "__vdso_time"
.Lstrings_end:

.balign 16
.Lclock_gettime:
    test edi, edi                                   # CLOCK_REALTIME
    jz .Lclock_gettime_wall
    cmp edi, 5                                      # CLOCK_REALTIME_COARSE
    je .Lclock_gettime_wall
    cmp edi, 7
    ja .Lclock_gettime_call
    mov eax, 0xd2                                   # CLOCK_MONOTONIC, with _RAW and _COARSE, and CLOCK_BOOTTIME
    bt eax, edi
    jnc .Lclock_gettime_call
    lea r8, [rip + .Lmonotonic]
    call .Lread_clock
    jc .Lclock_gettime_answer
    mov r8d, edi
    mov edi, 0x5342                                 # The id in monotonic.rs
    mov eax, 228
    syscall
    mov edi, r8d
    test eax, eax
    jnz .Lclock_gettime_call
    ret
.Lclock_gettime_wall:
    call .Lwall_clock
    jnc .Lclock_gettime_call
.Lclock_gettime_answer:
    mov [rsi], rax
    mov [rsi + 8], rdx
    xor eax, eax
    ret
.Lclock_gettime_call:
    mov eax, 228
    syscall
    ret

.Lgettimeofday:
    test rdi, rdi
    jz .Lgettimeofday_call
    test rsi, rsi
    jnz .Lgettimeofday_call
    call .Lwall_clock
    jnc .Lgettimeofday_call
    mov [rdi], rax
    mov eax, edx
    xor edx, edx
    mov ecx, 1000
    div ecx
    mov [rdi + 8], rax
    xor eax, eax
    ret
.Lgettimeofday_call:
    mov eax, 96
    syscall
    ret

.Ltime:
    call .Lwall_clock
    jnc .Ltime_call
    test rdi, rdi
    jz .Ltime_done
    mov [rdi], rax
.Ltime_done:
    ret
.Ltime_call:
    mov eax, 201
    syscall
    ret

# Sets the carry flag, with the seconds in rax and the nanoseconds in rdx, unless the answer has expired.
# It keeps rdi and rsi. r8 points to the clock's words.
.Lwall_clock:
    lea r8, [rip + .Lwall]
.Lread_clock:
    push rdi
    push rsi
    sub rsp, 16
    mov edi, 1                                      # CLOCK_MONOTONIC
    mov rsi, rsp
    mov eax, 228
    syscall
    pop rax
    pop rdx
    pop rsi
    pop rdi
    imul rax, rax, 1000000000
    add rax, rdx
    cmp rax, [r8]
    jnc .Lread_clock_done
    mov rdx, [r8 + 16]
    add rax, rdx
    test rdx, rdx
    cmovz rax, [r8 + 8]
    xor edx, edx
    mov ecx, 1000000000
    div rcx
    stc
.Lread_clock_done:
    ret

# Pops system calls and makes them, up to a negative number. Then pops the program's entry, and goes there. See exec.rs.
.org .Lstart + 1024
.Lstartup:
    pop rax
    test rax, rax
    js .Lstartup_done
    pop rdi
    pop rsi
    pop rdx
    pop r10
    pop r8
    pop r9
    syscall
    jmp .Lstartup
.Lstartup_done:
    pop rcx
    xor edx, edx                                    # No function to run at exit
    jmp rcx

.org .Lstart + 1088
.popsection
