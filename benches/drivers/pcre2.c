/* Tries a firewall's kind of rules on each line of a log, and counts what each one matches. */
#include "whole_file.h"
#include <pcre2.h>
#include <string.h>

static const char *const RULES[] = {
    "\"status\":(5\\d\\d|40[34]),",
    "\"path\":\"(?:/\\w+)*/(\\w*(?:adm|log|sql|cgi)\\w*)\"",
    "(?i)\\b(?:select|union|drop|exec)\\b|\\.\\./|%[0-9a-f]{2}",
    "\"(\\w+)\":(\\d{6,})(?=[,}])",
    "\\b\\w*([a-z])\\1\\w*\"",
    "^\\{(?:\"[^\"]+\":(?:\\d+|\"[^\"]*\"),?)+\\}$",
};

int main(int argc, char **argv) {
  if (argc != 2)
    errx(2, "usage: pcre2 LOG");
  size_t size;
  char *log = read_whole_file(argv[1], &size);
  for (size_t rule = 0; rule < sizeof RULES / sizeof *RULES; rule++) {
    int error;
    PCRE2_SIZE offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)RULES[rule], PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
    if (!code)
      errx(1, "rule %zu is wrong at %zu", rule, offset);
    pcre2_match_data *match = pcre2_match_data_create_from_pattern(code, NULL);
    size_t matches = 0;
    for (char *line = log, *end; (end = memchr(line, '\n', log + size - line)); line = end + 1)
      matches += pcre2_match(code, (PCRE2_SPTR)line, end - line, 0, 0, match, NULL) > 0;
    printf("%zu %s\n", matches, RULES[rule]);
    pcre2_match_data_free(match);
    pcre2_code_free(code);
  }
  free(log);
}
