// For macOS. It declares what it uses, since no SDK is at hand.
int puts(const char *text);

const char *greeting(void) {
    return "Hello from a program that ferrule linked";
}

int main(void) {
    return puts(greeting()) < 0;
}
