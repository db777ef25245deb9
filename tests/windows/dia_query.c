/* dia_query PDB TYPE RVA: ask Microsoft's DIA for a type's layout, and for the function and line at an address.
   There is no header for DIA here, so its methods are called by their places in the virtual tables. */
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#define CALL(object, slot, ...) check(((HRESULT(*)())(*(void ***)(object))[slot])(object, __VA_ARGS__), #slot)

enum { CREATE_INSTANCE = 3 };
enum { LOAD_DATA_FROM_PDB = 4, OPEN_SESSION = 8 };
enum { GET_GLOBAL_SCOPE = 5, FIND_CHILDREN = 8, FIND_SYMBOL_BY_RVA = 14, FIND_LINES_BY_RVA = 25 };
enum { GET_NAME = 5, GET_OFFSET = 16, GET_LENGTH = 17 };
enum { NEXT = 6 };
enum { GET_SOURCE_FILE = 4, GET_LINE_NUMBER = 5, GET_FILE_NAME = 4 };
enum { TAG_FUNCTION = 5, TAG_DATA = 7, TAG_PUBLIC = 10, TAG_UDT = 11 };

static const GUID DIA_SOURCE = {0xe6756135, 0x1e65, 0x4d17, {0x85, 0x76, 0x61, 0x07, 0x61, 0x39, 0x8c, 0x3c}};
static const GUID DATA_SOURCE = {0x79f1bb5f, 0xb66e, 0x48e5, {0xb6, 0xa9, 0x15, 0x45, 0xc3, 0x23, 0xca, 0x3d}};

static HRESULT check(HRESULT result, const char *what) {
    if (FAILED(result)) {
        printf("%s failed: %lx\n", what, result);
        exit(1);
    }
    return result;
}

static void *next(void *enumerator) {
    void *item = NULL;
    ULONG count = 0;
    CALL(enumerator, NEXT, 1, &item, &count);
    return count ? item : NULL;
}

static BSTR name_of(void *symbol) {
    BSTR name = NULL;
    CALL(symbol, GET_NAME, &name);
    return name;
}

static void *children(void *session, void *parent, int tag, const wchar_t *name) {
    void *found;
    CALL(session, FIND_CHILDREN, parent, tag, name, 0, &found);
    return found;
}

int wmain(int count, wchar_t **arguments) {
    void *factory, *source, *session, *global, *function, *public_symbol, *lines, *file, *member;
    DWORD rva = wcstoul(arguments[3], NULL, 0), number;
    ULONGLONG size;
    BSTR file_name;

    check(GetProcAddress(LoadLibraryA("msdia140.dll"), "DllGetClassObject")(&DIA_SOURCE, &IID_IClassFactory, &factory), "load");
    CALL(factory, CREATE_INSTANCE, NULL, &DATA_SOURCE, &source);
    CALL(source, LOAD_DATA_FROM_PDB, arguments[1]);
    CALL(source, OPEN_SESSION, &session);
    CALL(session, GET_GLOBAL_SCOPE, &global);

    void *type = next(children(session, global, TAG_UDT, arguments[2]));
    CALL(type, GET_LENGTH, &size);
    printf("size %llu\n", size);
    for (void *members = children(session, type, TAG_DATA, NULL); (member = next(members));) {
        CALL(member, GET_OFFSET, &number);
        printf("member %ls at %lu\n", name_of(member), number);
    }

    CALL(session, FIND_SYMBOL_BY_RVA, rva, TAG_FUNCTION, &function);
    printf("function %ls\n", name_of(function));
    printf("by name %ls\n", name_of(next(children(session, global, TAG_FUNCTION, name_of(function)))));
    CALL(session, FIND_SYMBOL_BY_RVA, rva, TAG_PUBLIC, &public_symbol);
    printf("public %ls\n", name_of(public_symbol));
    CALL(session, FIND_LINES_BY_RVA, rva, 1, &lines);
    void *line = next(lines);
    CALL(line, GET_LINE_NUMBER, &number);
    CALL(line, GET_SOURCE_FILE, &file);
    CALL(file, GET_FILE_NAME, &file_name);
    printf("line %ls:%lu\n", file_name, number);
    return 0;
}
