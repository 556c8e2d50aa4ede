import * as users from "../users.mjs";

const handlers = { "/user": "findUser", "/count": "getUserCount" };

export function route(path, id) {
  return Reflect.get(users, handlers[path])(id);
}
