/* Runs a Lua script. */
#include <err.h>
#include <lauxlib.h>
#include <lualib.h>

int main(int argc, char **argv) {
  if (argc != 2)
    errx(2, "usage: lua SCRIPT");
  lua_State *lua = luaL_newstate();
  luaL_openlibs(lua);
  if (luaL_dofile(lua, argv[1]))
    errx(1, "%s", lua_tostring(lua, -1));
  lua_close(lua);
}
