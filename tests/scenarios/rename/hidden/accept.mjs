import assert from "node:assert/strict";
import { route } from "./src/api/routes.mjs";
import { greet } from "./src/greet.mjs";
import * as users from "./src/users.mjs";

assert.deepEqual(Object.keys(users), ["findUser", "getUserCount"]);
assert.deepEqual([greet(1), route("/user", 1).name, route("/count")], ["Hello, admin", "admin", 1]);
