// The way from this terminal to a provider, which the gateway cannot learn from an environment of its own.
import { readFileSync } from "node:fs";
import type { Route } from "../../proto/gen/qi/v1/gateway.ts";
import { messageOf, Refusal } from "../../proto/runtime/errors.ts";
import type { Environment } from "../home.ts";

const LOOPBACK = /^(localhost|127\.[\d.]+|\[::1\])$/;

export function routeTo(address: string, environment: Environment): Route {
  const url = new URL(address);
  return { proxy: proxyFor(url, environment), authorities: url.protocol === "https:" ? authorities(environment) : "" };
}

/** As curl reads the variables, except that this machine is never reached through a proxy. */
function proxyFor({ protocol, hostname, port }: URL, environment: Environment): string {
  const variable = (name: string): string => (environment[name] || environment[name.toUpperCase()] || "").trim();
  const scheme = protocol.slice(0, -1);
  const name = variable(`${scheme}_proxy`) ? `${scheme}_proxy` : "all_proxy";
  const exempt = (entry: string): boolean => {
    const [, host = "", only] = /^\*?\.?(.*?)(?::(\d+))?$/.exec(entry) ?? [];
    const named = entry === "*" || (host !== "" && `.${hostname}`.endsWith(`.${host}`));
    return named && (!only || only === (port || (scheme === "https" ? "443" : "80")));
  };
  const given = variable(name);
  if (
    !given ||
    LOOPBACK.test(hostname) ||
    variable("no_proxy")
      .toLowerCase()
      .split(/[\s,]+/)
      .some(exempt)
  )
    return "";
  const proxy = URL.parse(given.includes("://") ? given : `http://${given}`);
  if (proxy && /^https?:$/.test(proxy.protocol)) return proxy.href;
  throw new Refusal(
    `${name.toUpperCase()} must be an http or https proxy, such as http://127.0.0.1:7890. Change it, or unset it.`,
  );
}

function authorities(environment: Environment): string {
  return ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"]
    .map((name) => {
      try {
        return environment[name] ? readFileSync(environment[name], "utf8") : "";
      } catch (error) {
        throw new Refusal(`${name} cannot be read: ${messageOf(error)}. Point it at a PEM file, or unset it.`);
      }
    })
    .filter(Boolean)
    .join("\n");
}
