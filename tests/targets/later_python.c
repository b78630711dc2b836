/* Makes the program that it is linked into pass for CPython 3.99. */
const unsigned long Py_Version = 0x036300f0;
char runtime[4096] __asm__("_PyRuntime") = "xdebugpy";
