/* A 32-bit program that needs no 32-bit libc: it says "ready" and sleeps. */
    .globl _start
_start:
    mov $4, %eax /* write */
    mov $1, %ebx
    mov $ready, %ecx
    mov $6, %edx
    int $0x80
    mov $29, %eax /* pause */
    int $0x80
ready:
    .ascii "ready\n"
    .section .note.GNU-stack, "", @progbits
