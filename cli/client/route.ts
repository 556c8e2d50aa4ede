// The way from this terminal to a provider, which the gateway cannot learn from an environment of its own.
import type { Route } from "../../proto/gen/qi/v1/gateway.ts";
import { readCertificateAuthorities } from "../../proto/sys/certificate-authorities.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import type { Environment } from "../supervisor/home.ts";

const LOOPBACK = /^(localhost|127\.[\d.]+|\[::1\])$/;

export function routeTo(address: string, environment: Environment): Route {
  const url = new URL(address);
  return {
    proxy: proxyFor(url, environment),
    authorities: url.protocol === "https:" ? readCertificateAuthorities(environment) : "",
  };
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
