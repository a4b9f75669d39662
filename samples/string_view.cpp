// A view outlives the string that it looks at.
#include <iostream>
#include <string>
#include <string_view>

[[gnu::noinline]] std::string_view greeting(const char *name) {
  std::string text = std::string("Welcome to the machine, ") + name;
  return text; // The string's buffer is released here.
}

[[gnu::noinline]] int count_words(std::string_view text) {
  int words = 1;
  for (char letter : text)
    words += letter == ' ';
  return words;
}

int main(int argc, char **argv) {
  std::cout << count_words(greeting(argc > 1 ? argv[1] : "stranger")) << " words\n";
}
