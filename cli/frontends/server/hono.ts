// The build makes this module a bundle of its own, so that only the commands that serve HTTP load the library.
export { createAdaptorServer } from "@hono/node-server";
export { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
export { Hono } from "hono";
export { bodyLimit } from "hono/body-limit";
