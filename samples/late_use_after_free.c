// A stale pointer is used after 1 GiB of other allocation. By then the block has left
// AddressSanitizer's quarantine and belongs to someone else, so that tool sees nothing wrong.
#include <stdio.h>
#include <stdlib.h>

struct account {
  long balance;
  char notes[1016];
};

enum { PER_GIB = (1 << 30) / sizeof(struct account) };

struct account *last_used;

__attribute__((noinline)) struct account *open_account(long balance) {
  struct account *account = malloc(sizeof *account);
  account->balance = balance;
  return account;
}

__attribute__((noinline)) void close_account(struct account *account) { free(account); }

int main(void) {
  last_used = open_account(100);
  close_account(last_used); // last_used is not cleared.

  // Other customers come and go. If one is given the same memory, that one stays.
  for (int i = 0; i < PER_GIB; i++) {
    struct account *other = open_account(999);
    if (other != last_used)
      close_account(other);
  }

  printf("balance: %ld\n", last_used->balance);
}
