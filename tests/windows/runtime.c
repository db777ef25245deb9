/* What programs for Microsoft's ABI expect of its C runtime. Each part is an object of its own in the library. */
#if defined(START)
typedef void (*Initialiser)(void);
#pragma section(".CRT$XCA", read)
#pragma section(".CRT$XCZ", read)
__declspec(allocate(".CRT$XCA")) Initialiser first_initialiser;
__declspec(allocate(".CRT$XCZ")) Initialiser last_initialiser;
int main(int, char **);
void exit(int);
void mainCRTStartup(void) {
    for (Initialiser *volatile at = &first_initialiser; at < &last_initialiser; at++)
        if (*at) (*at)();
    exit(main(0, 0));
}
#elif defined(DLL)
int _DllMainCRTStartup(void *module, unsigned reason, void *unused) { return 1; }
#elif defined(DATA)
#pragma section(".CRT$XLA", read)
#pragma section(".CRT$XLZ", read)
#pragma section(".tls", read, write)
#pragma section(".tls$ZZZ", read, write)
__declspec(allocate(".CRT$XLA")) void *before_callbacks;
__declspec(allocate(".CRT$XLZ")) void *after_callbacks;
__declspec(allocate(".tls")) char tls_start;
__declspec(allocate(".tls$ZZZ")) char tls_end;
unsigned _tls_index;
const struct { void *start, *end, *index, *callbacks; int zeros, flags; } _tls_used = {
    &tls_start, &tls_end, &_tls_index, &before_callbacks + 1};
int _fltused;
void *type_info_table __asm__("??_7type_info@@6B@") = 0;
#endif
