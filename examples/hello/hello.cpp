#include <cstdio>
#include <stdexcept>
#include <string>

std::string greeting(const std::string &name) {
    if (name.empty())
        throw std::invalid_argument("nobody to greet");
    return "Hello from " + name;
}

int main() {
    std::puts(greeting("a program that ferrule linked").c_str());
    try {
        greeting("");
    } catch (const std::exception &error) {
        std::printf("Caught: %s\n", error.what());
    }
}
